package template

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/task"
)

const (
	// claimTime is how long a failure has to be asked for before it is logged.
	claimTime    = time.Second
	maxUnclaimed = 4096
)

// unclaimed logs the failures that nobody waits for. Confirms wait for add, so
// that never logs, and nothing logs under the lock.
type unclaimed struct {
	log       *logs.Throttle
	reporting task.Group

	mu       sync.Mutex
	failures task.Queue[*Pending]
	overflow int // failures for which there was no room
	timer    *time.Timer
	closed   bool
}

func (u *unclaimed) add(p *Pending) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.failures.Len() < maxUnclaimed {
		u.failures.Push(p)
	} else if p.waiters.Load() == 0 {
		u.overflow++
	}
	if u.timer == nil && !u.closed {
		u.schedule()
	}
}

// schedule reports the present failures after claimTime.
func (u *unclaimed) schedule() {
	due := u.failures.Len()
	u.timer = time.AfterFunc(claimTime, func() {
		if !u.reporting.Add() {
			return
		}
		defer u.reporting.Done()
		u.report(due)
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.timer = nil; u.failures.Len() > 0 && !u.closed {
			u.schedule()
		}
	})
}

// report logs those of the oldest n failures that have not been asked for.
func (u *unclaimed) report(n int) {
	u.mu.Lock()
	oldest, overflow := make([]*Pending, min(n, u.failures.Len())), u.overflow
	for i := range oldest {
		oldest[i] = u.failures.Pop()
	}
	u.overflow = 0
	u.mu.Unlock()

	for _, p := range oldest {
		if p.waiters.Load() == 0 {
			u.log.LogContext(p.ctx, slog.LevelError, "a send failed and nobody waited for it", p.err)
		}
	}
	if overflow > 0 {
		u.log.Log(slog.LevelError, "sends fail faster than they are logged", fmt.Errorf("%d more have failed", overflow))
	}
}

// reportIfClosed logs a failure that came after the last scheduled report.
func (u *unclaimed) reportIfClosed() {
	u.mu.Lock()
	closed := u.closed
	u.mu.Unlock()
	if closed {
		u.report(maxUnclaimed)
	}
}

// close reports what is left.
func (u *unclaimed) close() {
	u.mu.Lock()
	u.closed = true
	if u.timer != nil {
		u.timer.Stop()
	}
	u.mu.Unlock()
	u.reporting.Join()
	u.report(maxUnclaimed)
}
