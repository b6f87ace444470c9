package consume

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// copiesAtOnce lets the confirms of copies overlap.
	copiesAtOnce = 256
	// A copy that the broker did not take is tried again after this long, if its pause lasts.
	copyAgainAfter = 10 * time.Second
	// A message that has timed out after this many attempts is parked if its window nears the delivery limit.
	maxTimeouts = 3
	// See [settler.keepsRetry].
	longestProbe, probeTurns = time.Minute, 10
)

// settler takes every job to its end. Nothing in it holds a worker or waits on a
// goroutine of its own: a pause is spent in the backlog, and a copy is made in a work queue.
type settler struct {
	*run
	copies workQueue
}

func (s *settler) ack(c *Call) {
	s.observe(Event{Call: c, Outcome: Acked})
	s.pacer.record(c.Attempt, nil)
	if c.state.Load() == acked { // by hand, so perhaps long after the call
		s.sizer.progress.Store(int64(now()))
	}
	s.settle(c.job, transport.Ack)
}

func (s *settler) settle(j *job, verdict transport.Verdict) {
	j.tell(verdict)
	s.finish(j)
}

// finish is the last step of every job, settled or not.
func (s *settler) finish(j *job) {
	j.closeCall()
	if j.failed != nil && j.failed.storeErr != nil {
		s.parker.unparked.Add(-1)
	}
	s.backlog.release(j)
	if b := j.batch; b != nil && s.admission.finished(j) {
		if b.unsettled.Load() > 0 {
			b.whole.acked = b.acked
			s.leaveUnsettled(b.whole)
		}
	}
}

// drop lets go of a job that goes back with its channel, and spends no attempt. Unless that would
// put it out of order, it is copied if it is the rest of a started producer batch, so that no
// part repeats, or if it has failed here and been back before, so that stops do not use up the delivery limit.
func (s *settler) drop(j *job) {
	q := j.sub.source.queue
	splits := j.batch != nil && j.batch.started.Load()
	cameBack := j.calls > 0 && j.attempts > 0 && j.uncounted == nil && q.deliveryCount(&j.raw) > 0 && q.canCopy(&j.message)
	if (!splits && !cameBack) || s.ordered() || j.sub.gone() {
		s.leaveUnsettled(j)
		return
	}
	s.copies.add(j, func(j *job) {
		if j.sub.gone() || q.copyBack(s.settling, &j.message, 0) != nil {
			s.leaveUnsettled(j)
		} else {
			s.settle(j, transport.Ack)
		}
	})
}

func (s *settler) leaveUnsettled(j *job) {
	if j.sub.timedOut() {
		j.due = time.Time{} // or a longer pause would time out again and again
	}
	if r := j.redeliveryRecord(); r.attempts > 0 || r.uncounted != nil || slices.Contains(r.acked, true) {
		j.sub.source.queue.remember(&j.message, r)
		if s.ordered() && r.attempts > 0 {
			j.sub.attempts.leave(fingerprintOf(j.sub.source.queue.name, &j.raw))
		}
	}
	j.markDropped()
	s.finish(j)
}

// divert takes a job from a worker if it has come before its time, or if its
// last channel was lost before its failure had been dealt with.
func (s *settler) divert(j *job) bool {
	if j.unexplained && j.calls == 0 { // it may have come again before its last channel was known to be lost
		j.sub.source.queue.recall(&j.message)
	}
	switch {
	case j.parked:
		s.settle(j, transport.Ack)
		return true
	case j.uncounted != nil && j.wanted():
		c, cause := j.newCall(), j.uncounted
		// Each timeout returns the whole window, which must not reach the delivery limit with a message that keeps causing them.
		if errors.Is(cause, errTimedOut) && j.attempts >= maxTimeouts && j.sub.source.queue.deliveryCount(&j.raw) >= nearDeliveryLimit/2 {
			cause = Reject(cause)
		}
		j.calls, j.uncounted = j.calls+1, nil
		return !s.fail(c, cause)
	case !j.due.IsZero() && s.Until(j.due) > 0:
		s.postpone(j)
		return true
	}
	return false
}

func (s *settler) nackHeld(c *Call) {
	c.job.sub.busy.Add(1)
	defer c.job.sub.done()
	s.fail(c, nackError(c.state.Load()))
}

