package haretest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// standIn is the side of a kit that the application sees.
type standIn struct{ kit *Kit }

func (standIn) Start(context.Context) error           { return nil }
func (standIn) Connect(context.Context) (bool, error) { return true, nil }
func (standIn) FrameSize() int                        { return wire.DefaultFrameSize }

func (standIn) Session(context.Context) (*link.Session, error) {
	return nil, fmt.Errorf("%w: administration and raw channels need haretest.Broker, since a kit has no broker", errors.ErrUnsupported)
}

func (s standIn) RawSession(ctx context.Context) (*link.Session, error) { return s.Session(ctx) }

func (s standIn) Close(context.Context) error {
	s.kit.change(func() { s.kit.closed = true })
	return nil
}

func (s standIn) Connections() []link.Status {
	s.kit.mu.Lock()
	defer s.kit.mu.Unlock()
	publishing := link.Status{Role: "publishing", Opened: true, Closed: s.kit.closed, Connects: 1}
	if !publishing.Closed {
		publishing.Address = "haretest"
	}
	consuming := publishing
	consuming.Role = "consuming"
	return []link.Status{publishing, consuming}
}

func (s standIn) Get(ctx context.Context, queue string) (*amqp.Delivery, func(context.Context, transport.Verdict) error, error) {
	k := s.kit
	var d *amqp.Delivery
	err := ctx.Err()
	k.change(func() {
		if k.closed {
			err = wire.ErrClosed
		}
		if waiting := k.receivable[queue]; err == nil && len(waiting) > 0 {
			d, k.receivable[queue] = new(waiting[0]), waiting[1:]
		} else if err == nil && k.routing != nil {
			d = k.takeQueued(queue)
		}
	})
	return d, func(_ context.Context, verdict transport.Verdict) error {
		k.change(func() {
			if d.Redelivered = true; verdict == transport.Requeue {
				k.receivable[queue] = slices.Insert(k.receivable[queue], 0, *d)
			}
		})
		return nil
	}, err
}

// Park leaves the copy where template.Receive finds it, or with routing a listener.
func (s standIn) Park(_ context.Context, queue string, d *amqp.Delivery, why wire.Failure) error {
	k, parking := s.kit, wire.ParkingQueue(queue)
	parked := asDelivery("", parking, wire.Parked(d, why, s.FrameSize()))
	k.change(func() {
		if k.routing == nil {
			k.receivable[parking] = append(k.receivable[parking], parked)
			return
		}
		k.routing.parking[parking] = true
		_ = k.enqueue(parked) // the queue exists now
	})
	return nil
}

func (standIn) PrepareReturn(context.Context, string, time.Duration) error { return nil }

// Return notes the copy as the next delivery of its message.
func (s standIn) Return(_ context.Context, queue string, d *amqp.Delivery, origin wire.Origin, _ time.Duration) error {
	origin.Due = time.Time{}
	k, stored := s.kit, asDelivery("", queue, wire.Returning(d, origin))
	k.change(func() {
		if f := k.delivered[d.DeliveryTag]; f != nil {
			f.stored = &stored
		} else {
			k.receivable[queue] = append(k.receivable[queue], stored)
		}
	})
	return nil
}

func (standIn) Inspect(context.Context, string) (amqp.Queue, error)   { return amqp.Queue{}, nil }
func (standIn) PutNote(context.Context, string, transport.Note) error { return nil }

func (standIn) Notes(context.Context, string, string, func(transport.Note) bool) ([]transport.Note, error) {
	return nil, nil
}

// asDelivery returns a message as a consumer would get it.
func asDelivery(exchange, key string, m amqp.Publishing) amqp.Delivery {
	if !m.Timestamp.IsZero() {
		m.Timestamp = time.Unix(m.Timestamp.Unix(), 0)
	}
	return amqp.Delivery{
		Exchange: exchange, RoutingKey: key, Headers: m.Headers, ContentType: m.ContentType, ContentEncoding: m.ContentEncoding,
		DeliveryMode: m.DeliveryMode, Priority: m.Priority, CorrelationId: m.CorrelationId, ReplyTo: m.ReplyTo,
		Expiration: m.Expiration, MessageId: m.MessageId, Timestamp: m.Timestamp, Type: m.Type, UserId: m.UserId,
		AppId: m.AppId, Body: bytes.Clone(m.Body),
	}
}
