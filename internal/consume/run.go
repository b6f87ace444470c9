package consume

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/partition"
	"github.com/springhare/springhare/internal/task"
)

// The most that a start waits for a first delivery, and then for what it sets aside.
const firstDeliveryWait, setAsideWait = 250 * time.Millisecond, 3 * time.Second

// run is a listener from one start to the next stop or pause. It joins the parts, and stops them.
type run struct {
	*listener
	phases
	isolation *isolation

	sources   []*source
	groups    []*partition.Group
	sizer     *sizer
	admission *admission
	backlog   *backlog
	pacer     *pacer
	pool      *pool
	settler   *settler
	parker    *parker

	// gate is shut until every listener has subscribed, and during a pause that keeps a temporary queue.
	gate gate
	// subscriptions holds the goroutines of the sources, and steps those of the work queues.
	subscriptions, steps task.Group

	stopping sync.Once
	deadline atomic.Int64 // when handlers are cancelled
	done     chan struct{}
}

// newRun returns a run that counts as subscribing until subscribe has been called.
func newRun(l *listener, c *Container) *run {
	r := &run{listener: l, isolation: &c.isolation, done: make(chan struct{})}
	r.phases = newPhases(context.WithValue(context.Background(), callerKey{}, caller{c, r}))
	r.sizer = newSizer(l, func() {
		for _, s := range r.sources {
			task.Signal(s.review)
		}
	})
	r.pacer, r.pool = newPacer(l), &pool{run: r}
	r.backlog = newBacklog(l, r.pacer)
	r.backlog.addWorker = func() { r.pool.start(true) }
	r.admission = &admission{run: r, slow: workQueue{limit: 1, group: &r.steps}, freed: make(chan struct{}, 1)}
	r.settler = &settler{run: r, copies: workQueue{limit: copiesAtOnce, group: &r.steps}}
	r.parker = &parker{run: r, recoveries: workQueue{limit: l.settings.Concurrency, group: &r.steps}}
	for _, name := range l.Queues {
		q := &queue{name: name, members: l.Topology.Partitions(name), ordered: l.ordered(), settings: &l.settings, transport: l.Transport, memory: &c.memory}
		if len(q.members) > 0 {
			r.addPartitions(q)
		} else {
			q.members = []string{name}
			r.sources = append(r.sources, newSource(r, q, name))
		}
	}
	r.gate.shut()
	r.subscriptions.Add()
	return r
}

// prepare returns all that the listener lacks and cannot wait for.
func (r *run) prepare(ctx context.Context) (failures error) {
	ctx, cancel := task.Either(ctx, r.accepting)
	defer cancel()
	for _, s := range r.sources {
		if s.from != s.queue.members[0] {
			continue
		}
		if err := s.prepare(ctx); err != nil && !s.waitsOut(err) && r.accepting.Err() == nil {
			failures = errors.Join(failures, fmt.Errorf("listener %q: queue %q: %w", r.Name, s.queue.name, err))
		}
	}
	return failures
}

// subscribe takes the first subscriptions. It returns once the messages at the
// head of the queues have been looked at, so that one that is near its delivery
// limit is safe before any handler can end the process.
func (r *run) subscribe(ctx context.Context, connected bool) error {
	defer r.subscriptions.Done()
	ctx, cancel := task.Either(ctx, r.accepting)
	defer cancel()
	for range r.settings.Concurrency {
		r.pool.start(false)
	}
	var first []*subscription
	for _, s := range r.sources {
		expected, err := s.start(ctx, connected)
		if err != nil && r.accepting.Err() == nil {
			return fmt.Errorf("listener %q: %w", r.Name, err)
		}
		if expected {
			first = append(first, s.current)
		}
		r.subscriptions.Go(s.keep)
	}
	for _, group := range r.groups {
		r.subscriptions.Go(func() { group.Run(r.accepting) })
	}
	arrival, cancel := context.WithTimeout(ctx, firstDeliveryWait)
	defer cancel()
	for _, sub := range first {
		eventually(arrival, func() bool { return sub.received.Load() || sub.gone() })
	}
	ctx, cancel = context.WithTimeout(ctx, setAsideWait)
	defer cancel()
	eventually(ctx, func() bool {
		examined := r.admission.slow.idle() || r.admission.parts.Load() > 0
		return examined && r.settler.copies.idle() && r.parker.recoveries.idle()
	})
	return nil
}

// eventually waits for a condition that is expected within moments.
func eventually(ctx context.Context, condition func() bool) {
	for pause := 100 * time.Microsecond; !condition() && task.Sleep(ctx, pause); {
		pause = min(2*pause, pollInterval)
	}
}