// fail applies the failure policy, and reports whether the worker is to call
// the handler again once the job is due.
func (s *settler) fail(c *Call, cause error) (again bool) {
	j := c.job
	j.closeCall()
	if j.sub.handling.Err() != nil { // cut short, which is no fault of the message
		s.drop(j)
		return false
	}
	s.pacer.record(c.Attempt, cause)
	next := j.fail(&s.settings, cause)
	j.failed, j.due = &failure{step: next, call: c, cause: cause}, time.Now().Add(next.wait)
	if deadline, ok := wire.Deadline(&j.raw); ok && deadline.Before(j.due) {
		j.due = deadline // the request is dropped then
	}
	if next.outcome == Parked {
		j.due = time.Time{}
		s.parker.park(j)
		return false
	}
	s.report(slog.LevelWarn, "the handler failed", c, cause, slog.String("outcome", string(next.outcome)), slog.Duration("pause", next.wait))
	if again = next.outcome == Retried && !s.ordered(); again || s.ordered() {
		s.announce(j, Retried)
	}
	if !again {
		s.postpone(j)
	}
	return again
}

// announce tells the observers what became of the job's latest failure, if they have not been told.
func (s *settler) announce(j *job, outcome Outcome) {
	f := j.failed
	if f == nil {
		return
	}
	e := Event{Call: f.call, Outcome: outcome, Cause: f.cause}
	if outcome == Delayed {
		e.Delay = f.wait
	}
	j.failed = nil
	s.observe(e)
}

// postpone sees to it that a job is tried again once it is due. It is called
// again after each part of the wait. What the broker will not take as a copy is
// requeued, and what it cannot safely take back is retried in place.
func (s *settler) postpone(j *job) {
	q, wait := j.sub.source.queue, s.Until(j.due)
	if s.keepsRetry(j, wait) {
		j.keptAt = time.Now()
	}
	delay, copies := tier(wait), !s.ordered() && q.canCopy(&j.message) && time.Since(j.keptAt) >= copyAgainAfter
	if f := j.failed; f != nil && f.outcome == Delayed && j.keptAt.IsZero() && slices.Contains(s.settings.Retry.Delays, f.wait) {
		delay = f.wait
	}
	if copies && delay == 0 && s.settings.MaxRequeueDelay >= longPause && !q.hasFailed.Swap(true) {
		s.steps.Go(func() { q.prepareCopies(s.accepting, wire.PauseTiers[0]) })
	}
	switch {
	case j.sub.gone():
		s.drop(j)
	case copies && (delay > 0 || (wait <= 0 && j.failed != nil && q.needsCopy(&j.message))):
		s.copies.add(j, watched(func(j *job) { s.copyBack(j, delay) }))
	case wait > 0:
		if !s.ordered() {
			wait = min(wait, copyAgainAfter)
		}
		if !s.backlog.pause(j, wait, s.postpone) {
			s.drop(j)
		}
	// A replaced subscription frees no room by a requeue, so the retry would wait behind all that is slowed.
	case j.failed != nil && q.canRequeue(&j.message) && (!s.pacer.slowed() || !j.sub.cancelled.Load()):
		q.remember(&j.message, record{history: history{attempts: j.attempts, requeues: j.requeues}, noted: j.noted})
		s.announce(j, j.failed.outcome)
		s.settle(j, transport.Requeue)
	default:
		if s.announce(j, Retried); !s.backlog.retry(j) {
			s.drop(j)
		}
	}
}

// keepsRetry reports whether a listener that has slowed down waits for a first retry in this process. Its success
// is the earliest sign that an outage is over, and a copy would wait behind the whole queue. Such retries may
// fill half of a window that cannot grow, or more if they are due within probeTurns paced calls.
func (s *settler) keepsRetry(j *job, wait time.Duration) bool {
	if j.attempts != 1 || j.failed == nil || wait > longestProbe || !s.pacer.slowed() {
		return false
	}
	return j.sub.resizable() || 2*s.backlog.blocked(j.sub) < j.sub.Window()-1 || wait <= probeTurns*time.Duration(s.pacer.interval.Load())
}

func (s *settler) copyBack(j *job, delay time.Duration) {
	// In a series of crashes, each that came between a copy and its ack would double the message. A process's
	// first copy waits a second for its ack, and a copy with no delay could itself be called before that.
	if from := j.sub.source; from.crashes.searchedLately() && delay > 0 {
		from.queue.prepareCopies(s.settling, delay)
	} else if j.noted {
		s.isolation.count(+1)
		defer s.isolation.count(-1)
	}
	if j.sub.gone() {
		s.drop(j)
		return
	}
	if err := j.sub.source.queue.copyBack(s.settling, &j.message, delay); err != nil {
		ctx := s.InTrace(context.Background(), j.raw.Headers)
		s.throttle.LogContext(ctx, slog.LevelWarn, "a failed message waits in this process, since the broker did not take its copy", err)
		j.keptAt = time.Now()
		s.postpone(j)
		return
	}
	if j.failed != nil {
		s.announce(j, j.failed.outcome)
	}
	s.settle(j, transport.Ack)
}
