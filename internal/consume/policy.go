package consume

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/springhare/springhare/config"
)

// Outcome is what became of a message after one attempt. Package listener documents the values.
type Outcome string

// The outcomes.
const (
	Acked     Outcome = "acked"
	Retried   Outcome = "retried"
	Delayed   Outcome = "delayed"
	Requeued  Outcome = "requeued"
	Parked    Outcome = "parked"
	Rejected  Outcome = "rejected"
	Recovered Outcome = "recovered"
)

// jitter is the largest share that is added to a computed pause, so that
// messages that failed together do not all come back together.
const jitter = 0.2

// history is how a message has fared. Only failed calls count.
type history struct {
	attempts int
	// requeues are those of the attempts that used none of the configured retries.
	requeues int
	// due, unless zero, is the earliest time for the next attempt.
	due time.Time
}

// step is what follows a failure: Parked, Retried, Delayed or Requeued.
type step struct {
	outcome Outcome
	wait    time.Duration
}

// fail is the failure policy. It counts a failed call, and says what follows.
func (h *history) fail(s *config.Listener, err error) step {
	asked, retries := instructionOf(err), h.attempts-h.requeues
	retrying := s.Retry.Enabled || len(s.Retry.Delays) > 0
	h.attempts++

	var next step
	switch {
	case asked.action == reject:
		return step{outcome: Parked}
	case asked.action == requeue || !retrying:
		if asked.action == requeue {
			h.requeues++
		}
		if h.exhausted(s) || (asked.action == followSettings && !s.DefaultRequeueRejected) {
			return step{outcome: Parked}
		}
		next = step{Requeued, grow(s.RequeueDelay, 2, h.attempts-1, s.MaxRequeueDelay)}
	case s.Retry.Enabled && retries+1 < s.Retry.MaxAttempts:
		next = step{Retried, grow(s.Retry.InitialInterval, s.Retry.Multiplier, retries, s.Retry.MaxInterval)}
	case retries < len(s.Retry.Delays):
		next = step{Delayed, s.Retry.Delays[retries]}
	default:
		return step{outcome: Parked}
	}
	if asked.action == retryAfter {
		if next.wait = asked.wait; next.outcome == Requeued {
			next.outcome = Delayed
		}
	}
	return next
}

func (h *history) exhausted(s *config.Listener) bool {
	return s.MaxDeliveries != config.Unlimited && h.attempts >= s.MaxDeliveries
}

// grow returns first × factor^times, up to limit, plus jitter.
func grow(first time.Duration, factor float64, times int, limit time.Duration) time.Duration {
	if first <= 0 {
		return 0
	}
	pause := min(float64(first)*math.Pow(factor, float64(times)), float64(max(limit, first)))
	return time.Duration(min(pause*(1+jitter*rand.Float64()), math.MaxInt64/2))
}
