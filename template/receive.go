package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// Received is a message that [Receive] fetched.
type Received[T any] struct {
	Body T
	message.Message
	// Redelivered is true if the message may have been seen before.
	Redelivered bool
}

// ReceiveOption changes one call of [Receive].
type ReceiveOption func(*receiveSettings)

type receiveSettings struct{ wait time.Duration }

// WaitUpTo replaces template.receive-timeout: 0 looks once, and a negative d
// waits until the context ends.
func WaitUpTo(d time.Duration) ReceiveOption { return func(s *receiveSettings) { s.wait = d } }

// Receive fetches one message from queue, or from template.default-receive-queue
// if that is "", and reports whether there was one.
//
// The message is acked once fn returns nil. If fn returns an error, so does
// Receive, and the message goes back to its queue, or is parked as a listener's
// would be: after max-deliveries, or at once for a listener.Reject. A body that
// cannot be decoded is parked, and Receive returns a [message.ErrUndecodable].
// For a producer batch, fn is called with each part.
func Receive[T any](ctx context.Context, t *Template, queue string, fn func(context.Context, *Received[T]) error, opts ...ReceiveOption) (bool, error) {
	settings := receiveSettings{wait: t.settings.ReceiveTimeout}
	for _, opt := range opts {
		opt(&settings)
	}
	r := receiver{poller: t.poller, queue: cmp.Or(queue, t.settings.DefaultReceiveQueue)}
	r.handle = func(d *amqp.Delivery) error {
		m := &Received[T]{Message: codec.FromDelivery(d), Redelivered: d.Redelivered || wire.OriginOf(d).Returned}
		if err := t.codec.Decode(&m.Message, &m.Body); err != nil {
			return consume.Reject(err)
		}
		return fn(ctx, m)
	}
	found, err := r.poll(ctx, settings.wait)
	if err != nil {
		err = fmt.Errorf("receive from queue %q: %w", r.queue, err)
	}
	return found, err
}

// receiver is one call of Receive, without its type.
type receiver struct {
	poller *consume.Poller
	queue  string
	handle func(*amqp.Delivery) error
}

// poll asks again and again, because a consumer would be sent a message that it
// then had to give back, and would take an auto-delete queue with it.
func (r *receiver) poll(ctx context.Context, wait time.Duration) (bool, error) {
	if r.queue == "" {
		return false, errors.New("no queue is named, and template.default-receive-queue is not set")
	}
	if err := wire.CheckName("queue", r.queue); err != nil {
		return false, err
	}
	deadline, pauses := time.Now().Add(wait), task.Backoff(time.Millisecond, 50*time.Millisecond)
	for {
		found, err := r.poller.Poll(ctx, r.queue, r.handle)
		if found || err != nil {
			return found, err
		}
		pause := pauses.NextBackOff()
		if wait >= 0 {
			if pause = min(pause, time.Until(deadline)); pause <= 0 {
				return false, nil
			}
		}
		if !task.Sleep(ctx, pause) {
			return false, ctx.Err()
		}
	}
}
