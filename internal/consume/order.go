package consume

import (
	"context"
	"errors"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// keepsOrder reports whether the order of the queue could matter to the handler.
func (s *source) keepsOrder() bool {
	return s.ordered() || s.workers() == 1 || s.settings.Exclusive || s.queue.traits.SingleActive
}

// mayHaveStandby reports whether another consumer may be waiting for this one to go.
func (s *source) mayHaveStandby() bool {
	return s.settings.Exclusive || s.queue.traits.SingleActive || !s.queue.traits.Declared
}

// mayOvertake reports whether a new subscription could break the order by starting beside an old one.
func (s *source) mayOvertake() bool { return s.ordered() && !s.queue.traits.SingleActive }

// awaitVacancy gives the broker a moment to drop a consumer that has ended, so that only the source's own are left.
func (s *source) awaitVacancy(ctx context.Context, own int) {
	ctx, cancel := context.WithTimeout(ctx, vacancyWait)
	defer cancel()
	eventually(ctx, func() bool {
		q, err := s.Transport.Inspect(ctx, s.from)
		return err != nil || q.Consumers <= own
	})
}

// brokerMayHaveRestarted reports whether order is at risk from a restart of the broker. A quorum queue then shows
// no consumer, yet requeues a lost consumer's messages only after the next has begun. So that next
// subscription gives back its first window, and the listener subscribes again.
func (s *source) brokerMayHaveRestarted() bool {
	hadFailed := func(c link.Status) bool { return c.Err != nil }
	return s.mayOvertake() && (!s.lostAt.IsZero() || (!s.hasSubscribed && slices.ContainsFunc(s.Transport.Connections(), hadFailed)))
}

// noteLoss makes the next subscription wait for the broker, if that may not know that sub has ended.
func (s *source) noteLoss(sub *subscription, cause error) {
	if s.mayOvertake() && !wire.Refusal(cause) && !sub.timedOut() {
		s.lostAt = time.Now()
	}
}

// cancelMayReorder reports whether a cancel could let later messages pass those that sub holds. It lets
// a standby start, and a quorum queue takes back what is on its way ahead of what is held.
func (s *source) cancelMayReorder(sub *subscription) bool {
	return s.mayHaveStandby() || sub.returned != nil
}

// cancelIfNeverFull cancels where that harms no order, if deliveries that never fill the window keep it from being finished.
func (s *source) cancelIfNeverFull(sub *subscription) {
	if s.ordered() || s.mayHaveStandby() {
		return
	}
	ctx, cancel := context.WithTimeout(s.settling, fillTime)
	defer cancel()
	if !sub.drain(ctx, false) && !sub.acker.state().full && !sub.gone() {
		sub.cancel(s.settling)
	}
}

// leave closes a drained subscription. A cancel first keeps the acks from bringing
// new deliveries, which would only be returned. It is used only where nothing that
// is held or on its way could be overtaken.
func (s *source) leave(sub *subscription) {
	state := sub.acker.state()
	safe := state.full && state.unsettled == 0
	if !s.cancelMayReorder(sub) {
		safe = !sub.hasDropped.Load() && s.backlog.blocked(sub) == 0
	}
	if safe && !sub.gone() && !sub.returned.gathering() {
		sub.cancel(s.settling)
		sub.await(s.settling, sub.finished)
	}
	sub.close()
}

// successorPriority keeps the place of a single active consumer ahead of the standbys.
func (s *source) successorPriority() int {
	if s.queue.traits.SingleActive {
		return s.priority() + 1
	}
	return s.priority()
}

// replaceDrained replaces a drained subscription. The successor comes first where it
// cannot overtake, so that the queue is never without this listener.
func (s *source) replaceDrained(window, priority int) {
	old, state := s.current, s.current.acker.state()
	s.left, _ = old.leaves()
	harmless := s.queue.traits.SingleActive || (state.full && state.unsettled == 0)
	if !s.settings.Exclusive && (harmless || (!s.ordered() && s.mayVanish())) {
		if s.subscribeBeside(old, window, priority) && s.queue.traits.SingleActive && priority > old.priority {
			old.Outranked()
		}
	}
	if s.leave(old); s.current == old {
		if cause := context.Cause(old.Life()); !errors.Is(cause, amqp.ErrClosed) { // the broker has not confirmed the close
			s.left = nil
			s.noteLoss(old, cause)
		}
		s.resubscribe(window, priority)
	}
}
