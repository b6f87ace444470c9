package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
	public "github.com/springhare/springhare/template/message"
)

const (
	// A quorum queue deletes a message that has come back to it 20 times, for
	// whatever reason. So one is parked at this count,
	nearDeliveryLimit = 16
	// and Springhare's own requeues stay far below the lowest limits in use.
	maxRequeues = 2

	// A pause of at least longPause is spent in the broker, and a shorter one in the window.
	longPause = 500 * time.Millisecond
	// copyTimeout bounds the wait for a copy that has a fallback.
	copyTimeout = 5 * time.Second
	// After a refusal no such copy is tried for this long, since each closes a channel.
	refusalPause = time.Minute
)

// queue knows what can be done with the failed messages of one queue.
// Listeners and [Poller] share it.
type queue struct {
	name string
	// members are the queues in the broker that it stands for: its partitions, or itself.
	members   []string
	ordered   bool
	traits    topology.Traits
	settings  *config.Listener
	transport transport.Transport
	memory    *memory

	preparing sync.Mutex
	prepared  bool // and traits is set
	refusedAt atomic.Pointer[time.Time]
	hasFailed atomic.Bool
}

// message is a delivery, or a part of a producer batch, with its history.
type message struct {
	raw amqp.Delivery
	record
	// isPart is true if the broker cannot take back or dead-letter it alone.
	isPart bool
	// unexplained is true of a redelivery that this process knows nothing about.
	unexplained bool
}

// recall finds the history of a message that has just arrived.
func (q *queue) recall(m *message) {
	if len(m.raw.Headers) > 0 {
		origin, trips := wire.OriginOf(&m.raw), wire.Rejections(&m.raw, q.members)
		m.history = history{attempts: origin.Attempts + trips, requeues: origin.Requeues + trips, due: origin.Due}
		m.raw.Expiration = cmp.Or(m.raw.Expiration, origin.Expiration)
	}
	if m.raw.Redelivered {
		r, known := q.memory.take(fingerprintOf(q.name, &m.raw))
		if m.unexplained = !known; known {
			m.record = r
		}
	}
}

// remember keeps a record for a message that is going back unchanged.
func (q *queue) remember(m *message, r record) { q.memory.put(fingerprintOf(q.name, &m.raw), r) }

// deliveryCount ignores the count that a message has brought to a classic queue.
func (q *queue) deliveryCount(raw *amqp.Delivery) int {
	if q.prepared && !q.traits.Quorum {
		return 0
	}
	return wire.DeliveryCount(raw)
}

// reasonToPark returns why a delivery must be parked without a call, or nil.
func (q *queue) reasonToPark(raw *amqp.Delivery) error {
	if err := wire.Unreadable(raw); err != nil {
		return fmt.Errorf("%w: %w", public.ErrUndecodable, err)
	}
	if q.nearsLimit(raw) {
		return fmt.Errorf("the message came back to its queue %d times unsettled, which is near the broker's delivery limit", q.deliveryCount(raw))
	}
	return nil
}

func (q *queue) nearsLimit(raw *amqp.Delivery) bool {
	leftToBroker := (q.traits.OwnLimit && q.traits.DeadLetters) || (q.traits.RaisedLimit && q.ordered)
	return q.deliveryCount(raw) >= nearDeliveryLimit && !leftToBroker
}

// unpacks reports whether a delivery is to be split into its parts.
func (q *queue) unpacks(raw *amqp.Delivery) bool {
	return q.settings.DeBatchingEnabled && wire.IsBatch(raw)
}

// canRequeue reports whether the broker can take a message back at no risk.
func (q *queue) canRequeue(m *message) bool {
	return !m.isPart && q.deliveryCount(&m.raw) < maxRequeues
}

// needsCopy reports whether a failed message's count should go in a header,
// because it has one there or another replica may be counting too.
func (q *queue) needsCopy(m *message) bool {
	return m.attempts > maxRequeues || m.unexplained || wire.OriginOf(&m.raw).Returned
}

// canCopy reports whether a copy may take the place of a failed message. A copy
// has no user id, so only retry.delays makes one of a message with that.
func (q *queue) canCopy(m *message) bool {
	if at := q.refusedAt.Load(); q.traits.Temporary || (at != nil && time.Since(*at) < refusalPause) {
		return false
	}
	return len(q.settings.Retry.Delays) > 0 || m.raw.UserId == ""
}

// tier returns the delay of the retry queue for the next part of a pause, or 0 if it is too short for one.
func tier(left time.Duration) (delay time.Duration) {
	for _, t := range wire.PauseTiers {
		if left >= t-longPause {
			delay = t
		}
	}
	return delay
}

// prepareCopies readies a retry queue ahead of its use. If that fails, the first copy finds out.
func (q *queue) prepareCopies(ctx context.Context, delay time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	_ = q.transport.PrepareReturn(ctx, q.name, delay)
}

// copyBack stores a copy of m, with its history, that joins the queue after delay.
func (q *queue) copyBack(ctx context.Context, m *message, delay time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	origin := wire.OriginOf(&m.raw)
	origin.Attempts, origin.Requeues, origin.Due = m.attempts, m.requeues, m.due
	err := q.transport.Return(ctx, q.name, &m.raw, origin, delay)
	if refused(err) {
		q.refusedAt.Store(new(time.Now()))
	}
	return err
}

// giveUp parks a message or leaves it to the broker, and returns the verdict that must follow.
func (q *queue) giveUp(ctx context.Context, m *message, cause error) (transport.Verdict, Outcome, error) {
	rejects := q.settings.Recoverer == config.RecovererReject
	if q.traits.NamesDeadLetters && !q.traits.Temporary {
		var err error
		if rejects, err = q.transport.HasDeadLetters(ctx, q.name); err != nil {
			return transport.Requeue, Rejected, err
		}
	}
	circles := m.exhausted(q.settings) && wire.Rejections(&m.raw, q.members) > 0
	switch {
	case q.traits.Temporary && (m.isPart || circles): // there is no parking queue
		return transport.Ack, Rejected, nil
	case q.traits.Temporary || (rejects && !m.isPart && !circles):
		return transport.Reject, Rejected, nil
	}
	why := wire.Failure{Reason: cause.Error(), Trace: trace(cause), Attempts: m.attempts}
	err := q.transport.Park(ctx, q.name, &m.raw, why)
	// A part's whole batch is then dead-lettered. In none, the start has not asked for a parking queue.
	if refused(err) && ((rejects && m.isPart) || q.settings.AcknowledgeMode == config.AcknowledgeNone) {
		return transport.Reject, Rejected, nil
	}
	return transport.Ack, Parked, err
}

func refused(err error) bool {
	return errors.Is(err, wire.ErrRefused) || wire.Code(err) == amqp.AccessRefused
}
