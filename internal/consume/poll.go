package consume

import (
	"cmp"
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/transport"
)

// Poller fetches single messages, and treats a failure as a listener with no
// retries and no pauses would: its caller decides when to try again.
type Poller struct {
	shared deps.Shared
	memory memory
}

// NewPoller returns a poller.
func NewPoller(shared deps.Shared) *Poller { return &Poller{shared: shared} }

// Poll fetches one message, if there is one, and settles it by what handle
// returns. It calls handle for each part of a producer batch.
func (p *Poller) Poll(ctx context.Context, name string, handle func(*amqp.Delivery) error) (bool, error) {
	settings, err := friend.Of[config.Config]().ListenerFor(p.shared.Config, name)
	if err != nil {
		return false, err
	}
	settings.Retry, settings.DefaultRequeueRejected = config.Retry{}, true
	q := &queue{name: name, members: []string{name}, traits: p.shared.Topology.Traits(name), settings: &settings, transport: p.shared.Transport, memory: &p.memory}

	fetch, cancel := context.WithTimeout(ctx, p.shared.Config.Template.SendTimeout)
	defer cancel()
	var failure error
	found, err := q.transport.Get(fetch, name, func(raw *amqp.Delivery) (verdict transport.Verdict) {
		// The send timeout bounds the copies.
		verdict, failure = p.process(context.WithoutCancel(ctx), q, raw, handle)
		return verdict
	})
	return found, errors.Join(failure, err)
}

func (p *Poller) process(ctx context.Context, q *queue, raw *amqp.Delivery, handle func(*amqp.Delivery) error) (transport.Verdict, error) {
	whole := &message{raw: *raw}
	q.recall(whole)
	if err := q.reasonToPark(raw); err != nil {
		return conclude(ctx, q, whole, Reject(err))
	}
	if !q.unpacks(raw) {
		return conclude(ctx, q, whole, handle(raw))
	}
	batch, damage := unpack(raw, p.shared.Config)
	var first error
	final := transport.Ack
	for i := range batch.Len() {
		part := &message{raw: batch.Part(i), isPart: true}
		q.recall(part)
		verdict, err := conclude(ctx, q, part, handle(&part.raw))
		if first = cmp.Or(first, err); verdict == transport.Requeue {
			return verdict, err
		} else if verdict == transport.Reject {
			final = verdict
		}
	}
	if damage != nil {
		return conclude(ctx, q, whole, damage)
	}
	return final, first
}

// conclude returns the verdict on a polled message, and the error for the caller.
func conclude(ctx context.Context, q *queue, m *message, err error) (transport.Verdict, error) {
	if err == nil {
		return transport.Ack, nil
	}
	var storeErr error
	verdict := transport.Requeue
	switch {
	case m.fail(q.settings, err).outcome == Parked:
		verdict, _, storeErr = q.giveUp(ctx, m, err)
	case m.isPart || (q.needsCopy(m) && q.canCopy(m)):
		verdict, storeErr = transport.Ack, q.copyBack(ctx, m, 0)
	}
	if storeErr != nil {
		verdict, err = transport.Requeue, errors.Join(err, storeErr)
	}
	if verdict == transport.Requeue {
		q.remember(m, record{history: m.history})
	}
	return verdict, err
}
