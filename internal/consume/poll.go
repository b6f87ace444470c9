package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/transport"
)

// requeueGrace lets a plain requeue finish after the context has ended, so that the next poll meets the same message.
const requeueGrace = 100 * time.Millisecond

// Poller fetches single messages, and treats a failure as a listener with no
// retries and no pauses would: its caller decides when to try again.
type Poller struct {
	shared   deps.Shared
	memory   memory
	life     context.Context
	end      context.CancelFunc
	settling task.Group // failed messages that are being parked or put back
}

// NewPoller returns a poller.
func NewPoller(shared deps.Shared) *Poller {
	p := &Poller{shared: shared}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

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
	raw, settle, err := q.transport.Get(fetch, name)
	if raw == nil {
		return false, err
	}
	returned := false
	defer func() {
		if !returned { // handle has panicked
			_ = settle(ctx, transport.Requeue) // a lost channel requeues too
		}
	}()
	failures := p.call(q, raw, handle)
	if returned = true; len(failures) == 0 {
		return true, settle(ctx, transport.Ack)
	}

	// Storing copies may outlast the caller, whose deadline is often why handle failed.
	result := make(chan error, 1)
	finish := func() {
		verdict, err := conclude(p.life, q, failures)
		result <- errors.Join(err, settle(p.life, verdict))
	}
	if !p.settling.Go(finish) {
		finish()
	}
	select {
	case err = <-result:
		return true, err
	case <-ctx.Done():
	}
	select {
	case err = <-result:
		return true, err
	case <-time.After(requeueGrace):
		return true, fmt.Errorf("%w; the message is still being parked or put back: %w", failures[0].err, ctx.Err())
	}
}

// Flush waits for the messages that are being parked or put back, and leaves time to close the transport.
func (p *Poller) Flush(ctx context.Context) {
	ctx, cancel := task.Reserve(ctx, 2*time.Second)
	defer cancel()
	_ = p.settling.Wait(ctx) // the broker requeues what is left
}

// Close gives up on those messages.
func (p *Poller) Close() {
	p.end()
	p.settling.Join()
}

// pollFailure is a polled message, or a part of one, that has failed.
type pollFailure struct {
	*message
	err error
}

// call calls handle with a delivery or its parts, and returns those that failed.
func (p *Poller) call(q *queue, raw *amqp.Delivery, handle func(*amqp.Delivery) error) (failures []pollFailure) {
	note := func(m *message, err error) {
		if err != nil {
			failures = append(failures, pollFailure{m, err})
		}
	}
	whole := &message{raw: *raw}
	q.recall(whole)
	switch err := q.reasonToPark(raw); {
	case err != nil:
		note(whole, Reject(err))
	case !q.unpacks(raw):
		note(whole, handle(raw))
	default:
		batch, damage := unpack(raw, p.shared.Config)
		for i := range batch.Len() {
			part := &message{raw: batch.Part(i), isPart: true}
			q.recall(part)
			note(part, handle(&part.raw))
		}
		note(whole, damage)
	}
	return failures
}

// conclude returns the verdict on a delivery that has these failures, and the error for the caller.
func conclude(ctx context.Context, q *queue, failures []pollFailure) (transport.Verdict, error) {
	var first error
	final := transport.Ack
	for _, f := range failures {
		verdict, err := f.conclude(ctx, q)
		if first = cmp.Or(first, err); verdict == transport.Requeue {
			return verdict, err
		} else if verdict == transport.Reject {
			final = verdict
		}
	}
	return final, first
}

// conclude parks the message or puts it back, if that takes a copy.
func (f pollFailure) conclude(ctx context.Context, q *queue) (transport.Verdict, error) {
	m, err := f.message, f.err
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
