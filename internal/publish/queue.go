package publish

import (
	"container/heap"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// stage is how far a send has got.
type stage uint8

const (
	waiting stage = iota
	written
	confirmed // only a request outlives its confirm
	ended
)

// timedOut has the outcome of a send that is given up at each stage.
var timedOut = [...]error{waiting: wire.ErrNotSent, written: wire.ErrUnconfirmed, confirmed: wire.ErrNoReply}

// progress is what a queue knows of a send.
type progress struct {
	stage    stage
	awaited  bool      // a caller is in Wait
	room     int64     // what it holds of the window
	index    int       // its place among the open sends
	transfer *transfer // while it is written
}

// queue owns the sends of one lane, from their acceptance to their outcome. Its
// lock guards all that changes in them, and is never held over a wait.
type queue struct {
	window  *window
	explain func(cause error) error
	// ready wakes the writer.
	ready chan struct{}

	mu      sync.Mutex
	open    byDeadline // every send that has not ended
	timer   *time.Timer
	due     time.Time // when the timer fires, or zero
	waiting task.Queue[*Send]
	resends task.Queue[*transfer] // go ahead of waiting
	// unconfirmed holds what has been given to the present channel.
	unconfirmed task.Queue[*transfer]
	// requests holds each correlation id that has been used here, with its request while that is open.
	requests map[string]*Send
	sealed   bool // no more sends will be added
	// resuming counts the callers that have their outcome and have yet to run. New
	// sends wait for them, so that what they send next goes in the same write.
	resuming int
	// concurrent is true while several senders are at work.
	concurrent bool

	// unlock deals with these.
	ended     []*Send
	freed     int64
	condition func() bool
	met       context.CancelFunc
}

// unlock unlocks, and then tells others of what has changed.
func (q *queue) unlock() {
	var few [8]*Send
	ended, freed := append(few[:0], q.ended...), q.freed
	clear(q.ended)
	q.ended, q.freed = q.ended[:0], 0
	if q.condition != nil && q.condition() {
		q.met()
		q.condition = nil
	}
	q.mu.Unlock()

	q.window.release(freed)
	for _, s := range ended {
		s.announce()
	}
}

// until returns a context that also ends once condition, which runs under the
// lock, holds. It is for the writer, and replaces the condition before it.
func (q *queue) until(ctx context.Context, condition func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	q.mu.Lock()
	defer q.unlock()
	q.condition, q.met = condition, cancel
	return ctx, cancel
}

// The conditions for until.

func (q *queue) isEmpty() bool     { return len(q.open) == 0 }
func (q *queue) isConfirmed() bool { return q.unconfirmed.Len() == 0 }

// needsNoChannel holds if no open send awaits a confirm or a reply on the present channel.
func (q *queue) needsNoChannel() bool {
	unwritten := q.waiting.Len()
	for i := range q.resends.Len() {
		unwritten += q.resends.At(i).open
	}
	return len(q.open) == unwritten
}

func (q *queue) wakeWriter() {
	if q.resuming == 0 && q.waiting.Len()+q.resends.Len() > 0 {
		task.Signal(q.ready)
	}
}

// add takes a send that has its room. It refuses a request whose correlation id
// has been used here, since a reply to the earlier one could still come.
func (q *queue) add(s *Send) bool {
	q.mu.Lock()
	defer q.unlock()
	if s.Request {
		if _, used := q.requests[s.Message.CorrelationId]; used {
			return false
		}
		q.requests[s.Message.CorrelationId] = s
	}
	s.queue = q
	heap.Push(&q.open, s)
	if !s.deadline.IsZero() && (q.due.IsZero() || s.deadline.Before(q.due)) {
		q.setTimer(s.deadline)
	}
	q.waiting.Push(s)
	q.wakeWriter()
	return true
}

// await notes that a caller waits for s. If it returns true, the caller calls resumed after the outcome.
func (q *queue) await(s *Send) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	first := !s.awaited && s.stage != ended
	s.awaited = true
	return first
}

func (q *queue) resumed() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.resuming--
	q.wakeWriter()
}

// giveUp ends a send with an error that says how far it got.
func (q *queue) giveUp(s *Send, cause error) {
	cause = q.explain(cause)
	q.mu.Lock()
	defer q.unlock()
	q.abort(s, cause)
}

// The sends share one timer, which one that ends in time never touches.
func (q *queue) setTimer(due time.Time) {
	if q.due = due; q.timer == nil {
		q.timer = time.AfterFunc(time.Until(due), q.expire)
	} else {
		q.timer.Reset(time.Until(due))
	}
}

func (q *queue) expire() {
	cause := q.explain(context.DeadlineExceeded)
	q.mu.Lock()
	defer q.unlock()
	for q.due = (time.Time{}); len(q.open) > 0 && !q.open[0].deadline.IsZero(); {
		if next := q.open[0].deadline; time.Now().Before(next) {
			q.setTimer(next)
			return
		}
		q.abort(q.open[0], cause)
	}
}

// close gives up whatever is left, once nothing more can be added.
func (q *queue) close() {
	q.mu.Lock()
	defer q.unlock()
	for len(q.open) > 0 {
		q.abort(q.open[0], wire.ErrClosed)
	}
	if q.timer != nil {
		q.timer.Stop()
	}
}

func (q *queue) abort(s *Send, cause error) {
	if s.stage != ended {
		q.end(s, nil, fmt.Errorf("%w: %w", timedOut[s.stage], cause))
	}
}

// end gives an open send its outcome, and frees all that it holds.
func (q *queue) end(s *Send, reply *amqp.Delivery, err error) {
	switch {
	case s.stage == written:
		s.transfer.open--
		s.transfer.dropBodies()
	case s.stage == waiting && q.waiting.At(0) == s:
		q.waiting.Pop().freeBody()
	case s.stage == waiting:
		q.waiting.Extract(nil, func(other *Send) bool { return other == s })[0].freeBody()
	}
	q.freeRoom(s)
	heap.Remove(&q.open, s.index)
	if s.Request {
		q.requests[s.Message.CorrelationId] = nil
	}
	if s.awaited {
		q.resuming++
	}
	s.stage, s.transfer, s.Reply, s.err = ended, nil, reply, err
	q.ended = append(q.ended, s)
}

func (q *queue) freeRoom(s *Send) {
	q.freed += s.room
	s.room = 0
}

// expectsMore reports whether several senders are at work.
func (q *queue) expectsMore() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.concurrent
}

// isSpent reports whether the last send that the queue will have has been written.
func (q *queue) isSpent() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.sealed && q.waiting.Len() == 0
}

// seal notes that no more sends will be added.
func (q *queue) seal() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sealed = true
	task.Signal(q.ready)
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.open)
}

// flush waits for the open sends, and reports whether they all ended before the context did.
func (q *queue) flush(ctx context.Context) bool {
	q.mu.Lock()
	open := slices.Clone(q.open)
	q.mu.Unlock()
	for _, s := range open {
		select {
		case <-s.done:
		case <-ctx.Done():
			return q.length() == 0
		}
	}
	return true
}
