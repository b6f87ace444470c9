package consume

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/springhare/springhare/internal/task"
)

// The most that a stop allows after shutdown-timeout. A deadline shortens them.
const (
	settleGrace = 2 * time.Second // for handlers to notice their context, and for copies to be confirmed
	closeGrace  = 3 * time.Second // for the broker to close the channels
)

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

// checkDeadline keeps a stop from starting a call that it would have to cancel, or
// a producer batch whose first parts it would have to repeat. It is told of each call's end.
func (r *run) checkDeadline(last *job, at, took time.Duration) {
	if r.accepting.Err() == nil {
		return
	}
	switch left := time.Duration(r.deadline.Load()) - at; {
	case left < 2*took:
		r.abandon()
	case left < r.settings.ShutdownTimeout/2 && last.batch != nil && last.sub.wantsAll():
		r.backlog.wantOnlyStarted(last.sub)
	}
}

// stop begins the stop, unless it has begun. Someone must then call awaitStop.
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
	_ = r.pool.group.Wait(r.settling) // awaitStop tells of what is left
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

// awaitStop waits for the stop, and ends each phase that outlasts its time or its
// share of the context's. What is unsettled then goes back to the broker.
func (r *run) awaitStop(ctx context.Context) error {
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
	if !r.parker.recoveries.idle() {
		return fmt.Errorf("listener %q: its recoverer was still running after its context was cancelled", r.Name)
	}
	return nil
}

// awaitStop waits for runs to stop, side by side.
func awaitStop(ctx context.Context, runs []*run) error {
	failures := make([]error, len(runs))
	var waiting sync.WaitGroup
	for i, r := range runs {
		waiting.Go(func() { failures[i] = r.awaitStop(ctx) })
	}
	waiting.Wait()
	return errors.Join(failures...)
}
