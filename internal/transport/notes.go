package transport

import (
	"context"
	"encoding/binary"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// Note is what a listener leaves in the broker for the next process that reads its queue.
type Note struct {
	Kind string
	// Numbers name messages by their fingerprints, and may say more of each.
	Numbers []uint64
}

// Only a crash or a stop leaves a note behind, so their queue is short enough to read whole.
const (
	noteExpiration = "21600000" // six hours
	maxNotes       = 1000
)

func (r *rabbit) PutNote(ctx context.Context, queue string, note Note) error {
	name := wire.CrashQueue(queue)
	body, _ := binary.Append(nil, binary.BigEndian, note.Numbers) // their size is fixed
	return r.store(ctx, name, func(ctx context.Context, session *link.Session) error {
		m := amqp.Publishing{Type: note.Kind, Body: body, DeliveryMode: amqp.Persistent, Expiration: noteExpiration}
		return r.sendCopy(ctx, session, name, m, func() error { return queuePlan(config.Queue{Name: name, Type: config.Classic}).Declare(ctx, session) })
	})
}

// Notes makes one read at a time, since each hides the notes that it holds from the others.
func (r *rabbit) Notes(ctx context.Context, queue, kind string, remove func(Note) bool) ([]Note, error) {
	session, err := r.consuming.Session(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case r.readingNotes <- struct{}{}:
		defer func() { <-r.readingNotes }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	channel, err := session.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer channel.Close(ctx)
	var notes []Note
	err = channel.Call(ctx, func(ch *amqp.Channel) (err error) {
		notes, err = readNotes(ch, wire.CrashQueue(queue), kind, remove)
		return err
	})
	switch {
	case wire.Code(err) == amqp.NotFound:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return notes, nil
}

// readNotes also drops the oldest notes, if there are more than maxNotes.
func readNotes(ch *amqp.Channel, queue, kind string, remove func(Note) bool) (notes []Note, err error) {
	defer func() { _ = ch.Nack(0, true, true) }() // closing returns the rest too, but later than the next read
	for {
		d, found, err := ch.Get(queue, false)
		if !found || err != nil {
			return notes, err
		}
		drop := d.MessageCount >= maxNotes
		if d.Type == kind && !drop {
			note := Note{Kind: kind, Numbers: make([]uint64, len(d.Body)/8)}
			_, _ = binary.Decode(d.Body, binary.BigEndian, note.Numbers) // the body is long enough
			notes, drop = append(notes, note), remove != nil && remove(note)
		}
		if drop {
			_ = d.Ack(false) // if it fails, so does the next Get
		}
		if d.MessageCount == 0 {
			return notes, nil
		}
	}
}
