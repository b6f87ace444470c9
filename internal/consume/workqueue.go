package consume

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/task"
)

// workQueue runs a step for each job in the order given, on at most limit
// goroutines, and on none while it is empty. The window bounds it. A job in it
// keeps its subscription busy.
type workQueue struct {
	limit int
	group *task.Group
	// pending counts the steps that wait or run.
	pending atomic.Int64

	mu      sync.Mutex
	waiting task.Queue[func()]
	running int
}

func (w *workQueue) add(j *job, step func(*job)) {
	j.sub.busy.Add(1)
	w.pending.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting.Push(func() {
		defer j.sub.done()
		defer w.pending.Add(-1)
		step(j)
	})
	if w.running < w.limit {
		w.running++
		w.group.Go(w.work)
	}
}

func (w *workQueue) work() {
	for step := w.next(); step != nil; step = w.next() {
		step()
	}
}

func (w *workQueue) next() func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting.Len() == 0 {
		w.running--
		return nil
	}
	return w.waiting.Pop()
}

func (w *workQueue) idle() bool { return w.pending.Load() == 0 }

// watched counts a job as stuck while its step outlasts a short pause, so that the window makes room for others.
func watched(step func(*job)) func(*job) {
	return func(j *job) {
		late := time.AfterFunc(shortPause, func() {
			j.sub.stuck.Add(1)
			task.Signal(j.sub.source.review)
		})
		if step(j); !late.Stop() {
			j.sub.stuck.Add(-1)
		}
	}
}
