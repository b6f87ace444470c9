package consume

import (
	"sync"
	"time"

	"github.com/springhare/springhare/internal/transport"
)

// maxAckDelay bounds how long acks are collected.
const maxAckDelay = 10 * time.Millisecond

// acker settles the deliveries of one channel, and merges their acks: one
// frame covers every finished delivery below the oldest that is still open.
//
// Acks wait only while that costs nothing. They go when they fill half the
// window, when workers are idle for want of them, when a quiet listener has
// nothing left to do, and otherwise after maxAckDelay.
type acker struct {
	window int
	send   func([]transport.Settlement)
	// starved reports whether the workers have nothing waiting.
	starved func() bool

	// writing keeps the frames in the order in which they were taken.
	writing sync.Mutex
	frames  []transport.Settlement

	mu         sync.Mutex
	open       ackEntry // the head of a ring of unsettled deliveries, by rising tag
	count      int
	bytes      int64
	acks       []uint64
	others     []transport.Settlement
	timer      *time.Timer
	collecting bool
	closed     bool
	// withheld is true while nothing is sent, so that the broker stops at a full window.
	withheld bool
}

// ackEntry is an unsettled delivery.
type ackEntry struct {
	job        *job
	tag        uint64
	size       int64
	prev, next *ackEntry
}

func newAcker(window int, send func([]transport.Settlement), starved func() bool) *acker {
	a := &acker{window: window, send: send, starved: starved}
	a.open.prev, a.open.next = &a.open, &a.open
	a.timer = time.AfterFunc(time.Hour, func() { a.flush(true) })
	a.timer.Stop()
	return a
}

// enter records a delivery and returns the state with it, unless the acker is closed.
func (a *acker) enter(e *ackEntry) (state ackState, open bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return ackState{}, false
	}
	e.prev, e.next = a.open.prev, &a.open
	e.prev.next, a.open.prev = e, e
	a.count++
	a.bytes += e.size
	return a.stateLocked(), true
}

// ackState is a snapshot of an acker.
type ackState struct {
	unsettled int
	bytes     int64 // of the unsettled
	// full is true if the broker may send nothing more.
	full, withheld bool
}

func (a *acker) state() ackState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stateLocked()
}

func (a *acker) stateLocked() ackState {
	return ackState{unsettled: a.count, bytes: a.bytes, full: a.count+len(a.acks)+len(a.others) >= a.window, withheld: a.withheld}
}

// unsettled returns the jobs of the open deliveries, oldest first.
func (a *acker) unsettled() []*job {
	a.mu.Lock()
	defer a.mu.Unlock()
	jobs := make([]*job, 0, a.count)
	for e := a.open.next; e != &a.open; e = e.next {
		jobs = append(jobs, e.job)
	}
	return jobs
}

// withhold stops or resumes the sending.
func (a *acker) withhold(on bool) {
	a.mu.Lock()
	a.withheld = on
	a.mu.Unlock()
	a.flush(true)
}

// settle records the one verdict on a delivery, and reports false if it comes after close.
func (a *acker) settle(e *ackEntry, verdict transport.Verdict) bool {
	a.mu.Lock()
	if a.closed {
		a.mu.Unlock()
		return false
	}
	e.prev.next, e.next.prev = e.next, e.prev
	e.prev, e.next = nil, nil
	a.count--
	a.bytes -= e.size
	if verdict == transport.Ack {
		a.acks = append(a.acks, e.tag)
	} else {
		a.others = append(a.others, transport.Settlement{Tag: e.tag, Verdict: verdict})
	}

	waiting := len(a.acks) + len(a.others)
	credit := a.window - a.count - waiting // what the broker may still send
	urgent := (a.count == 0 && !a.collecting) || (waiting >= credit && a.starved())
	due := urgent || 2*waiting >= a.window || verdict == transport.Requeue
	if !due && !a.collecting {
		a.startCollecting()
	}
	a.mu.Unlock()

	if due {
		a.flush(false)
	}
	return true
}

func (a *acker) startCollecting() {
	a.collecting = true
	a.timer.Reset(maxAckDelay)
}

// flush sends what is settled. Unless told to send all, it may leave a few acks
// that an open delivery keeps from being merged.
func (a *acker) flush(all bool) {
	a.writing.Lock()
	defer a.writing.Unlock()
	if frames := a.takeFrames(all); len(frames) > 0 {
		a.send(frames)
	}
}

func (a *acker) takeFrames(all bool) []transport.Settlement {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || a.withheld {
		return nil
	}
	return a.takeFramesLocked(all)
}

func (a *acker) takeFramesLocked(all bool) []transport.Settlement {
	// The other verdicts go first, or a merged ack would cover them.
	a.frames, a.others = append(a.frames[:0], a.others...), a.others[:0]

	var through uint64
	beyond := a.acks[:0]
	for _, tag := range a.acks {
		if a.count == 0 || tag < a.open.next.tag {
			through = max(through, tag)
		} else {
			beyond = append(beyond, tag)
		}
	}
	merged := len(a.acks) - len(beyond)
	if merged == 1 {
		a.frames = append(a.frames, transport.Settlement{Tag: through, Verdict: transport.Ack})
	} else if merged > 1 {
		a.frames = append(a.frames, transport.Settlement{Tag: through, Verdict: transport.AckThrough})
	}
	if a.acks = beyond; all || len(beyond) >= merged {
		for _, tag := range beyond {
			a.frames = append(a.frames, transport.Settlement{Tag: tag, Verdict: transport.Ack})
		}
		a.acks = beyond[:0]
	}

	if len(a.frames) > 0 && a.window > 2 { // in a smaller window no ack ever waits
		a.startCollecting()
	} else if all {
		a.collecting = false
	}
	return a.frames
}

// close sends what is settled, and nothing ever after. It returns the last state.
func (a *acker) close() ackState {
	a.writing.Lock()
	defer a.writing.Unlock()
	a.mu.Lock()
	frames, state := a.takeFramesLocked(true), a.stateLocked()
	a.closed = true
	a.timer.Stop()
	a.mu.Unlock()
	if len(frames) > 0 {
		a.send(frames)
	}
	return state
}
