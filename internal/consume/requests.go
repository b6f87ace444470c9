package consume

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// Expired reports whether the message is a request whose caller has stopped waiting.
func (c *Call) Expired() bool {
	if c.job == nil {
		return false
	}
	deadline, ok := wire.Deadline(&c.job.raw)
	return ok && time.Until(deadline) < 0
}

// dropExpired acks a request whose caller has stopped waiting, and reports whether it did.
// A listener that has slowed down also drops one that has little time left. Behind a queue
// of requests it would get no others, so no call could succeed and speed it up.
func (s *settler) dropExpired(j *job) bool {
	deadline, ok := wire.Deadline(&j.raw)
	if !ok {
		return false
	}
	var cause error
	switch left := time.Until(deadline); {
	case left < 0:
		cause = fmt.Errorf("its caller stopped waiting %s ago, by this host's clock", -left.Round(time.Millisecond))
	case s.pacer.slowed() && left < min(wire.Lifetime(&j.raw)/2, longestProbe):
		cause = fmt.Errorf("the listener has slowed down, and its caller stops waiting in %s", left.Round(time.Millisecond))
	default:
		return false
	}
	c := j.newCall()
	s.report(slog.LevelWarn, "dropped an expired request", c, cause)
	s.observe(Event{Call: c, Outcome: Acked, Cause: cause})
	s.settle(j, transport.Ack)
	return true
}
