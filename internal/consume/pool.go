package consume

import (
	"sync/atomic"

	"github.com/springhare/springhare/internal/task"
)

// pool is a listener's workers.
type pool struct {
	*run
	group             task.Group
	workers, inFlight atomic.Int64
}

// start starts a worker. One that is added for a backlog leaves when that is gone.
func (p *pool) start(added bool) {
	p.group.Go(func() {
		p.workers.Add(1)
		defer p.workers.Add(-1)
		w := worker{pool: p}
		defer func() {
			if w.calling { // the handler has ended the goroutine
				p.start(added)
				w.failCalls()
			}
		}()
		for w.taken = p.backlog.take(nil, added); len(w.taken) > 0; w.taken = p.backlog.take(w.taken[:0], added) {
			start := now()
			w.jobs = append(w.jobs[:0], w.taken...)
			w.process(start)
			end := now()
			p.sizer.sawWork(w.taken, start, end)
			p.checkDeadline(w.taken[0], end, end-start)
			w.release()
		}
	})
}
