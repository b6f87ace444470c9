package consume

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// parker gives up on jobs, through the application's recoverer if there is one.
type parker struct {
	*run
	recoveries workQueue
	// unparked counts the jobs whose parking has failed, and lastErr is the latest reason.
	unparked  atomic.Int64
	lastErr   atomic.Pointer[error]
	explained atomic.Bool
}

// setAside parks a job that never reaches the handler.
func (p *parker) setAside(j *job, cause error) {
	j.refuse(cause)
	p.park(j)
}

// parkNow is setAside for a caller that waits for the first try, and reports whether that worked.
func (p *parker) parkNow(j *job, cause error) bool {
	j.refuse(cause)
	return p.tryToPark(j)
}

func (p *parker) park(j *job) {
	line := &p.settler.copies
	if p.Recover != nil {
		line = &p.recoveries
	}
	line.add(j, watched(func(j *job) { p.tryToPark(j) }))
}

// tryToPark gives up on a job. If that fails, the message stays unacked and the
// listener is unhealthy until another try works.
func (p *parker) tryToPark(j *job) (ok bool) {
	if j.sub.gone() {
		p.settler.leaveUnsettled(j)
		return false
	}
	// A consumer timeout can bring the message again while this takes its time.
	q, f := j.sub.source.queue, j.failed
	q.remember(&j.message, j.redeliveryRecord())
	verdict, outcome, err := p.recoverOrPark(j)
	q.memory.take(fingerprintOf(q.name, &j.raw))
	if err != nil {
		if p.lastErr.Store(&err); f.storeErr == nil {
			p.unparked.Add(1)
		}
		f.storeErr, f.storeTries = err, f.storeTries+1
		p.report(slog.LevelError, "a failed message cannot be put away, and stays unacked", f.call, err)
		if !p.backlog.pause(j, grow(100*time.Millisecond, 2, f.storeTries-1, 5*time.Second), p.park) {
			p.settler.leaveUnsettled(j)
		}
		return false
	}
	p.report(slog.LevelError, "gave up on a message", f.call, f.cause, slog.String("outcome", string(outcome)))
	p.observe(Event{Call: f.call, Outcome: outcome, Cause: f.cause})
	if j.sub.gone() {
		// Without an id, an equal message could be taken for this one.
		j.parked = verdict == transport.Ack && j.raw.MessageId != ""
		p.settler.leaveUnsettled(j)
	} else {
		p.settler.settle(j, verdict)
	}
	p.tellGaveUp(f.call, f.cause)
	return true
}

func (p *parker) recoverOrPark(j *job) (transport.Verdict, Outcome, error) {
	q, f := j.sub.source.queue, j.failed
	// A recoverer cannot be given a body past the inbound limit, which would then be lost.
	if p.Recover != nil && !f.declined && !wire.IsStandIn(j.raw.Body) {
		err := protectApart(func() error { return p.Recover(p.InTrace(p.settling, j.raw.Headers), f.call, f.cause) })
		if f.declined = IsReject(err); !f.declined {
			return transport.Ack, Recovered, err
		}
	}
	verdict, outcome, err := q.giveUp(p.settling, &j.message, f.cause)
	if outcome == Parked && !q.traits.Declared && !p.explained.Swap(true) {
		p.log.Info("parking in a queue of its own, since this queue's dead-letter exchange is unknown; to use that, set recoverer: reject",
			"queue", q.name, "parking_queue", wire.ParkingQueue(q.name))
	}
	return verdict, outcome, err
}

func (p *parker) tellGaveUp(c *Call, cause error) {
	if p.GaveUp == nil {
		return
	}
	if err := protectApart(func() error { return p.GaveUp(p.InTrace(p.settling, c.Raw().Headers), c, cause) }); err != nil {
		p.report(slog.LevelWarn, "the requester could not be told of the failure", c, err)
	}
}

// problem returns why some message cannot be parked, or nil.
func (p *parker) problem() error {
	if p.unparked.Load() == 0 {
		return nil
	}
	return *p.lastErr.Load()
}
