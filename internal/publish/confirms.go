package publish

import (
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// The broker does not say over which message it closed a channel or connection.
// So a transfer that is suspected goes alone, and one that then goes on closing
// them fails. These are its levels of suspicion for each. A lost socket adds only 1, since networks lose them too.
const (
	aloneAt = 3
	failsAt = 3 * aloneAt
)

// next gives the present channel the next transfer, or returns nil if none may go
// now. One that must go alone it returns only if alone is true.
func (q *queue) next(settings *config.Template, alone bool) (t *transfer, mustGoAlone bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.resends.Len() > 0 && q.resends.At(0).open == 0 {
		q.resends.Pop()
	}
	switch {
	case q.resends.Len() > 0 && q.resends.At(0).suspicion >= aloneAt && !alone:
		return nil, true
	case q.resends.Len() > 0:
		t = q.resends.Pop()
	case q.waiting.Len() > 0:
		var last *transfer
		if n := q.unconfirmed.Len(); n > 0 {
			last = q.unconfirmed.At(n - 1)
		}
		t = gather(&q.waiting, last, settings)
	}
	if t != nil {
		q.unconfirmed.Push(t)
	}
	return t, false
}

// setMessage gives a batch its message.
func (q *queue) setMessage(t *transfer, m *amqp.Publishing) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.message = m
}

// markWritten notes the confirm that t awaits, and reports whether it is the oldest that does.
func (q *queue) markWritten(t *transfer, confirm *amqp.DeferredConfirmation) (oldest bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.confirm = confirm
	t.dropBodies()
	return q.unconfirmed.At(0) == t
}

// withdraw fails a transfer that cannot be written.
func (q *queue) withdraw(t *transfer, err error) {
	q.mu.Lock()
	defer q.unlock()
	q.unconfirmed.Extract(nil, func(other *transfer) bool { return other == t })
	q.complete(t, err)
}

// markReturned finds the transfer that came back: the oldest of those that it is most like.
func (q *queue) markReturned(r *amqp.Return) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var match *transfer
	for i, best := 0, 0; i < q.unconfirmed.Len() && best < identical; i++ {
		if t := q.unconfirmed.At(i); t.likeness(r) > best {
			match, best = t, t.likeness(r)
		}
	}
	if match != nil {
		match.returned = true
	}
}

// collect completes the transfers that ch has decided on, at the front or
// everywhere. It returns the confirm of the oldest that remains, if that is written.
func (q *queue) collect(ch *amqp.Channel, everywhere bool) *amqp.DeferredConfirmation {
	q.mu.Lock()
	defer q.unlock()
	completed := func(t *transfer) bool {
		decided, err := t.outcome(ch)
		if decided {
			q.complete(t, err)
		}
		return decided
	}
	before := q.unconfirmed.Len()
	if everywhere {
		q.unconfirmed.Extract(nil, completed)
	}
	for q.unconfirmed.Len() > 0 && completed(q.unconfirmed.At(0)) {
		q.unconfirmed.Pop()
	}
	if q.unconfirmed.Len() < before {
		q.concurrent = before > 1 || len(q.ended) > 1
		q.wakeWriter()
	}
	if q.unconfirmed.Len() == 0 {
		return nil
	}
	return q.unconfirmed.At(0).confirm
}

// complete gives the open sends of a transfer its outcome. Nothing may be writing it.
func (q *queue) complete(t *transfer, err error) {
	for _, s := range t.sends {
		if s.stage == written {
			s.stage, s.transfer = confirmed, nil
			if q.freeRoom(s); err != nil || !s.Request {
				q.end(s, nil, err)
			}
		}
		s.freeBody()
	}
}

// answer ends the request that a reply is for. One that comes too late has none.
func (q *queue) answer(reply amqp.Delivery) {
	q.mu.Lock()
	defer q.unlock()
	if s := q.requests[reply.CorrelationId]; s != nil && s.stage != waiting {
		q.end(s, &reply, nil)
	}
}

// lostChannel deals with what was under way on a channel that cause has ended.
func (q *queue) lostChannel(cause error) {
	q.mu.Lock()
	defer q.unlock()
	unknown, earlier := q.unconfirmed.Drain(nil), q.resends.Drain(nil)
	unknown = slices.DeleteFunc(slices.Clone(unknown), func(t *transfer) bool {
		t.confirm, t.returned = nil, false
		err := outcomeAfterClose(t, cause, len(unknown) == 1)
		if err != nil {
			q.complete(t, err)
		}
		return err != nil
	})

	// A request's reply address went with the channel, and none waits out an outage.
	outage := !wire.Refusal(cause) && !givenUp(cause) && wire.Code(cause) != amqp.NotAllowed
	for _, s := range q.requests {
		if s != nil && (s.stage != waiting || outage) {
			q.end(s, nil, fmt.Errorf("%w: %w", wire.ErrDisconnected, cause))
		}
	}
	for _, t := range slices.Concat(unknown, earlier) {
		if t.open > 0 {
			q.resends.Push(t)
		}
	}
}

// outcomeAfterClose returns the outcome of a transfer whose channel cause has ended, or nil if it is to be resent.
func outcomeAfterClose(t *transfer, cause error, wasAlone bool) error {
	code := wire.Code(cause)
	switch {
	case code == amqp.NotFound:
		return wire.ErrNoExchange
	case wire.Refusal(cause) && wasAlone:
		return fmt.Errorf("%w: %w", wire.ErrRefused, cause)
	case wire.Refusal(cause):
		t.suspicion = max(t.suspicion, aloneAt)
	case givenUp(cause), code == amqp.ConnectionForced, code == amqp.NotAllowed:
	case code != 0:
		if t.suspicion += aloneAt; t.suspicion >= failsAt {
			return fmt.Errorf("%w, by closing the connection each time: %w", wire.ErrRefused, cause)
		}
	default:
		if t.suspicion++; t.suspicion >= failsAt {
			return fmt.Errorf("%w: the connection was lost each time that it was sent: %w", wire.ErrUnconfirmed, cause)
		}
	}
	return nil
}
