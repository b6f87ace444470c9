package consume

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// Expired reports whether the message is a request whose caller has stopped waiting.
func (c *Call) Expired() bool { return c.job != nil && c.job.overdue() > 0 }

// overdue returns for how long a request's caller has not been waiting, or 0.
func (j *job) overdue() time.Duration {
	if deadline, ok := wire.Deadline(&j.raw); ok {
		return max(time.Since(deadline), 0)
	}
	return 0
}

// dropExpired acks a request whose caller has stopped waiting, and reports whether it did.
func (s *settler) dropExpired(j *job) bool {
	overdue := j.overdue()
	if overdue == 0 {
		return false
	}
	c, cause := j.newCall(), fmt.Errorf("its caller stopped waiting %s ago, by this host's clock", overdue.Round(time.Millisecond))
	s.report(slog.LevelWarn, "dropped an expired request", c, cause)
	s.observe(Event{Call: c, Outcome: Acked, Cause: cause})
	s.settle(j, transport.Ack)
	return true
}
