package consume

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/transport"
)

// await reports whether a condition comes true before the context or the subscription ends.
func (s *subscription) await(ctx context.Context, condition func() bool) bool {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for !s.gone() && ctx.Err() == nil {
		if condition() {
			return true
		}
		select {
		case <-s.changed:
		case <-poll.C:
		case <-s.life.Done():
		case <-ctx.Done():
		}
	}
	return false
}

// finished reports whether all is done that can be done soon. A short batch then starts.
func (s *subscription) finished() bool {
	from := s.source
	if from.backlog.flush(); s.busy.Load() > 0 {
		return false
	}
	// A manual handler may be about to settle from another goroutine.
	return from.settings.AcknowledgeMode != config.AcknowledgeManual || s.Window() == transport.NoWindow ||
		now()-time.Duration(from.sizer.progress.Load()) > shortPause || len(s.openCalls()) == 0
}

func (s *subscription) openCalls() (calls []*Call) {
	for _, j := range s.acker.unsettled() {
		calls = j.openCalls(calls)
	}
	return calls
}

// drain ends the deliveries without a cancel, which would let a standby start
// too early: it withholds acks, so that the broker stops at a full window. It
// reports whether the window is finished before the context ends.
func (s *subscription) drain(ctx context.Context, mustFill bool) bool {
	s.acker.withhold(true)
	since := now()
	return s.await(ctx, func() bool { return (!mustFill || s.hasAll(since)) && s.finished() })
}

// hasAll reports whether no more deliveries are on their way, given since when acks have been withheld.
func (s *subscription) hasAll(since time.Duration) bool {
	waited := now() - since - 2*s.RoundTrip()
	switch {
	case s.acker.state().full || s.Window() == transport.NoWindow:
		return true
	case (waited < shortPause && len(s.returned.waiting()) > 0) || (waited < fillTime && !s.quiet()):
		return false
	case !s.received.Load(): // it may be standing by
		return true
	}
	// A busy broker may not have read the last acks, nor a busy process the last deliveries.
	ctx, cancel := context.WithTimeout(s.life, shortPause)
	defer cancel()
	q, err := s.source.Transport.Inspect(ctx, s.source.from)
	return err != nil || q.Messages == 0 || waited > shortPause
}

func (s *subscription) quiet() bool {
	return now()-time.Duration(s.lastTraffic.Load()) > quietTime+2*s.RoundTrip()
}

// cancel ends the deliveries, and returns once those on their way have been read. A quorum queue
// would take some of those back and count that against its delivery limit, so they arrive first.
func (s *subscription) cancel(ctx context.Context) {
	if s.source.queue.traits.Quorum && !s.overflowed.Load() {
		defer s.acker.withhold(s.acker.state().withheld)
		s.acker.withhold(true)
		since := now()
		s.await(ctx, func() bool { return s.hasAll(since) })
	}
	s.cancelled.Store(true)
	s.Cancel(ctx)
	select {
	case <-s.ended:
	case <-ctx.Done():
	}
}

// handBack returns the dropped deliveries of a cancelled subscription at once.
func (s *subscription) handBack() {
	if !s.hasDropped.Swap(false) {
		return
	}
	s.source.crashes.inSeries.Store(true)
	for _, j := range s.acker.unsettled() {
		if j.dropped.Load() {
			s.settle(j, transport.HandBack)
		}
	}
	s.acker.flush(true)
}

// close lets running work end, settles, and closes the channel, which returns
// the rest in order. It reports whether a call was to blame for a consumer timeout.
func (s *subscription) close() (blamed bool) {
	from := s.source
	if !s.gone() {
		s.wantOnly(0)
		s.await(from.settling, s.finished)
		s.attempts.put()
	}
	lost := s.gone()
	state := s.acker.close()
	s.end(amqp.ErrClosed)
	from.sizer.held.Add(-int64(state.unsettled))
	from.sizer.heldBytes.Add(-state.bytes)
	if state.unsettled > 0 && !s.returned.gathering() {
		from.crashes.inSeries.Store(true)
	}

	s.busy.Add(1)
	defer s.done()
	blamed = s.revokeCalls()
	// After another loss a call goes on, unless a replica could now start the next with its key.
	if s.timedOut() {
		s.interrupt(errTimedOut)
	} else if lost && from.ordered() {
		s.interrupt(ErrStale)
	}
	from.dropUnwanted()
	s.Close(from.closing)
	<-s.ended
	return blamed
}

// revokeCalls ends the calls that hold their message, and after a consumer
// timeout counts as failed those that took most of their message's time.
func (s *subscription) revokeCalls() (blamed bool) {
	for _, c := range s.openCalls() {
		j := c.job
		toBlame := s.timedOut() && 2*(now()-c.began) >= now()-j.received
		switch {
		case c.move(revoked, held):
			if toBlame {
				j.uncounted = errTimedOut
			}
			s.source.settler.drop(j)
		case toBlame && c.move(revoked, running, replying):
			s.source.queue.remember(&j.message, record{history: j.history, uncounted: errTimedOut})
		default:
			continue
		}
		blamed = blamed || toBlame
	}
	return blamed
}
