package transport

import (
	"context"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// A crash note is an empty message whose id is a fingerprint, in the crash queue.
// Only a crash leaves one behind, so the queue is short enough to read whole.
const (
	noteExpiration = "21600000" // six hours
	maxNotes       = 1000
)

func (r *rabbit) AddCrashNote(ctx context.Context, queue string, message uint64, limit int) (int, error) {
	session, err := r.consuming.Session(ctx)
	if err != nil {
		return 0, err
	}
	name, id := wire.CrashQueue(queue), strconv.FormatUint(message, 16)
	notes, err := r.readNotes(ctx, session, name, id, false)
	if wire.Code(err) == amqp.NotFound {
		err = topology.PlanOf(config.Topology{Queues: []config.Queue{{Name: name, Type: config.Classic}}}).Declare(ctx, session)
	}
	if err != nil || notes >= limit {
		return notes, err
	}
	s := &publish.Send{Key: name, Mandatory: true, Message: amqp.Publishing{MessageId: id, Expiration: noteExpiration}}
	if err := r.publisher.Publish(ctx, s); err != nil {
		return notes, err
	}
	return notes, s.Wait(ctx)
}

func (r *rabbit) ClearCrashNotes(ctx context.Context, queue string, message uint64) error {
	session, err := r.consuming.Session(ctx)
	if err == nil {
		_, err = r.readNotes(ctx, session, wire.CrashQueue(queue), strconv.FormatUint(message, 16), true)
	}
	return err
}

// readNotes counts the notes with an id, and perhaps removes them.
// One read goes at a time, since each hides the notes that it holds from the others.
func (r *rabbit) readNotes(ctx context.Context, session *link.Session, queue, id string, remove bool) (int, error) {
	select {
	case r.readingNotes <- struct{}{}:
		defer func() { <-r.readingNotes }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	channel, err := session.Open(ctx)
	if err != nil {
		return 0, err
	}
	defer channel.Close(ctx)
	notes := 0
	err = channel.Call(ctx, func(ch *amqp.Channel) error {
		defer func() { _ = ch.Nack(0, true, true) }() // closing returns the rest too, but later than the next read
		for range maxNotes {
			note, found, err := ch.Get(queue, false)
			if found && note.MessageId == id {
				if notes++; remove {
					err = note.Ack(false)
				}
			}
			if !found || err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return notes, nil
}
