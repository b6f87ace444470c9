package transport

import (
	"context"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// A crash note is a message in the crash queue whose body lists the messages of one call.
// Only a crash leaves one behind, so the queue is short enough to read whole.
const (
	noteExpiration = "21600000" // six hours
	maxNotes       = 1000
)

func (r *rabbit) AddCrashNote(ctx context.Context, queue string, messages []string, limit int) (int, error) {
	session, err := r.consuming.Session(ctx)
	if err != nil {
		return 0, err
	}
	name, notes := wire.CrashQueue(queue), map[string]int{}
	err = r.readNotes(ctx, session, name, func(note []string) (remove bool) {
		for _, m := range note {
			notes[m]++
		}
		return false
	})
	if wire.Code(err) == amqp.NotFound {
		err = topology.PlanOf(config.Topology{Queues: []config.Queue{{Name: name, Type: config.Classic}}}).Declare(ctx, session)
	}
	if err != nil {
		return 0, err
	}
	most := 0
	for _, m := range messages {
		most = max(most, notes[m])
	}
	if most >= limit {
		return most, nil
	}
	s := &publish.Send{Key: name, Mandatory: true, Message: amqp.Publishing{Body: []byte(strings.Join(messages, " ")), Expiration: noteExpiration}}
	if err := r.publisher.Publish(ctx, s); err != nil {
		return most, err
	}
	return most, s.Wait(ctx)
}

func (r *rabbit) ClearCrashNotes(ctx context.Context, queue string, messages []string) error {
	session, err := r.consuming.Session(ctx)
	if err != nil {
		return err
	}
	return r.readNotes(ctx, session, wire.CrashQueue(queue), func(note []string) bool { return slices.Equal(note, messages) })
}

// readNotes passes each note to see, which may still run after a failure.
// One read goes at a time, since each hides the notes that it holds from the others.
func (r *rabbit) readNotes(ctx context.Context, session *link.Session, queue string, see func(note []string) (remove bool)) error {
	select {
	case r.readingNotes <- struct{}{}:
		defer func() { <-r.readingNotes }()
	case <-ctx.Done():
		return ctx.Err()
	}
	channel, err := session.Open(ctx)
	if err != nil {
		return err
	}
	defer channel.Close(ctx)
	return channel.Call(ctx, func(ch *amqp.Channel) error {
		defer func() { _ = ch.Nack(0, true, true) }() // closing returns the rest too, but later than the next read
		for range maxNotes {
			note, found, err := ch.Get(queue, false)
			if found && see(strings.Fields(string(note.Body))) {
				err = note.Ack(false)
			}
			if !found || err != nil {
				return err
			}
		}
		return nil
	})
}
