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

// The most that a stop allows after shutdown-timeout. A deadline shortens them.
const (
	settleGrace = 2 * time.Second // for handlers to notice their context, and for copies to be confirmed
	closeGrace  = 3 * time.Second // for the broker to close the channels
)

// The most that a start waits for a first delivery, and then for what it sets aside.
const firstDeliveryWait, setAsideWait = 250 * time.Millisecond, 3 * time.Second

// phases are the contexts that a stop ends, in this order.
type phases struct {
	// accepting ends when the stop begins, starting when no more calls may
	// start, and handling when those that run are cancelled.
	accepting, starting, handling             context.Context
	stopAccepting, stopStarting, stopHandling context.CancelFunc
	// settling bounds the copies and all waits for work, and closing the waits for the broker.
	settling, closing         context.Context
	stopSettling, stopClosing context.CancelFunc
}

func newPhases(ctx context.Context) (p phases) {
	p.accepting, p.stopAccepting = context.WithCancel(ctx)
	p.starting, p.stopStarting = context.WithCancel(ctx)
	p.handling, p.stopHandling = context.WithCancel(ctx)
	p.settling, p.stopSettling = context.WithCancel(ctx)
	p.closing, p.stopClosing = context.WithCancel(ctx)
	return p
}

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
	r.settler = &settler{
		run: r, copies: workQueue{limit: copiesAtOnce, group: &r.steps}, recoveries: workQueue{limit: l.settings.Concurrency, group: &r.steps},
	}
	for _, name := range l.Queues {
		q := &queue{name: name, members: l.Topology.Partitions(name), settings: &l.settings, transport: l.Transport, memory: &c.memory}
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
		return examined && r.settler.copies.idle() && r.settler.recoveries.idle()
	})
	return nil
}

// eventually waits for a condition that is expected within moments.
func eventually(ctx context.Context, condition func() bool) {
	for pause := 100 * time.Microsecond; !condition() && task.Sleep(ctx, pause); {
		pause = min(2*pause, pollInterval)
	}
}

// dropUnwanted lets go of the waiting jobs that may no longer start.
func (r *run) dropUnwanted() {
	for _, j := range r.backlog.removeUnwanted() {
		r.settler.drop(j)
		j.sub.done()
	}
}

// abandon gives up the rest of the window.
func (r *run) abandon() {
	r.stopStarting()
	r.dropUnwanted()
}

// checkDeadline keeps a stop from starting a call that it would have to cancel.
func (r *run) checkDeadline(at, lastCall time.Duration) {
	if r.accepting.Err() != nil && at+2*lastCall > time.Duration(r.deadline.Load()) {
		r.abandon()
	}
}

// stop begins the stop, unless it has begun. Someone must then call hurry.
func (r *run) stop(owner *task.Group) {
	r.stopping.Do(func() {
		r.deadline.Store(int64(now() + r.settings.ShutdownTimeout))
		if r.stopAccepting(); r.gate.isShut() {
			r.stopStarting()
		}
		owner.Go(r.windDown)
	})
}

func (r *run) windDown() {
	defer close(r.done)
	if r.starting.Err() != nil {
		r.dropUnwanted()
	}
	_ = r.subscriptions.Wait(context.Background()) // the phases end them, and until then a source may start another
	r.abandon()
	r.backlog.close()
	_ = r.pool.group.Wait(r.settling) // hurry tells of what is left
	_ = r.steps.Wait(r.settling)
	r.stopHandling()
	r.stopSettling()
	ctx, cancel := context.WithTimeout(r.closing, settleGrace)
	defer cancel()
	_ = r.steps.Wait(ctx)
	r.stopClosing()
	r.throttle.Flush()
	r.log.Info("stopped listening")
}

// hurry waits for the stop, and ends each phase that outlasts its time or its
// share of the context's. What is unsettled then goes back to the broker.
func (r *run) hurry(ctx context.Context) error {
	phase := func(limit, later time.Duration) {
		ctx, release := task.Reserve(ctx, later)
		defer release()
		select {
		case <-r.done:
		case <-time.After(limit):
		case <-ctx.Done():
		}
	}
	limit := time.Duration(r.deadline.Load()) - now()
	allowed, release := task.Reserve(ctx, settleGrace+closeGrace)
	defer release()
	if deadline, ok := allowed.Deadline(); ok && time.Until(deadline) < limit {
		limit = time.Until(deadline)
		r.deadline.Store(int64(now() + limit))
		r.log.Warn("the stop's deadline leaves handlers less than shutdown-timeout; under fx, raise fx.StopTimeout",
			"shutdown_timeout", r.settings.ShutdownTimeout, "allowed", limit.Round(time.Millisecond))
	}
	phase(limit, 0)
	r.abandon()
	r.stopHandling()
	phase(settleGrace, closeGrace)
	r.stopSettling()
	phase(closeGrace, time.Second/2)
	r.stopClosing()
	phase(time.Second/10, time.Second/4) // a write to a full socket ends only with the connection
	if n := r.pool.inFlight.Load(); n > 0 {
		return fmt.Errorf("listener %q: %d messages were still being handled after their context was cancelled", r.Name, n)
	}
	if !r.settler.recoveries.idle() {
		return fmt.Errorf("listener %q: its recoverer was still running after its context was cancelled", r.Name)
	}
	return nil
}
