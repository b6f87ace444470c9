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
	awaited         time.Duration // how much longer a requester waits; retries that are due by then come at once
	reported        int           // the calls and attempts that a run has returned
}

// deliverable reports whether the message is in its queue and due.
func (m *tracked) deliverable() bool { return m.next != nil && !m.delayed && m.calls < MaxAttempts }

// finished reports whether the listener has finished with the present delivery.
func (m *tracked) finished() bool { return m.sub == nil && m.running == 0 && !m.due }

// idle reports whether nothing more will happen to the present delivery, unless the service settles it.
func (m *tracked) idle() bool { return m.finished() || (m.running == 0 && m.held) }

// beginDelivery makes the delivery that is due the present one.
func (m *tracked) beginDelivery(to *subscription) amqp.Delivery {
	k := m.kit
	k.lastTag++
	m.present, m.sub = *m.next, to
	m.next, m.stored, m.held = nil, nil, false
	m.present.DeliveryTag = k.lastTag
	k.delivered[k.lastTag] = m
	return m.present
}

// requeue ends the present delivery and puts the message in its queue again.
func (m *tracked) requeue() {
	if m.next = m.stored; m.next == nil {
		m.next = new(m.present)
		m.next.Redelivered = true
	}
	m.release()
}

// release ends the present delivery.
func (m *tracked) release() {
	m.sub = nil
	m.forgetIfFinished()
}

func (m *tracked) forgetIfFinished() {
	if m.finished() {
		delete(m.kit.delivered, m.present.DeliveryTag)
	}
}

func (m *tracked) result() Result {
	r := Result{Queue: m.queue, Arrived: m.arrived, Outcome: m.final, Err: m.err, Attempts: slices.Clone(m.attempts), tracked: m}
	if m.final == "" {
		r.Outcome = Unsettled
	}
	return r
}

// update changes what is tracked of a delivery, unless the kit has taken that back.
func (k *Kit) update(tag uint64, fn func(*tracked)) {
	k.change(func() {
		if m := k.delivered[tag]; m != nil {
			fn(m)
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
				k.update(member.Tag(), func(m *tracked) { m.end(settled, cmp.Or(failure, err)) })
			}
			if value != nil {
				panic(value)
			}
		}()
		return next(ctx, d)
	}
}

func (m *tracked) begin() {
	m.calls++
	m.running++
	m.held, m.due, m.err = false, false, nil
}

func (m *tracked) end(settled bool, err error) {
	m.running--
	m.held = m.sub != nil && m.sub.mode == config.AcknowledgeManual && !settled && err == nil
	m.err = err // with acknowledge-mode none, no outcome tells of it
	m.forgetIfFinished()
}

func (k *Kit) observe(e consume.Event) {
	k.update(e.Call.Tag(), func(m *tracked) {
		if m.sub == nil {
			return
		}
		m.attempts = append(m.attempts, Attempt{Outcome: e.Outcome, Err: e.Cause, Delay: e.Delay})
		m.held, m.err = false, e.Cause
		if k.routing != nil {
			k.afterAttempt(m, m.attempts[len(m.attempts)-1])
		}
		switch e.Outcome {
		case listener.Retried:
			if m.calls >= MaxAttempts { // retries in place pass no queue, so only the loss of their channel ends them
				m.sub.drop()
			}
		case listener.Requeued, listener.Delayed:
			m.requeue()
		default:
			m.final, m.due = e.Outcome, e.Outcome == listener.Acked && m.sub.mode == config.AcknowledgeNone
			m.release()
		}
	})
}
