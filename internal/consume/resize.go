package consume

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
)

const (
	// maxRetiring stops a window from growing while this many earlier channels still hold deliveries.
	maxRetiring = 3
	// A resize that keeps the order holds up deliveries, so it is given up after
	// drainLimit and not tried again for afterFailedDrain.
	drainLimit, afterFailedDrain = 4 * time.Second, 15 * time.Second
)

// fixedWindow returns the source's window if that may not change, and else 0.
// Resizing in order closes the channel first, which would delete a queue that goes with its consumer.
func (s *source) fixedWindow() int {
	if s.sizer.fixed == 0 && s.queue.traits.Vanishes && (s.ordered() || s.settings.Exclusive) {
		return s.sizer.windowFor(plainPrefetch)
	}
	return s.sizer.fixed
}

// advise returns the window that the source should have while blocked of its messages wait for a pause.
func (s *source) advise(blocked int) advice {
	if fixed := s.fixedWindow(); fixed > 0 {
		return advice{window: min(s.share.portion(fixed), s.ceiling)}
	}
	busy := 1
	for _, other := range s.sources {
		if other != s && other.mayBeBusy() {
			busy++
		}
	}
	if stalled := s.stalledFor(); stalled > excessive && s.pool.inFlight.Load() > 0 {
		s.sizer.sawPace(stalled)
	}
	a := s.sizer.advise(busy, blocked)
	a.window = min(a.window, s.sizer.limitFor(int(s.returns.Load())))
	if s.current != nil && len(s.current.returned.waiting()) > 0 {
		a.window = min(a.window, s.sizer.sureWindow()+passingDepth*blocked)
	}
	return a
}

// firstWindow returns the window with which to join a queue that has just been inspected.
func (s *source) firstWindow(ctx context.Context, q amqp.Queue) int {
	window := s.advise(0).window
	switch {
	case s.fixedWindow() > 0:
		return window
	case !s.keepsOrder() && s.lastArrival.Load() == 0:
		return 1 // it grows at the first delivery, unless that has been through crashes
	case !s.sortsReturns():
		return window
	case s.Batch && s.share == nil && !s.hasSubscribed && (q.Consumers > 0 || (q.Messages > 0 && s.hasOrderNote(ctx))):
		return s.sizer.sureWindow() // it may follow one that leaves messages in order
	}
	return min(max(window, s.lostHolding+1), maxWindow)
}

// mayBeBusy reports whether the source has lately had deliveries, or is a partition that is expected to.
func (s *source) mayBeBusy() bool {
	if last := s.lastArrival.Load(); last != 0 && now()-time.Duration(last) < excessive {
		return true
	}
	return s.share != nil && (s.share.owner() == "" || (s.share.owned() && s.share.group.Depth(s.share.index) > 0))
}

// resize replaces the subscription if its window is far from the advice. It
// returns how long to wait before looking again.
func (s *source) resize() time.Duration {
	old := s.current
	if !old.resizable() {
		return time.Hour
	}
	if old.returned.gathering() {
		return 0
	}
	a, window := s.advise(s.backlog.blocked(old)+int(old.stuck.Load())), old.Window()
	handBack := old.overflowed.Load() || (float64(old.acker.state().unsettled) > a.handBackAbove && old.mayHandBack())
	grow := a.window >= 2*window || (a.window > window && window < s.capacity())
	switch {
	case handBack:
		s.backlog.wantOnlyStarted(old)
	case now() < s.nextDrain || !old.filled.Load() || s.retiring.Load() >= maxRetiring || (!grow && float64(window) <= a.shrinkAbove):
		return 0
	}
	// A lone worker's order is worth keeping, but not the wait for its slow call.
	if s.keepsOrder() && !s.passesStuck() && (!handBack || s.ordered() || s.mayHaveStandby()) {
		s.replaceInOrder(a.window, handBack)
		return 0
	}
	return s.replace(a.window, handBack)
}

// passesStuck reports whether a resize should not wait for the window, which holds a message that is stuck.
func (s *source) passesStuck() bool {
	return s.current.stuck.Load() > 0 && !s.ordered() && !s.settings.Exclusive && !s.queue.traits.SingleActive
}

// mayVanish reports whether the queue could be one that goes with its last consumer.
func (s *source) mayVanish() bool {
	return s.queue.traits.Vanishes || (!s.queue.traits.Declared && !s.queue.traits.Quorum)
}

// replace subscribes anew at once, and lets the old subscription finish beside the new.
func (s *source) replace(window int, handBack bool) time.Duration {
	old := s.current
	if (!handBack || s.mayVanish()) && !s.subscribeBeside(old, window, s.priority()) && !handBack {
		return time.Second
	}
	old.cancel(s.settling)
	old.handBack()
	if s.current == old {
		s.resubscribe(window, s.priority())
	}
	s.keepOrphan(old)
	s.retiring.Add(1)
	s.subscriptions.Go(func() {
		defer s.retiring.Add(-1)
		old.await(s.accepting, func() bool {
			old.handBack() // what workers had taken and not started
			return old.busy.Load() == 0 && old.acker.state().unsettled == 0
		})
		old.await(s.settling, old.finished)
		if old.close(); old.timedOut() {
			s.log.Warn("messages outlasted the consumer timeout", "queue", s.from)
		}
	})
	return 0
}

// replaceInOrder subscribes anew once the window is finished. What is left of it
// then, such as a key in a long pause, goes back to the head of the queue.
func (s *source) replaceInOrder(window int, handBack bool) {
	old, ctx := s.current, s.accepting
	if !handBack && (!s.ordered() || old.Window() > s.workers() || !s.Batch) { // batches of one are worth any wait
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, drainLimit)
		defer cancel()
	}
	drained := old.drain(ctx, !handBack)
	if old.gone() || s.accepting.Err() != nil {
		return
	}
	state := old.acker.state()
	if !handBack && (!drained || !state.full) {
		old.filled.Store(state.full)
		if old.acker.withhold(false); !drained && !s.passesStuck() {
			s.nextDrain = now() + afterFailedDrain
		}
		return
	}
	s.replaceDrained(window, s.successorPriority())
}

// successorContext bounds the making of a successor. One that a stop cut short would return what it had been sent, out of order.
func (s *source) successorContext() context.Context {
	if len(s.left) > 0 {
		return s.settling
	}
	return s.accepting
}

// subscribeBeside reports whether it could subscribe while old lasted.
func (s *source) subscribeBeside(old *subscription, window, priority int) bool {
	ctx, cancel := task.Either(s.successorContext(), old.life)
	defer cancel()
	return s.subscribe(ctx, window, priority) == nil
}

// resubscribe follows a subscription that has been given up. If it fails, keep goes on trying.
func (s *source) resubscribe(window, priority int) {
	ctx, cancel := context.WithTimeout(s.successorContext(), drainLimit)
	defer cancel()
	s.current = nil
	if err := s.subscribe(ctx, window, priority); err != nil && s.accepting.Err() == nil {
		s.note(err)
	}
}
