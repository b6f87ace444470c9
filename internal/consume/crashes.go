package consume

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A message is parked once this many noted calls with it have not returned.
	maxCrashes = 3
	// Most unexplained redeliveries are another replica's requeues, so few are looked into.
	examineEvery = 5 * time.Second
	noteTimeout  = 2 * time.Second
	// longestAlone bounds how long one call keeps all others from starting.
	longestAlone = 30 * time.Second
)

// crashFinder finds the message that ends the process, on any type of queue and without
// moving a message.
//
// After a crash the broker redelivers the window, oldest first. The first of such
// a series gets a note in the broker for the length of its call. If a note is
// found from before, the culprit is among those that were running together: they
// are then noted and called one at a time, so that only the culprit collects notes.
type crashFinder struct {
	queue    *queue
	capacity int
	allow    *rate.Limiter
	// inSeries is true if the next redelivery is not the first, or is this process's own doing.
	inSeries atomic.Bool
	// suspects counts the redeliveries that are still to be called alone. Admission owns it.
	suspects atomic.Int32
}

func newCrashFinder(q *queue, capacity int) *crashFinder {
	return &crashFinder{queue: q, capacity: capacity, allow: rate.NewLimiter(rate.Every(examineEvery), 1)}
}

// arrived is told of each delivery in order, and reports whether to examine it.
func (f *crashFinder) arrived(j *job) bool {
	if !j.raw.Redelivered && f.inSeries.Load() {
		f.inSeries.Store(false)
	}
	return j.unexplained && !f.inSeries.Swap(true) && !f.queue.traits.Temporary && f.allow.Allow()
}

// examine looks for the notes of the first of a series, and leaves one if there are none.
func (f *crashFinder) examine(ctx context.Context, j *job) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	notes, err := f.queue.transport.AddCrashNote(ctx, f.queue.name, f.id(j), 1)
	if j.noted.Store(err == nil); notes > 0 { // without notes, a quorum queue's own count remains
		f.suspects.Store(int32(f.capacity))
	}
}

// isolates reports whether the next delivery is to be called alone.
func (f *crashFinder) isolates(j *job) bool {
	if f.suspects.Load() == 0 {
		return false
	}
	if !j.unexplained {
		f.suspects.Store(0)
		return false
	}
	f.suspects.Add(-1)
	return true
}

// note is for just before a call that is alone. It returns an error for a culprit.
func (f *crashFinder) note(ctx context.Context, j *job) error {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	j.noted.Store(true)
	if notes, err := f.queue.transport.AddCrashNote(ctx, f.queue.name, f.id(j), maxCrashes); err == nil && notes >= maxCrashes {
		return Reject(fmt.Errorf("the process ended %d times while it was handling this message", notes))
	}
	return nil
}

// clear removes the notes of a job. Those that stay expire.
func (f *crashFinder) clear(ctx context.Context, j *job) {
	if !j.noted.Load() || !j.noted.Swap(false) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	_ = f.queue.transport.ClearCrashNotes(ctx, f.queue.name, f.id(j))
}

func (f *crashFinder) id(j *job) uint64 { return uint64(fingerprintOf(f.queue.name, &j.raw)) }

// isolation keeps the calls of all listeners from starting while one runs alone.
type isolation struct {
	gate gate
	turn chan struct{}

	mu      sync.Mutex
	waiting int
}

// enter waits for the turn to run alone, or for the context, and returns what ends it.
func (i *isolation) enter(ctx context.Context) (leave func()) {
	i.count(+1)
	select {
	case i.turn <- struct{}{}:
	case <-ctx.Done():
		return func() { i.count(-1) }
	}
	end := sync.OnceFunc(func() {
		<-i.turn
		i.count(-1)
	})
	limit := time.AfterFunc(longestAlone, end)
	return func() {
		limit.Stop()
		end()
	}
}

func (i *isolation) count(change int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.waiting += change; i.waiting > 0 {
		i.gate.shut()
	} else {
		i.gate.open()
	}
}

// gate holds workers back while it is shut. The zero gate is open.
type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut()        { g.opened.CompareAndSwap(nil, new(make(chan struct{}))) }
func (g *gate) isShut() bool { return g.opened.Load() != nil }

func (g *gate) open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

// wait reports whether the gate is open before the context ends.
func (g *gate) wait(ctx context.Context) bool {
	if opened := g.opened.Load(); opened != nil {
		select {
		case <-*opened:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
