package consume

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// pollInterval is how often a wait looks at what sends no signal.
	pollInterval = 10 * time.Millisecond
	// A window that is not full is taken to have all that the broker has for it
	// after quietTime with no delivery, or after fillTime.
	quietTime, fillTime = 100 * time.Millisecond, 300 * time.Millisecond
	// The first window is chosen blind, so it may pass max-prefetch-size by this
	// factor. Handing it back at each start would use up the delivery limit.
	firstWindowSlack = 4
)

var errCancelled = errors.New("the broker cancelled the consumer")

// subscription is one consumer on one channel, with a window that cannot change.
// Its deliveries are settled on that channel or not at all.
type subscription struct {
	transport.Subscription
	source   *source
	acker    *acker
	returned *returned
	attempts attemptNotes
	priority int
	// life ends when the channel closes, or is about to.
	life context.Context
	end  context.CancelCauseFunc
	// handling is the context of its calls.
	handling  context.Context
	interrupt context.CancelCauseFunc
	// ended is closed once the broker sends it nothing more.
	ended chan struct{}

	// busy counts the work on its jobs that will end by itself, and soon.
	busy    atomic.Int64
	changed chan struct{}
	// stuck counts those of them that have waited long for a copy or a recoverer.
	stuck atomic.Int64
	// No delivery after lastWanted may start.
	lastWanted atomic.Uint64
	// lastBatch is the latest producer batch that has. The backlog owns it.
	lastBatch uint64
	// lastTraffic is when a delivery last came, or an ack went that may bring one.
	lastTraffic atomic.Int64

	received, filled, overflowed, hasDropped, cancelled atomic.Bool
}

func newSubscription(from *source, consumer transport.Subscription) *subscription {
	s := &subscription{Subscription: consumer, source: from, ended: make(chan struct{}), changed: make(chan struct{}, 1)}
	s.attempts.from = from
	s.acker = newAcker(consumer.Window(), func(settlements []transport.Settlement) {
		consumer.Settle(settlements)
		s.lastTraffic.Store(int64(now()))
	}, from.backlog.starved.Load)
	s.life, s.end = context.WithCancelCause(consumer.Life())
	s.handling, s.interrupt = context.WithCancelCause(from.handling)
	s.lastWanted.Store(math.MaxUint64)
	s.lastTraffic.Store(int64(now()))
	return s
}

func (s *subscription) gone() bool { return s.life.Err() != nil }

func (s *subscription) resizable() bool {
	return s.source.fixedWindow() == 0 && s.Window() != transport.NoWindow
}

func (s *subscription) wants(place uint64) bool {
	return place <= s.lastWanted.Load() && !s.gone() && s.source.starting.Err() == nil
}

func (s *subscription) wantsAll() bool { return s.lastWanted.Load() == math.MaxUint64 }

// done ends one piece of the work that busy counts.
func (s *subscription) done() {
	if s.busy.Add(-1) > 0 {
		return
	}
	if task.Signal(s.changed); s.gone() {
		s.interrupt(ErrStale) // which only frees the context
	}
}

func (s *subscription) settle(j *job, verdict transport.Verdict) {
	if s.acker.settle(&j.entry, verdict) {
		s.source.sizer.held.Add(-1)
		s.source.sizer.heldBytes.Add(-j.entry.size)
	}
	if j.suspect {
		s.source.crashes.suspects.Add(-1)
	}
	if j.unexplained && verdict != transport.HandBack { // so that a crash leaves its culprit at the head of the queue
		s.acker.flush(true)
	}
}

// read passes the broker's deliveries on. It never waits for anything else.
func (s *subscription) read() {
	defer close(s.ended)
	for burst := range s.Deliveries() {
		s.busy.Add(1)
		at := now()
		s.source.backlog.pushBurst(func() {
			for i := range burst {
				s.receive(&job{message: message{raw: burst[i]}, sub: s, received: at, place: burst[i].DeliveryTag})
			}
		})
		s.done()
	}
	if s.Life().Err() == nil && !s.cancelled.Load() {
		s.end(errCancelled)
	}
}

// timedOut reports whether the subscription has outlasted the consumer timeout.
// RabbitMQ 4.3 then cancels it, and earlier versions close its channel.
func (s *subscription) timedOut() bool {
	cause := context.Cause(s.life)
	return errors.Is(cause, errCancelled) || wire.Code(cause) == amqp.PreconditionFailed
}

func (s *subscription) receive(j *job) {
	from, sizer := s.source, s.source.sizer
	j.entry = ackEntry{job: j, tag: j.raw.DeliveryTag, size: int64(len(j.raw.Body))}
	if s.returned != nil {
		j.mark = fingerprintOf(from.from, &j.raw) + mark(wire.Returns(&j.raw))
	}
	state, open := s.acker.enter(&j.entry)
	if !open {
		return
	}
	s.lastTraffic.Store(int64(j.received))
	if sizer.held.Add(1) == 1 {
		sizer.progress.Store(int64(j.received))
	}
	budget := from.settings.MaxPrefetchSize
	if state.unsettled <= from.capacity() {
		budget *= firstWindowSlack
	}
	overflows := sizer.heldBytes.Add(j.entry.size) > budget && state.unsettled > 1 && state.bytes > budget/int64(len(from.sources))
	held := !from.queue.nearsLimit(&j.raw) && s.returned.holds(j) // it is to be parked before it can go back again
	if overflows && s.resizable() && !s.overflowed.Load() && s.mayHandBack() {
		sizer.sawSize(len(j.raw.Body))
		s.wantOnly(j.entry.tag - 1)
		s.overflowed.Store(true)
		task.Signal(from.review)
	}
	if !held {
		s.accept(j)
	}
	if state.full {
		s.filled.Store(true)
		task.Signal(from.review)
		if s.Window() < from.batchSize() {
			from.backlog.flush()
		}
	}
}

// accept passes a delivery on to admission, if it is still wanted.
func (s *subscription) accept(j *job) {
	from := s.source
	if !j.wanted() {
		j.raw.Body = nil // the broker still has it
		j.markDropped()
		return
	}
	if from.ordered() {
		s.attempts.arrived(j.raw.Redelivered)
	}
	from.queue.recall(&j.message)
	from.sawDelivery(j)
	from.crashes.arrived(j)
	from.admission.admit(j)
	if !s.received.Load() {
		from.sizer.sawSize(int(j.entry.size))
		s.received.Store(true)
	}
}

// wantOnly keeps the deliveries after place from starting.
func (s *subscription) wantOnly(place uint64) {
	s.lowerWanted(place)
	s.source.dropUnwanted()
}

func (s *subscription) lowerWanted(place uint64) {
	for last := s.lastWanted.Load(); place < last && !s.lastWanted.CompareAndSwap(last, place); {
		last = s.lastWanted.Load()
	}
}
