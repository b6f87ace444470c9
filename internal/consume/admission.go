package consume

import (
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// roomForParts and max-prefetch-size bound what is unpacked and unfinished.
const roomForParts = 8192

// admission turns deliveries into jobs in the backlog, in order. Most pass on
// the goroutine that reads them. A producer batch may have to wait for room, so it
// goes through slow, and so do those behind it, so that reading never stops.
type admission struct {
	*run
	slow         workQueue
	parts, bytes atomic.Int64
	freed        chan struct{}
}

func (a *admission) admit(j *job) {
	if a.slow.idle() && !j.sub.source.queue.unpacks(&j.raw) {
		a.enter(j)
	} else {
		a.slow.add(j, a.enter)
	}
}

func (a *admission) enter(j *job) {
	q := j.sub.source.queue
	if err := q.reasonToPark(&j.raw); err != nil {
		a.parker.setAside(j, err)
	} else if q.unpacks(&j.raw) {
		a.unpack(j)
	} else {
		a.push(j)
	}
}

func (a *admission) push(j *job) {
	if a.Key == nil && a.ByOrderKey {
		j.key = wire.OrderKey(j.raw.Headers)
	} else if a.Key != nil && j.wanted() {
		if err := Protect(func() error { j.key = a.Key(j.newCall()); return nil }); err != nil {
			a.parker.setAside(j, err)
			return
		}
	}
	if !a.backlog.push(j) {
		a.settler.drop(j)
	}
}

// unpack queues the parts of a producer batch. If it is damaged, the sound parts
// are handled and the batch is parked as it came.
func (a *admission) unpack(whole *job) {
	for a.full() && whole.wanted() {
		select {
		case <-a.freed:
		case <-time.After(pollInterval):
			if a.accepting.Err() != nil && a.pool.inFlight.Load() == 0 && a.stalledFor() > shortPause {
				whole.sub.wantOnly(whole.place - 1) // a stop does not wait for room that a long pause holds
			}
		}
	}
	if !whole.wanted() {
		a.settler.drop(whole)
		return
	}
	parts, damage := unpack(&whole.raw, a.Config)
	if parts.Len() == 0 {
		a.parker.setAside(whole, damage)
		return
	}
	jobs := make([]*job, parts.Len(), parts.Len()+1)
	b := &producerBatch{whole: whole}
	for i := range jobs {
		jobs[i] = &job{message: message{raw: parts.Part(i), isPart: true}}
		b.bytes += int64(len(jobs[i].raw.Body))
	}
	if damage != nil {
		jobs = append(jobs, &job{message: message{raw: whole.raw, isPart: true}})
	}
	b.parts, b.acked = make([]atomic.Pointer[job], len(jobs)), make([]bool, len(jobs))
	b.unsettled.Store(int32(len(jobs)))
	b.unfinished.Store(int32(len(jobs)))
	a.parts.Add(int64(len(jobs)))
	a.bytes.Add(b.bytes)
	whole.unpacked.Store(b)

	for i, j := range jobs {
		j.sub, j.received, j.place, j.suspect, j.batch, j.index = whole.sub, whole.received, whole.place, whole.suspect, b, i
		b.parts[i].Store(j)
		switch {
		case i < len(whole.acked) && whole.acked[i]:
			a.settler.settle(j, transport.Ack)
		case i == parts.Len():
			b.started.Store(true)
			a.parker.setAside(j, damage)
		default:
			j.sub.source.queue.recall(&j.message)
			a.push(j)
		}
	}
}

func (a *admission) full() bool {
	return a.parts.Load() >= int64(max(roomForParts, a.capacity())) || a.bytes.Load() >= a.settings.MaxPrefetchSize/2
}

// finished frees the room of a part, and reports whether it was the last of its batch.
func (a *admission) finished(part *job) (last bool) {
	b := part.batch
	b.parts[part.index].Store(nil)
	a.parts.Add(-1)
	if last = b.unfinished.Add(-1) == 0; last {
		a.bytes.Add(-b.bytes)
		task.Signal(a.freed)
	}
	return last
}
