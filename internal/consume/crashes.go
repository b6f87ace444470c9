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
	mostExamined = 32
	noteTimeout  = 2 * time.Second
	// longestAlone bounds how long one call keeps all others from starting.
	longestAlone = 30 * time.Second
)

// crashFinder finds the message that ends the process, on any type of queue and without
// moving a message.
//
// After a crash the broker redelivers the window, oldest first, and the culprit is
// among as many as the workers take at once. Each of those gets a note in the
// broker until its call returns. If a note is found from before, they are noted and
// called one at a time, so that only the culprit collects more.
type crashFinder struct {
	queue    *queue
	capacity int
	allow    *rate.Limiter
	// inSeries is true if the next redelivery is not the first, or is this process's own doing.
	inSeries atomic.Bool
	// These count the redeliveries that are still to be examined, and to be called alone.
	unexamined, suspects atomic.Int32
	failedAt             time.Time // of the latest examination that failed
}

func newCrashFinder(q *queue, capacity int) *crashFinder {
	return &crashFinder{queue: q, capacity: capacity, allow: rate.NewLimiter(rate.Every(examineEvery), 1)}
}

// arrived is told of each delivery in order, and reports whether to examine it.
func (f *crashFinder) arrived(j *job) bool {
	if !j.raw.Redelivered && f.inSeries.Load() {
		f.inSeries.Store(false)
		f.unexamined.Store(0)
	}
	if !j.unexplained {
		return false
	}
	if !f.inSeries.Swap(true) && !f.queue.traits.Temporary && f.allow.Allow() {
		f.unexamined.Store(int32(min(f.capacity, mostExamined)))
	}
	return f.unexamined.Load() > 0 && f.unexamined.Add(-1) >= 0
}

// examine looks for the notes of a redelivery, and leaves one if there are none.
func (f *crashFinder) examine(ctx context.Context, j *job) {
	if f.suspects.Load() > 0 || time.Since(f.failedAt) < examineEvery {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	notes, err := f.queue.transport.AddCrashNote(ctx, f.queue.name, f.id(j), 1)
	if j.noted.Store(err == nil); err != nil { // a quorum queue's own count remains
		f.failedAt = time.Now()
	}
	if notes > 0 {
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

// wait returns once the gate is open or the context ends.
func (g *gate) wait(ctx context.Context) {
	if opened := g.opened.Load(); opened != nil {
		select {
		case <-*opened:
		case <-ctx.Done():
		}
	}
}
