package consume

import (
	"cmp"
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
	// While others wait in order, the window has at most this many messages for each that the workers can handle.
	passingDepth = 4
)

// returned puts the messages that have come back to a quorum queue in order again.
//
// A quorum queue delivers them first, but in the order of their return. So if a consumer
// takes only some and returns those too, they end up behind the others. Each return raises
// a message's delivery count, so sorting by that restores the order. It takes all of them,
// and until a subscription has seen their end it starts none.
//
// Each such taking brings them nearer to the delivery limit. So a subscription that leaves them in order
// passes their marks on, and if the first mark fits, its successor takes few enough to finish before a stop.
//
// The nil returned is that of a classic queue, or of a listener without order.
type returned struct {
	// began is signalled when the first job is held.
	began chan struct{}
	// any is true if the first delivery had come back, passing once deliveries
	// are no longer held, and complete once no more returned ones can follow.
	any, passing, complete atomic.Bool
	// overtaking is true if the first delivery is a new message and came before restartUntil. See [source.brokerMayHaveRestarted].
	overtaking   atomic.Bool
	restartUntil time.Duration

	mu   sync.Mutex
	jobs []*job
	// expected are the marks of those that are known to wait in order.
	expected []mark
}

func (s *source) sortsReturns() bool { return s.ordered() && s.queue.traits.Quorum }

func (s *source) newReturned() *returned {
	if !s.sortsReturns() {
		return nil
	}
	r := &returned{expected: s.left, began: make(chan struct{}, 1)}
	if s.brokerMayHaveRestarted() {
		r.restartUntil = now() + vacancyWait
	}
	return r
}

// waiting returns the marks of the messages that wait in order behind those delivered.
func (r *returned) waiting() []mark {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.expected
}

// gathering reports whether deliveries are being held.
func (r *returned) gathering() bool { return r != nil && r.any.Load() && !r.passing.Load() }

// holds keeps a job for later, or else passes on those that must come before it.
func (r *returned) holds(j *job) bool {
	if r == nil || r.complete.Load() {
		return false
	}
	if !j.raw.Redelivered && !r.any.Load() && j.received < r.restartUntil {
		r.overtaking.Store(true)
		r.any.Store(true)
	}
	if !j.raw.Redelivered && !r.overtaking.Load() {
		r.release()
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.any.Load() {
		if !beginsWith(r.expected, j.mark) {
			r.expected = j.sub.source.takeOrderNotes(j.mark)
		}
		r.passing.Store(r.expected != nil)
		r.any.Store(true)
	}
	if r.passing.Load() {
		r.expected = r.expected[slices.Index(r.expected, j.mark)+1:]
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
	r.jobs, r.expected = nil, nil
	r.complete.Store(true)
}

// mayHandBack is false if the successor would only have to take the same messages again.
func (s *subscription) mayHandBack() bool {
	if s.returned == nil || !s.returned.any.Load() {
		return true
	}
	_, inOrder := s.leaves()
	return inOrder
}

// gather waits for the last returned message, or subscribes anew if the window has no room for it.
func (s *source) gather() {
	sub := s.current
	if sub.returned.overtaking.Load() {
		s.awaitVacancy(s.accepting, 1)
		s.replaceDrained(sub.Window(), s.priority())
		return
	}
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
			s.replaceDrained(window, s.successorPriority())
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
