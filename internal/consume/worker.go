package consume

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// worker handles one job or one batch at a time.
type worker struct {
	*pool
	taken   []*job
	jobs    []*job // those that it still has
	calls   []*Call
	calling bool
}

// release ends the worker's turn with the jobs. Those behind them become ready together.
func (w *worker) release() {
	w.backlog.pushBurst(func() {
		for _, j := range w.taken {
			w.backlog.release(j)
			j.sub.done()
		}
	})
	clear(w.taken)
}

// failCalls is for a handler that will never return.
func (w *worker) failCalls() {
	for _, c := range w.calls {
		if w.conclude(c, errExited) {
			w.settler.postpone(c.job)
		}
	}
	w.release()
}

func (w *worker) process(began time.Duration) {
	w.jobs = slices.DeleteFunc(w.jobs, w.settler.divert)
	if i := slices.IndexFunc(w.jobs, (*job).suspected); i >= 0 {
		w.attemptSuspects(w.jobs[i].sub.source.crashes)
	} else {
		w.attempt(began, false)
	}
}

// attempt calls the handler, and again for what is retried in place. It reports whether the last call succeeded.
func (w *worker) attempt(began time.Duration, alone bool) (succeeded bool) {
	for len(w.jobs) > 0 {
		if w.await(alone) {
			began = now()
		}
		if !w.prune() {
			return false
		}
		err := w.call(began)
		_, failure := w.calls[0].Settled()
		succeeded = err == nil && failure == nil

		var due time.Time
		w.jobs = w.jobs[:0]
		for _, c := range w.calls {
			if w.conclude(c, err) {
				w.jobs = append(w.jobs, c.job)
				if c.job.due.After(due) {
					due = c.job.due
				}
			}
		}
		clear(w.calls)
		if len(w.jobs) > 0 {
			if !task.Sleep(w.accepting, w.Until(due)) {
				w.abandon()
			}
			began = now()
		}
	}
	return succeeded
}

// await returns once the jobs may start, or no longer will. It reports whether it may have waited.
func (w *worker) await(alone bool) bool {
	if !w.gate.isShut() && !w.isolation.gate.isShut() && !w.pacer.slowed() && w.pacer.limiter == nil {
		return false
	}
	w.gate.wait(w.starting)
	if !alone {
		w.isolation.gate.wait(w.starting)
	}
	if !w.pacer.awaitTurn(w.accepting, w.jobs[0].isRetry(), w.prune) {
		w.abandon() // a stop does not wait for calls that are likely to fail
	}
	w.pacer.awaitRate(w.starting, len(w.jobs))
	w.gate.wait(w.starting) // a pause may have begun meanwhile
	return true
}

// prune lets go of the jobs that must not be called after all, and reports whether any are left.
func (w *worker) prune() bool {
	w.jobs = slices.DeleteFunc(w.jobs, func(j *job) bool {
		if !j.wanted() {
			w.settler.drop(j)
			return true
		}
		return w.settler.dropExpired(j)
	})
	return len(w.jobs) > 0
}

// call runs the middleware and the handler once, for all of the jobs.
func (w *worker) call(began time.Duration) error {
	w.inFlight.Add(int64(len(w.jobs)))
	defer w.inFlight.Add(-int64(len(w.jobs)))
	ctx, release := w.callContext()
	if release != nil {
		defer release()
	}
	w.calls = w.calls[:0]
	for _, j := range w.jobs {
		c := j.newCall()
		c.began, c.release = began, release
		j.calls++
		j.open.Store(c)
		w.calls = append(w.calls, c)
		if w.settings.AcknowledgeMode == config.AcknowledgeNone {
			_ = c.Ack() // if the channel has just closed, the message comes again
		}
	}
	w.calling = true
	err := Protect(func() error { return w.Handle(ctx, w.calls) })
	w.calling = false
	return err
}

// callContext returns the handler's context. One with a deadline lasts while a manual
// handler holds a message: the worker and each call must release it.
func (w *worker) callContext() (ctx context.Context, release func()) {
	if ctx = w.jobs[0].sub.handling; w.settings.AcknowledgeMode == config.AcknowledgeNone {
		ctx = w.handling
	}
	deadline, limited := wire.Deadline(&w.jobs[0].raw)
	for i := 1; i < len(w.jobs) && limited; i++ { // a batch is of use until its last caller stops waiting
		var own time.Time
		if own, limited = wire.Deadline(&w.jobs[i].raw); own.After(deadline) {
			deadline = own
		}
	}
	if timeout := w.settings.HandlerTimeout; timeout > 0 && (!limited || timeout < time.Until(deadline)) {
		deadline, limited = time.Now().Add(timeout), true
	}
	if !limited {
		return ctx, nil
	}
	var users atomic.Int64
	users.Store(int64(len(w.jobs)) + 1)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	return ctx, func() {
		if users.Add(-1) == 0 {
			cancel()
		}
	}
}

// conclude acts on a handler's result, and reports whether the worker is to call it again.
func (w *worker) conclude(c *Call, err error) (again bool) {
	j, mode := c.job, w.settings.AcknowledgeMode
	if err = cmp.Or(c.failure, err); err == nil && mode == config.AcknowledgeManual && c.move(held, running, replying) {
		if j.sub.gone() && c.move(revoked, held) {
			w.settler.drop(j)
		}
		return false
	}
	c.move(ended, running, replying)
	if err != nil {
		c.move(ended, ackAsked)
	}

	switch state := c.state.Load(); {
	case state == revoked:
		w.settler.finish(j)
	case state == acked && err != nil && mode == config.AcknowledgeNone:
		w.report(slog.LevelError, "the handler failed, and acknowledge-mode none has no second try", c, err)
		w.parker.tellGaveUp(c, err)
	case state == acked:
		if err != nil && !errors.Is(err, ErrStale) {
			w.report(slog.LevelWarn, "the handler failed after settling its message", c, err)
		}
	case nackError(state) != nil:
		return w.settler.fail(c, nackError(state))
	case err != nil:
		return w.settler.fail(c, err)
	default:
		w.settler.ack(c)
	}
	return false
}
