package consume

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/task"
)

// shortPause is the longest pause that a stop or a resize waits out.
const shortPause = time.Second

// backlog holds the jobs that wait for a worker or for a pause to end, and
// decides which may start: any, or with order one for each key. The window
// bounds it. A job that is ready keeps its subscription busy until a worker is
// done with it.
type backlog struct {
	*listener
	pacer *pacer
	// addWorker is called, under the lock, for a job that finds no worker free.
	addWorker func()
	starved   atomic.Bool // ready is empty

	mu       sync.Mutex
	work     sync.Cond
	ready    task.Queue[*job]
	keys     map[string]*keyLine
	paused   map[*job]*pause
	idle     int // workers that wait and have not been woken
	spare    int // workers that may still be added
	timer    *time.Timer
	flushing bool // short batches need not wait
	arriving int  // bursts of deliveries that are partly pushed
	closed   bool
}

// keyLine is the state of one key.
type keyLine struct {
	holder *job
	behind task.Queue[*job]
}

type pause struct {
	timer *time.Timer
	short bool
}

func newBacklog(l *listener, p *pacer) *backlog {
	b := &backlog{
		listener: l, pacer: p, keys: map[string]*keyLine{}, paused: map[*job]*pause{},
		spare: l.workers() - l.settings.Concurrency,
	}
	b.work.L = &b.mu
	b.starved.Store(true)
	return b
}

// push adds a new job, unless it is no longer wanted.
func (b *backlog) push(j *job) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !j.wanted() {
		return false
	}
	b.startBatchClock(j)
	if j.users = 1; b.Key != nil || j.key != "" {
		if line := b.keys[j.key]; line != nil {
			line.behind.Push(j)
			return true
		}
		b.keys[j.key] = &keyLine{holder: j}
	}
	b.offer(j)
	return true
}

// retry makes a job that has had its turn ready again, unless it is no longer wanted.
func (b *backlog) retry(j *job) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !j.wanted() {
		return false
	}
	b.startBatchClock(j)
	b.offer(j)
	return true
}

// startBatchClock starts a job's batch-timeout, which also runs while it waits behind its key.
func (b *backlog) startBatchClock(j *job) {
	if b.batchSize() > 1 {
		j.queued = time.Now()
	}
}

func (b *backlog) offer(j *job) {
	j.sub.busy.Add(1)
	if j.isRetry() && b.pacer.slowed() {
		b.ready.PushFront(j) // it need not wait its turn
	} else {
		b.ready.Push(j)
	}
	if b.ready.Len() == 1 {
		b.starved.Store(false)
	}
	if b.batchSize() == 1 {
		b.wake()
		return
	}
	if b.due() {
		b.wake()
	} else if b.ready.Len() == 1 {
		b.setBatchTimer()
	}
}

// wake gets one more worker to look at the backlog, if there is one to get.
func (b *backlog) wake() {
	if b.idle > 0 {
		b.idle--
		b.work.Signal()
	} else if b.spare > 0 {
		b.spare--
		b.addWorker()
	}
}

func (b *backlog) batchWait() time.Duration {
	return b.Until(b.ready.At(0).queued.Add(b.settings.BatchTimeout))
}

// due reports whether a worker may take a batch.
func (b *backlog) due() bool {
	n := b.ready.Len()
	return n >= b.batchSize() || (n > 0 && (b.flushing || (b.arriving == 0 && b.batchWait() <= 0)))
}

// setBatchTimer wakes a worker when the oldest job has waited long enough for a full batch.
func (b *backlog) setBatchTimer() {
	if b.arriving > 0 {
		return
	}
	if b.timer != nil {
		b.timer.Reset(b.batchWait())
		return
	}
	b.timer = time.AfterFunc(b.batchWait(), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.wakeIfDue()
	})
}

func (b *backlog) wakeIfDue() {
	if b.due() {
		b.wake()
	} else if b.ready.Len() > 0 {
		b.setBatchTimer()
	}
}

