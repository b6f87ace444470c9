package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/transport"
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
// Receive, and the message goes back to its queue. A body that cannot be
// decoded is parked, and Receive returns a [message.ErrUndecodable]. For a
// producer batch, fn is called with each part.
func Receive[T any](ctx context.Context, t *Template, queue string, fn func(context.Context, *Received[T]) error, opts ...ReceiveOption) (bool, error) {
	settings := receiveSettings{wait: t.settings.ReceiveTimeout}
	for _, opt := range opts {
		opt(&settings)
	}
	r := receiver{Template: t, queue: cmp.Or(queue, t.settings.DefaultReceiveQueue)}
	r.handle = func(d *amqp.Delivery) (decoded bool, err error) {
		m := &Received[T]{Message: codec.FromDelivery(d), Redelivered: d.Redelivered || wire.OriginOf(d).Returned}
		if err := t.codec.Decode(&m.Message, &m.Body); err != nil {
			return false, err
		}
		return true, fn(ctx, m)
	}
	found, err := r.poll(ctx, settings.wait)
	if err != nil {
		err = fmt.Errorf("receive from queue %q: %w", r.queue, err)
	}
	return found, err
}

// receiver is one call of Receive, without its type.
type receiver struct {
	*Template
	queue  string
	handle func(*amqp.Delivery) (decoded bool, err error)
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
		found, err := r.once(ctx)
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

func (r *receiver) once(ctx context.Context) (bool, error) {
	fetch, cancel := context.WithTimeout(ctx, r.settings.SendTimeout)
	defer cancel()
	var failure error
	found, err := r.transport.Get(fetch, r.queue, func(d *amqp.Delivery) (verdict transport.Verdict) {
		verdict, failure = r.process(ctx, d)
		return verdict
	})
	return found, errors.Join(failure, err)
}

// process lets the caller handle a delivery, and says what becomes of it.
func (r *receiver) process(ctx context.Context, d *amqp.Delivery) (transport.Verdict, error) {
	if !wire.IsBatch(d) {
		decoded, err := r.handle(d)
		return r.conclude(ctx, d, false, decoded, err)
	}
	batch, damage := wire.Unpack(d, r.inboundLimit)
	var failures error
	for i := range batch.Len() {
		part := batch.Part(i)
		decoded, err := r.handle(&part)
		verdict, err := r.conclude(ctx, &part, true, decoded, err)
		if failures = cmp.Or(failures, err); verdict == transport.Requeue {
			return verdict, err
		}
	}
	if damage != nil {
		return r.conclude(ctx, d, false, false, fmt.Errorf("%w: %w", message.ErrUndecodable, damage))
	}
	return transport.Ack, failures
}

// conclude puts away a message that failed. The broker cannot take back or
// dead-letter a part of a producer batch, so that is always copied.
func (r *receiver) conclude(ctx context.Context, d *amqp.Delivery, part, decoded bool, err error) (transport.Verdict, error) {
	if err == nil {
		return transport.Ack, nil
	}
	ctx = context.WithoutCancel(ctx) // the send timeout bounds what follows
	traits, origin := r.topology.Traits(r.queue), wire.OriginOf(d)
	origin.Attempts += wire.DeliveryCount(d) + 1

	var storeErr error
	switch {
	case !decoded && (traits.Temporary || (traits.OwnDeadLetters && !part)):
		return transport.Reject, err
	case !decoded:
		storeErr = r.transport.Park(ctx, r.queue, d, wire.Failure{Reason: err.Error(), Attempts: origin.Attempts})
	case part || transport.Worn(d, traits, transport.RenewOnReturn):
		storeErr = r.transport.Return(ctx, r.queue, d, origin, 0)
	default:
		return transport.Requeue, err
	}
	if storeErr != nil {
		return transport.Requeue, errors.Join(err, storeErr)
	}
	return transport.Ack, err
}
