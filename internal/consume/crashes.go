package consume

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/transport"
)

const (
	// A message is parked once this many noted calls with it have not returned.
	maxCrashes = 3
	crashNote  = "crash"
	// Most unexplained redeliveries are another replica's requeues, so few are looked into.
	examineEvery = 5 * time.Second
	noteTimeout  = 5 * time.Second
	// noteAllowance is the time spent on notes for which a search goes on past the first
	// messages, since failing ones may have kept the culprit from being among those.
	noteAllowance = 250 * time.Millisecond
)

// crashFinder finds the message that ends the process, on any type of queue and
// without moving a message.
//
// After a crash the broker redelivers the window, oldest first, and the culprit is
// among the first that the workers take. So a note is put in the broker before each of those
// calls, and removed when it returns: a note that stays marks a call that a crash cut short.
// The search ends once as many messages are settled as the workers handle at once, and
// noteAllowance is spent. A message that has a note from before is called alone, so that
// only the culprit collects more.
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

func (f *crashFinder) searching() bool { return f.suspects.Load() > 0 || f.allowance.Load() > 0 }

func (f *crashFinder) searchedLately() bool { return f.allow.Tokens() < 1 }

// arrived is told of each delivery in order, and marks the suspects.
func (f *crashFinder) arrived(j *job) {
	if !j.raw.Redelivered && f.inSeries.Load() {
		f.inSeries.Store(false)
	}
	if j.unexplained && !f.inSeries.Swap(true) && !f.queue.traits.Temporary && f.allow.Allow() {
		f.suspects.Store(int64(f.capacity))
		f.allowance.Store(int64(noteAllowance))
	}
	j.suspect = j.unexplained && f.searching()
}

// note returns the most notes that name any one of the jobs. If that is below limit, it adds own, which names them all.
func (f *crashFinder) note(ctx context.Context, jobs []*job, limit int) (most int, own transport.Note) {
	own.Kind = crashNote
	for _, j := range jobs {
		own.Numbers = append(own.Numbers, fingerprintOf(j.sub.source.queue.name, &j.raw))
	}
	noted := f.ask(ctx, func(ctx context.Context) error {
		notes, err := f.queue.transport.Notes(ctx, f.queue.name, crashNote, nil)
		counts := map[fingerprint]int{}
		for _, note := range notes {
			for _, id := range note.Numbers {
				counts[id]++
			}
		}
		for _, id := range own.Numbers {
			most = max(most, counts[id])
		}
		if err != nil || most >= limit {
			return err
		}
		return f.queue.transport.PutNote(ctx, f.queue.name, own)
	})
	for _, j := range jobs {
		j.noted = noted
	}
	return most, own
}

// remove takes away one note like own, or all of them. Notes that stay expire.
func (f *crashFinder) remove(ctx context.Context, own transport.Note, all bool) {
	f.ask(ctx, func(ctx context.Context) error {
		first := true
		_, err := f.queue.transport.Notes(ctx, f.queue.name, crashNote, func(note transport.Note) (remove bool) {
			if remove = (first || all) && slices.Equal(note.Numbers, own.Numbers); remove {
				first = false
			}
			return remove
		})
		return err
	})
}

// ask makes a request about notes, and takes its time from the allowance. A failure ends the
// search, which leaves only a quorum queue's delivery count to stop a series of crashes.
func (f *crashFinder) ask(ctx context.Context, request func(context.Context) error) (ok bool) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	began := now()
	if ok = request(ctx) == nil; !ok {
		f.suspects.Store(0)
		f.allowance.Store(0)
	}
	f.allowance.Add(int64(began - now()))
	return ok
}

// suspected also goes by a quorum queue's count, since that queue does not redeliver the oldest first.
func (j *job) suspected() bool {
	f := j.sub.source.crashes
	return j.noted || (j.suspect && f.searching()) || (j.unexplained && f.queue.deliveryCount(&j.raw) >= maxCrashes && f.searchedLately())
}

// attemptSuspects handles the worker's jobs under one note, or one at a time if any had a note.
func (w *worker) attemptSuspects(crashes *crashFinder) {
	awaitSettling := crashes.allowance.Load() > 0 // a distant broker's first note can use it all
	if notes, own := crashes.note(w.settling, w.jobs, 1); notes == 0 {
		w.attemptWithNote(crashes, own, false, awaitSettling)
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
	crashes := j.sub.source.crashes
	notes, own := crashes.note(w.settling, w.jobs, maxCrashes)
	if notes < maxCrashes {
		w.attemptWithNote(crashes, own, true, true)
		return
	}
	cause := fmt.Errorf("the process ended at least %d times while it was handling this message", notes)
	if w.parker.parkNow(j, cause) && j.batch == nil { // a part comes again if its batch does
		crashes.remove(w.settling, own, true)
	}
}

// attemptWithNote makes the attempt that a note is for. The note goes when the call returns or is cancelled,
// since a stop may then end the process. Earlier notes go only with a success, since the retry may be what crashes.
func (w *worker) attemptWithNote(crashes *crashFinder, own transport.Note, alone, awaitSettling bool) {
	first := w.jobs[0]
	removed := make(chan struct{})
	unwatch := context.AfterFunc(first.sub.handling, func() {
		defer close(removed)
		crashes.remove(w.settling, own, false)
	})
	var succeeded bool
	defer func() { // the handler may end the goroutine
		if unwatch() {
			crashes.remove(w.settling, own, succeeded)
		} else {
			<-removed
		}
	}()
	succeeded = w.attempt(now(), alone)
	if w.settings.AcknowledgeMode == config.AcknowledgeManual && awaitSettling {
		crashes.ask(w.accepting, func(ctx context.Context) error { // its work may go on in another goroutine
			ctx, cancel := context.WithTimeout(ctx, shortPause)
			defer cancel()
			eventually(ctx, func() bool { return first.open.Load() == nil })
			return nil
		})
	}
}
