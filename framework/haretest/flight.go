package haretest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/listener"
)

// flight follows one message through all of its deliveries. The kit's lock guards it.
type flight struct {
	kit   *Kit
	queue string
	// next is the delivery that is due, if the message is in its queue.
	next *amqp.Delivery

	// sub has the present delivery, and is nil once that is settled or taken back.
	sub     *subscription
	present amqp.Delivery
	// stored is the copy that the listener has sent back to the queue.
	stored *amqp.Delivery

	calls, running int  // of the handler
	held           bool // a manual handler has returned and kept the message
	due            bool // it is acked, and its handler is about to be called
	err            error
	attempts       []Attempt
	final          listener.Outcome
}

// landed reports whether the listener has finished with the present delivery.
func (f *flight) landed() bool { return f.sub == nil && f.running == 0 && !f.due }

// resting reports whether nothing more will happen to the present delivery, unless the service settles it.
func (f *flight) resting() bool { return f.landed() || (f.running == 0 && f.held) }

// depart makes the delivery that is due the present one.
func (f *flight) depart(to *subscription) amqp.Delivery {
	k := f.kit
	k.lastTag++
	f.present, f.sub = *f.next, to
	f.next, f.stored, f.held = nil, nil, false
	f.present.DeliveryTag = k.lastTag
	k.flights[k.lastTag] = f
	return f.present
}

// comeBack ends the present delivery and puts the message in its queue again.
func (f *flight) comeBack() {
	if f.next = f.stored; f.next == nil {
		f.next = new(f.present)
		f.next.Redelivered = true
	}
	f.release()
}

// release ends the present delivery.
func (f *flight) release() {
	f.sub = nil
	f.retire()
}

func (f *flight) retire() {
	if f.landed() {
		delete(f.kit.flights, f.present.DeliveryTag)
	}
}

func (f *flight) result() Result {
	r := Result{Outcome: f.final, Err: f.err, Attempts: slices.Clone(f.attempts), flight: f}
	if f.final == "" {
		r.Outcome = Unsettled
	}
	return r
}

// update changes the flight of a delivery, unless the kit has taken that back.
func (k *Kit) update(tag uint64, fn func(*flight)) {
	k.change(func() {
		if f := k.flights[tag]; f != nil {
			fn(f)
		}
	})
}

// aroundHandler follows the calls, since a message is not at rest while its handler runs.
func (k *Kit) aroundHandler(next listener.Handler) listener.Handler {
	return func(ctx context.Context, d *listener.Delivery) (err error) {
		members := d.Batch()
		if members == nil {
			members = []*listener.Delivery{d}
		}
		for _, member := range members {
			k.update(member.Tag(), (*flight).begin)
		}
		defer func() {
			value := recover()
			if value != nil {
				err = fmt.Errorf("panic: %v", value)
			}
			for _, member := range members {
				settled, failure := member.Settled()
				k.update(member.Tag(), func(f *flight) { f.end(settled, cmp.Or(failure, err)) })
			}
			if value != nil {
				panic(value)
			}
		}()
		return next(ctx, d)
	}
}

func (f *flight) begin() {
	f.calls++
	f.running++
	f.held, f.due, f.err = false, false, nil
}

func (f *flight) end(settled bool, err error) {
	f.running--
	f.held = f.sub != nil && f.sub.mode == config.AcknowledgeManual && !settled && err == nil
	f.err = err // with acknowledge-mode none, no outcome tells of it
	f.retire()
}

func (k *Kit) observe(e consume.Event) {
	k.update(e.Call.Tag(), func(f *flight) {
		if f.sub == nil {
			return
		}
		f.attempts = append(f.attempts, Attempt{Outcome: e.Outcome, Err: e.Cause, Delay: e.Delay})
		f.held, f.err = false, e.Cause
		switch e.Outcome {
		case listener.Retried:
			if f.calls >= MaxAttempts { // retries in place pass no queue, so only the loss of their channel ends them
				f.sub.drop()
			}
		case listener.Requeued, listener.Delayed:
			f.comeBack()
		default:
			f.final, f.due = e.Outcome, e.Outcome == listener.Acked && f.sub.mode == config.AcknowledgeNone
			f.release()
		}
	})
}
