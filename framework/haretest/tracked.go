package haretest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/listener"
)

// tracked follows one message through all of its deliveries. The kit's lock guards it.
type tracked struct {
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

	// The rest is for a message that the kit has routed, which keeps to the kit's clock.
	routed, delayed bool
	arrived         time.Duration
	reported        int // the calls and attempts that a run has returned
}

// deliverable reports whether the message is in its queue and due.
func (f *tracked) deliverable() bool { return f.next != nil && !f.delayed && f.calls < MaxAttempts }

// finished reports whether the listener has finished with the present delivery.
func (f *tracked) finished() bool { return f.sub == nil && f.running == 0 && !f.due }

// idle reports whether nothing more will happen to the present delivery, unless the service settles it.
func (f *tracked) idle() bool { return f.finished() || (f.running == 0 && f.held) }

// beginDelivery makes the delivery that is due the present one.
func (f *tracked) beginDelivery(to *subscription) amqp.Delivery {
	k := f.kit
	k.lastTag++
	f.present, f.sub = *f.next, to
	f.next, f.stored, f.held = nil, nil, false
	f.present.DeliveryTag = k.lastTag
	k.delivered[k.lastTag] = f
	return f.present
}

// requeue ends the present delivery and puts the message in its queue again.
func (f *tracked) requeue() {
	if f.next = f.stored; f.next == nil {
		f.next = new(f.present)
		f.next.Redelivered = true
	}
	f.release()
}

// release ends the present delivery.
func (f *tracked) release() {
	f.sub = nil
	f.forgetIfFinished()
}

func (f *tracked) forgetIfFinished() {
	if f.finished() {
		delete(f.kit.delivered, f.present.DeliveryTag)
	}
}

func (f *tracked) result() Result {
	r := Result{Queue: f.queue, Arrived: f.arrived, Outcome: f.final, Err: f.err, Attempts: slices.Clone(f.attempts), tracked: f}
	if f.final == "" {
		r.Outcome = Unsettled
	}
	return r
}

// update changes what is tracked of a delivery, unless the kit has taken that back.
func (k *Kit) update(tag uint64, fn func(*tracked)) {
	k.change(func() {
		if f := k.delivered[tag]; f != nil {
			fn(f)
		}
	})
}

// aroundHandler follows the calls, since a message is not idle while its handler runs.
func (k *Kit) aroundHandler(next listener.Handler) listener.Handler {
	return func(ctx context.Context, d *listener.Delivery) (err error) {
		members := d.Batch()
		if members == nil {
			members = []*listener.Delivery{d}
		}
		for _, member := range members {
			k.update(member.Tag(), (*tracked).begin)
		}
		defer func() {
			value := recover()
			if value != nil {
				err = fmt.Errorf("panic: %v", value)
			}
			for _, member := range members {
				settled, failure := member.Settled()
				k.update(member.Tag(), func(f *tracked) { f.end(settled, cmp.Or(failure, err)) })
			}
			if value != nil {
				panic(value)
			}
		}()
		return next(ctx, d)
	}
}

func (f *tracked) begin() {
	f.calls++
	f.running++
	f.held, f.due, f.err = false, false, nil
}

func (f *tracked) end(settled bool, err error) {
	f.running--
	f.held = f.sub != nil && f.sub.mode == config.AcknowledgeManual && !settled && err == nil
	f.err = err // with acknowledge-mode none, no outcome tells of it
	f.forgetIfFinished()
}

func (k *Kit) observe(e consume.Event) {
	k.update(e.Call.Tag(), func(f *tracked) {
		if f.sub == nil {
			return
		}
		f.attempts = append(f.attempts, Attempt{Outcome: e.Outcome, Err: e.Cause, Delay: e.Delay})
		f.held, f.err = false, e.Cause
		if k.routing != nil {
			k.afterAttempt(f, f.attempts[len(f.attempts)-1])
		}
		switch e.Outcome {
		case listener.Retried:
			if f.calls >= MaxAttempts { // retries in place pass no queue, so only the loss of their channel ends them
				f.sub.drop()
			}
		case listener.Requeued, listener.Delayed:
			f.requeue()
		default:
			f.final, f.due = e.Outcome, e.Outcome == listener.Acked && f.sub.mode == config.AcknowledgeNone
			f.release()
		}
	})
}
