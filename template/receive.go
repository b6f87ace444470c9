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
// For a producer batch, fn is called with each part. If the context ends while a
// message is being parked or put back, Receive returns and that goes on.
func Receive[T any](ctx context.Context, t Receiver, queue string, fn func(context.Context, *Received[T]) error, opts ...ReceiveOption) (bool, error) {
	return t.Receive(ctx, queue, func(ctx context.Context, raw *Received[Decoder]) error {
		m := &Received[T]{Message: raw.Message, Redelivered: raw.Redelivered}
		if err := raw.Body(&m.Body); err != nil {
			return consume.Reject(err)
		}
		return fn(ctx, m)
	}, opts...)
}

// Receiver is what [Receive] needs of a [*Template]. A test can put its own in that place.
type Receiver interface {
	Receive(ctx context.Context, queue string, fn func(context.Context, *Received[Decoder]) error, opts ...ReceiveOption) (bool, error)
}

// Decoder decodes a body into what a pointer points to.
type Decoder func(into any) error

// Receive is the function [Receive], with the decoding left to fn.
func (t *Template) Receive(ctx context.Context, queue string, fn func(context.Context, *Received[Decoder]) error, opts ...ReceiveOption) (bool, error) {
	settings := receiveSettings{wait: t.settings.ReceiveTimeout}
	for _, opt := range opts {
		opt(&settings)
	}
	r := receiver{poller: t.poller, queue: cmp.Or(queue, t.settings.DefaultReceiveQueue)}
	if t.topology.PartitionExchange(r.queue) != "" {
		return false, fmt.Errorf("receive from queue %q: it has partitions, which only a listener can read", r.queue)
	}
	began := time.Now()
	endWait := func(m *message.Message, err error) {
		if t.telemetry != nil && !began.IsZero() {
			t.telemetry.Received(ctx, r.queue, began, m, err)
			began = time.Time{}
		}
	}
	r.handle = func(d *amqp.Delivery) error {
		ctx := ctx
		if deadline, ok := wire.Deadline(d); ok && wire.Lifetime(d) > 0 { // which a dead letter has lost
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
		m := &Received[Decoder]{Message: codec.FromDelivery(d), Redelivered: d.Redelivered || wire.OriginOf(d).Returned}
		m.Body = func(into any) error { return t.codec.Decode(&m.Message, into) }
		if endWait(&m.Message, nil); t.telemetry == nil {
			return fn(ctx, m)
		}
		return t.telemetry.Process(ctx, r.queue, &m.Message, func(ctx context.Context) error { return fn(ctx, m) })
	}
	found, err := r.poll(ctx, settings.wait)
	if endWait(nil, err); err != nil {
		err = fmt.Errorf("receive from queue %q: %w", r.queue, err)
	}
	return found, err
}

// receiver is one call of Receive.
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