// pushBurst keeps a short batch from starting while fn pushes jobs that arrived together.
func (b *backlog) pushBurst(fn func()) {
	count := func(change int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.arriving += change
		b.wakeIfDue()
	}
	if b.batchSize() > 1 {
		count(+1)
		defer count(-1)
	}
	fn()
}

// flush ends the wait for a full batch, for the jobs that are ready now.
func (b *backlog) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ready.Len() > 0 && !b.due() {
		b.flushing = true
		b.wake()
	}
}

// take waits for jobs and appends them to batch. It appends none when the
// backlog closes, or when there is nothing for a worker that was added.
func (b *backlog) take(batch []*job, added bool) []*job {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.due() {
		if added {
			b.spare++
		}
		if added || b.closed {
			return batch
		}
		b.idle++
		b.work.Wait()
	}
	for len(batch) < b.batchSize() && b.ready.Len() > 0 {
		j := b.ready.Pop()
		if j.users++; j.batch != nil && j.wanted() {
			j.batch.started.Store(true)
			j.sub.lastBatch = max(j.sub.lastBatch, j.place)
		}
		batch = append(batch, j)
	}
	if b.ready.Len() == 0 {
		b.starved.Store(true)
		b.flushing = false
	} else if b.batchSize() > 1 {
		b.setBatchTimer()
	}
	return batch
}

// release is called when a worker is done with a job, and again when the job is
// settled or dropped. After both, the next job with its key is ready.
func (b *backlog) release(j *job) {
	if !b.ordered() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	line := b.keys[j.key]
	if j.users--; j.users > 0 || line == nil || line.holder != j {
		return
	}
	if line.behind.Len() == 0 {
		delete(b.keys, j.key)
		return
	}
	line.holder = line.behind.Pop()
	b.offer(line.holder)
}

// pause keeps a job for wait, and then passes it to resume. It reports false
// if the job is no longer wanted.
func (b *backlog) pause(j *job, wait time.Duration, resume func(*job)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !j.wanted() {
		return false
	}
	p := &pause{short: wait < shortPause}
	if p.short {
		j.sub.busy.Add(1)
	} else {
		task.Signal(j.sub.source.review) // the window may need room for others
	}
	b.paused[j] = p
	p.timer = time.AfterFunc(wait, func() {
		b.mu.Lock()
		mine := b.paused[j] == p
		if mine {
			b.unpause(j)
		}
		b.mu.Unlock()
		if mine {
			defer j.sub.done()
			resume(j)
		}
	})
	return true
}

// unpause takes out a paused job, and leaves its subscription busy with it.
func (b *backlog) unpause(j *job) {
	p := b.paused[j]
	delete(b.paused, j)
	if p.timer.Stop(); !p.short {
		j.sub.busy.Add(1)
	}
}

// blocked counts the jobs of a subscription that are in a pause, or behind one.
func (b *backlog) blocked(sub *subscription) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for j := range b.paused {
		if j.sub != sub {
			continue
		}
		n++
		if line := b.keys[j.key]; line != nil && line.holder == j {
			n += line.behind.Len()
		}
	}
	return n
}

// wantOnlyStarted keeps all of a subscription's deliveries from starting, but for
// the rest of the producer batches that have.
func (b *backlog) wantOnlyStarted(sub *subscription) {
	b.mu.Lock()
	sub.lowerWanted(sub.lastBatch)
	b.mu.Unlock()
	sub.source.dropUnwanted()
}

// removeUnwanted takes out the jobs that may no longer start. Each leaves its
// subscription busy, for the caller to undo.
func (b *backlog) removeUnwanted() (removed []*job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	unwanted := func(j *job) bool { return !j.wanted() }
	for _, line := range b.keys {
		removed = line.behind.Extract(removed, unwanted)
	}
	for _, j := range removed {
		j.sub.busy.Add(1)
	}
	for j := range b.paused {
		if unwanted(j) {
			b.unpause(j)
			removed = append(removed, j)
		}
	}
	removed = b.ready.Extract(removed, unwanted)
	b.starved.Store(b.ready.Len() == 0)
	return removed
}

// close lets the workers go.
func (b *backlog) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed = true; b.timer != nil {
		b.timer.Stop()
	}
	b.work.Broadcast()
}
