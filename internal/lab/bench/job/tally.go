package job

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// Tally checks that each of the numbers below a count arrives exactly once.
type Tally struct {
	seen          []atomic.Uint32 // a bit for each number
	want          int64
	count, strays atomic.Int64
	firstAt       atomic.Int64
	complete      chan struct{}
}

// NewTally returns a tally of count numbers.
func NewTally(count int) *Tally {
	return &Tally{seen: make([]atomic.Uint32, count/32+1), want: int64(count), complete: make(chan struct{})}
}

// Add notes an arrival.
func (t *Tally) Add(number int) {
	bit := uint32(1) << (number & 31)
	if number < 0 || int64(number) >= t.want || t.seen[number/32].Or(bit)&bit != 0 {
		t.strays.Add(1)
		return
	}
	count := t.count.Add(1)
	if count == 1 {
		t.firstAt.Store(time.Now().UnixNano())
	}
	if count == t.want {
		close(t.complete)
	}
}

// Wait returns once every number has arrived.
func (t *Tally) Wait(ctx context.Context) error {
	select {
	case <-t.complete:
	case <-ctx.Done():
		return fmt.Errorf("%d of %d messages arrived: %w", t.Count(), t.want, context.Cause(ctx))
	}
	if strays := t.strays.Load(); strays > 0 {
		return fmt.Errorf("%d messages were repeated or never sent", strays)
	}
	return nil
}

// Count returns how many distinct numbers have arrived.
func (t *Tally) Count() int { return int(t.count.Load()) }

// FirstAt returns the time of the first arrival, in Unix nanoseconds.
func (t *Tally) FirstAt() int64 { return t.firstAt.Load() }
