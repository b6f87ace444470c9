package consume

import (
	"context"
	"fmt"
	"slices"
	"strconv"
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
	// noteAllowance is for finding a culprit that failing messages have kept from being among the first.
	noteAllowance = 250 * time.Millisecond
)

// crashFinder finds the message that ends the process, on any type of queue and
// without moving a message.
//
// After a crash the broker redelivers the window, oldest first, and the culprit is
// among the first that the workers take. So each call has a note in the broker until
// it returns: until as many have been settled, and the notes have taken their time. A
// message that has a note from before is called alone, so that only the culprit collects more.
type crashFinder struct {
	queue    *queue
	capacity int
	allow    *rate.Limiter
	// inSeries is true if the next redelivery is not the first, or is this process's own doing.
	inSeries atomic.Bool
	// The notes end once both are used up: the redeliveries to settle, and the time to spend.
	suspects, allowance atomic.Int64
}

func newCrashFinder(q *queue, capacity int) *crashFinder {
	return &crashFinder{queue: q, capacity: capacity, allow: rate.NewLimiter(rate.Every(examineEvery), 1)}
}

func (f *crashFinder) looking() bool { return f.suspects.Load() > 0 || f.allowance.Load() > 0 }

// arrived is told of each delivery in order, and marks the suspects.
func (f *crashFinder) arrived(j *job) {
	if !j.raw.Redelivered && f.inSeries.Load() {
		f.inSeries.Store(false)
	}
	if j.unexplained && !f.inSeries.Swap(true) && !f.queue.traits.Temporary && f.allow.Allow() {
		f.suspects.Store(int64(f.capacity))
		f.allowance.Store(int64(noteAllowance))
	}
	j.suspect = j.unexplained && f.looking()
}

// note returns the most notes that any of the jobs has, and adds one for all if that is below limit.
// remove takes away those that are for just these jobs. Notes that stay expire.
func (f *crashFinder) note(ctx context.Context, jobs []*job, limit int) (notes int, remove func()) {
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = strconv.FormatUint(uint64(fingerprintOf(j.sub.source.queue.name, &j.raw)), 16)
	}
	f.ask(ctx, func(ctx context.Context) (err error) {
		notes, err = f.queue.transport.AddCrashNote(ctx, f.queue.name, names, limit)
		return err
	})
	return notes, func() {
		f.ask(ctx, func(ctx context.Context) error { return f.queue.transport.ClearCrashNotes(ctx, f.queue.name, names) })
	}
}

// ask charges the broker's time to the allowance. After a failure only a quorum queue's own count remains.
func (f *crashFinder) ask(ctx context.Context, request func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	began := now()
	if err := request(ctx); err != nil {
		f.suspects.Store(0)
		f.allowance.Store(0)
	}
	f.allowance.Add(int64(began - now()))
}

func (j *job) suspected() bool { return j.suspect && j.sub.source.crashes.looking() }

// investigate handles the worker's jobs under one note, or one at a time if any had a note.
func (w *worker) investigate(crashes *crashFinder) {
	if notes, remove := crashes.note(w.settling, w.jobs, 1); notes == 0 {
		w.attempt(now(), false)
		remove()
		return
	}
	for _, j := range slices.Clone(w.jobs) {
		w.jobs = append(w.jobs[:0], j)
		w.attemptAlone(j)
	}
}

func (w *worker) attemptAlone(j *job) {
	defer w.isolation.enter(w.starting)()
	if !j.wanted() {
		w.settler.drop(j)
		return
	}
	notes, remove := j.sub.source.crashes.note(w.settling, w.jobs, maxCrashes)
	if notes >= maxCrashes {
		w.parker.parkNow(j, fmt.Errorf("the process ended at least %d times while it was handling this message", notes))
	} else {
		w.attempt(now(), true)
	}
	remove()
}
