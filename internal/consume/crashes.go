package consume

import (
	"context"
	"fmt"
	"slices"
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
	noteTimeout  = 5 * time.Second
	// longestAlone bounds how long one call keeps all others from starting.
	longestAlone = 30 * time.Second
)

// crashFinder finds the message that ends the process, on any type of queue and
// without moving a message.
//
// After a crash the broker redelivers the window, oldest first, and the culprit is
// among the first that the workers take. So until as many have been settled, each
// call has a note in the broker until it returns. A message that has a note from
// before is called alone, so that only the culprit collects more.
type crashFinder struct {
	queue    *queue
	capacity int
	allow    *rate.Limiter
	// inSeries is true if the next redelivery is not the first, or is this process's own doing.
	inSeries atomic.Bool
	// suspects counts the redeliveries that must be settled before the notes end.
	suspects atomic.Int32
}

func newCrashFinder(q *queue, capacity int) *crashFinder {
	return &crashFinder{queue: q, capacity: capacity, allow: rate.NewLimiter(rate.Every(examineEvery), 1)}
}

// arrived is told of each delivery in order, and marks the suspects.
func (f *crashFinder) arrived(j *job) {
	if !j.raw.Redelivered && f.inSeries.Load() {
		f.inSeries.Store(false)
	}
	if j.unexplained && !f.inSeries.Swap(true) && !f.queue.traits.Temporary && f.allow.Allow() {
		f.suspects.Store(int32(f.capacity))
	}
	j.suspect = j.unexplained && f.suspects.Load() > 0
}

// note returns how many notes a job has, and adds one if that is below limit.
func (f *crashFinder) note(ctx context.Context, j *job, limit int) int {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	notes, err := f.queue.transport.AddCrashNote(ctx, f.queue.name, uint64(fingerprintOf(f.queue.name, &j.raw)), limit)
	if err != nil { // a quorum queue's own count remains
		f.suspects.Store(0)
	}
	return notes
}

// clear removes the notes of a job. Those that stay expire.
func (f *crashFinder) clear(ctx context.Context, j *job) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	_ = f.queue.transport.ClearCrashNotes(ctx, f.queue.name, uint64(fingerprintOf(f.queue.name, &j.raw)))
}

func (j *job) suspected() bool { return j.suspect && j.sub.source.crashes.suspects.Load() > 0 }

// investigate handles the worker's jobs under a note for one of them, or one at a time if it had one.
func (w *worker) investigate(suspect *job) {
	if crashes := suspect.sub.source.crashes; crashes.note(w.settling, suspect, 1) == 0 {
		w.attempt(now(), false)
		crashes.clear(w.settling, suspect)
		return
	}
	for _, j := range slices.Clone(w.jobs) {
		w.jobs = append(w.jobs[:0], j)
		w.attemptAlone(j)
	}
}

func (w *worker) attemptAlone(j *job) {
	defer w.isolation.enter(w.starting)()
	crashes := j.sub.source.crashes
	if !j.wanted() {
		w.settler.drop(j)
		return
	}
	if notes := crashes.note(w.settling, j, maxCrashes); notes >= maxCrashes {
		w.settler.parkNow(j, fmt.Errorf("the process ended at least %d times while it was handling this message", notes))
	} else {
		w.attempt(now(), true)
	}
	crashes.clear(w.settling, j)
}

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
