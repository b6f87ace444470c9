package consume

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// A window that is too small for the returned messages grows by these factors. Each try
	// returns what it took, so there should be few; the first is small for the sake of slow handlers.
	firstGrowth, laterGrowth = 4, 32
	// A subscription whose first delivery comes this soon after its predecessor's end has followed it directly.
	successionTime = time.Second
)

// returned puts the messages that have come back to a quorum queue in order again.
//
// A quorum queue delivers them first, but in the order of their return. So if a consumer
// takes only some and returns those too, they end up behind the others. Each return raises
// a message's delivery count, so sorting by that restores the order. It takes all of them,
// and until a subscription has seen their end it starts none.
//
// The nil returned is that of a classic queue, or of a listener without order.
type returned struct {
	// keepsPlace is true if the subscription's successor comes before other replicas.
	keepsPlace bool
	// A first delivery before orderedUntil is of messages that the predecessor left in order.
	orderedUntil time.Duration
	// began is signalled when the first job is held.
	began chan struct{}
	// any is true if the first delivery had come back, passing once deliveries
	// are no longer held, and complete once no more returned ones can follow.
	any, passing, complete atomic.Bool

	mu   sync.Mutex
	jobs []*job
}

func (s *source) newReturned(ctx context.Context) *returned {
	if !s.ordered() || !s.queue.traits.Quorum {
		return nil
	}
	return &returned{keepsPlace: s.keepsPlace(ctx), orderedUntil: s.orderedUntil, began: make(chan struct{}, 1)}
}

// keepsPlace reports whether a subscription's successor would come before the standbys.
func (s *source) keepsPlace(ctx context.Context) bool {
	if s.share != nil {
		return s.share.claimed
	}
	if !s.queue.traits.SingleActive {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, quietTime)
	defer cancel()
	session, err := s.Transport.Session(ctx)
	return err == nil && session.BrokerMajor() >= 4
}

// gathering reports whether deliveries are being held.
func (r *returned) gathering() bool { return r != nil && r.any.Load() && !r.passing.Load() }

// holds keeps a job for later, or else passes on those that must come before it.
func (r *returned) holds(j *job) bool {
	if r == nil || r.complete.Load() {
		return false
	}
	if !j.raw.Redelivered {
		r.release()
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.any.Load() {
		r.passing.Store(j.received < r.orderedUntil)
		r.any.Store(true)
	}
	if r.passing.Load() {
		return false
	}
	if r.jobs = append(r.jobs, j); len(r.jobs) == 1 {
		task.Signal(r.began)
	}
	return true
}

// release passes on the jobs that are held, in their first order.
func (r *returned) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.SortStableFunc(r.jobs, func(a, b *job) int { return cmp.Compare(wire.Returns(&b.raw), wire.Returns(&a.raw)) })
	for i, j := range r.jobs {
		j.place = uint64(i + 1)
	}
	r.passing.Store(true)
	for _, j := range r.jobs {
		j.sub.accept(j)
	}
	r.jobs = nil
	r.complete.Store(true)
}

// leavesInOrder reports whether its successor would find the queue in order if the subscription closed now.
func (s *subscription) leavesInOrder() bool {
	r := s.returned
	if r == nil || !r.keepsPlace {
		return false
	}
	if !r.complete.Load() {
		return r.passing.Load() && s.acker.state().unsettled == 0
	}
	return slices.IsSortedFunc(s.acker.unsettled(), func(a, b *job) int { return cmp.Compare(a.place, b.place) })
}

// mayHandBack is false if the successor would only have to take the same messages again.
func (s *subscription) mayHandBack() bool {
	r := s.returned
	return r == nil || !r.any.Load() || s.leavesInOrder()
}

// gather waits for the last returned message, or subscribes anew if the window has no room for it.
func (s *source) gather() {
	sub := s.current
	sub.await(s.accepting, func() bool {
		if !sub.returned.gathering() {
			return true
		}
		full := sub.acker.state().full
		if !full && !sub.quiet() {
			return false
		}
		q, err := s.Transport.Inspect(s.accepting, s.from)
		switch window := s.gatheringWindow(); {
		case err != nil || !sub.returned.gathering():
		case full && q.Messages > 0 && window > sub.Window():
			s.succeed(window, s.successorPriority())
			s.gathered = s.current
			return true
		case full || (q.Messages == 0 && sub.quiet()):
			sub.returned.release()
		}
		return false
	})
}

// gatheringWindow returns the next window to try. One of a fixed size has room
// for all that one of that size, or a partition's portion of it, has returned.
func (s *source) gatheringWindow() int {
	sub, growth := s.current, firstGrowth
	if s.gathered == sub {
		growth = max(growth, int(min(laterGrowth, s.settings.MaxPrefetchSize/max(sub.acker.state().bytes, 1))))
	}
	if s.share == nil && !sub.resizable() {
		return sub.Window()
	}
	return min(growth*sub.Window(), cmp.Or(s.fixedWindow(), maxWindow))
}
