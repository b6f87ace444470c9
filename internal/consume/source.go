package consume

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

const (
	argPriority = "x-priority"
	// checkEvery is how often a window is looked at unasked, and a subscription that has had nothing asks why.
	checkEvery  = 2 * time.Second
	vacancyWait = time.Second
)

// source keeps a listener subscribed to one queue or partition. Its goroutine owns current.
type source struct {
	*run
	queue *queue
	// from is the name of the queue or partition in the broker.
	from    string
	share   *share
	crashes *crashFinder
	// review asks for another look at the window.
	review chan struct{}

	current       *subscription
	hasSubscribed bool
	// orphans are earlier subscriptions whose calls may still run.
	orphans []*subscription
	// ceiling bounds the window after one has outlasted the consumer timeout.
	ceiling int
	lostAt  time.Time // when the last subscription was lost, if the next must not overtake it
	// nextDrain is the earliest time for a resize that waits for the window to be finished.
	nextDrain time.Duration
	// left is what the last subscription has left in order for the next one.
	left []mark
	// gathered is the latest subscription that was made to find the end of the returned messages,
	// and lostHolding is how many of those a lost subscription is known to have left.
	gathered    *subscription
	lostHolding int
	// retiring counts the earlier subscriptions that still hold deliveries.
	retiring atomic.Int32
	// returns is how often the latest delivery had come back to the queue.
	returns     atomic.Int32
	lastArrival atomic.Int64

	// trouble is why there is no subscription.
	trouble atomic.Pointer[error]
	// standby is true if another consumer seems to be the queue's single active one.
	standby atomic.Bool
}

func newSource(r *run, q *queue, from string) *source {
	return &source{run: r, queue: q, from: from, crashes: newCrashFinder(q, r.capacity()), review: make(chan struct{}, 1), ceiling: maxWindow}
}

func (s *source) sawDelivery(j *job) {
	s.lastArrival.Store(int64(j.received))
	if s.standby.Load() {
		s.standby.Store(false)
	}
	if j.unexplained {
		s.returns.Store(int32(max(s.queue.deliveryCount(&j.raw), 1)))
	} else if !j.raw.Redelivered && s.returns.Load() != 0 {
		s.returns.Store(0)
	}
}

// start makes the first attempt to subscribe, and returns a failure that should
// stop the service. It reports whether a delivery is to be expected at once.
func (s *source) start(ctx context.Context, connected bool) (expected bool, err error) {
	if !connected {
		s.trouble.Store(&wire.ErrDisconnected)
		return false, nil
	}
	switch expected, err = s.join(ctx); {
	case err == nil:
		return expected, nil
	case s.waitsOut(err):
		s.note(err)
		return false, nil
	}
	return false, fmt.Errorf("queue %q: %w", s.queue.name, err)
}

// waitsOut reports whether the service starts in spite of a failure to subscribe.
func (s *source) waitsOut(err error) bool {
	return excluded(err) || (topology.Pending(err) && (!s.settings.MissingQueuesFatal || !s.Config.FailFast))
}

// prepare makes sure, once, that failed messages will have somewhere to go.
func (s *source) prepare(ctx context.Context) error {
	s.queue.preparing.Lock() // partitions share their queue
	defer s.queue.preparing.Unlock()
	if s.queue.prepared {
		return nil
	}
	listening := topology.Listening{Queue: s.queue.name, Settings: &s.settings, Ordered: s.ordered(), Recovers: s.Recover != nil}
	if err := s.Transport.Prepare(ctx, listening); err != nil {
		return err
	}
	s.queue.traits, s.queue.prepared = s.Topology.Traits(s.queue.name), true
	return nil
}

// join subscribes where there is no subscription.
func (s *source) join(ctx context.Context) (expected bool, err error) {
	if err := s.prepare(ctx); err != nil {
		return false, err
	}
	before, _ := s.Transport.Inspect(ctx, s.from) // if that fails, the subscription tells why
	s.standby.Store(s.queue.traits.SingleActive && before.Consumers > 0)
	if s.share != nil {
		s.share.claimed = s.share.owned()
	}
	if before.Consumers > 0 && s.mayOvertake() && !s.hasSubscribed {
		s.awaitVacancy(ctx, 0)
	}
	// Giving back a first window adds it to the lost consumer's, and a fixed window has no room to sort
	// both. So after an outage, wait until the broker has requeued what the lost consumer held.
	if s.queue.traits.Quorum && s.fixedWindow() > 0 && s.brokerMayHaveRestarted() && time.Since(s.lostAt) > vacancyWait {
		task.Sleep(ctx, vacancyWait)
	}
	return before.Messages > 0 && !s.standby.Load(), s.subscribe(ctx, s.firstWindow(ctx, before), s.priority())
}

// excluded reports whether another consumer has the queue to itself.
func excluded(err error) bool {
	return wire.Code(err) == amqp.AccessRefused && strings.Contains(err.Error(), "exclusive use")
}

// subscribe makes a new subscription the current one.
func (s *source) subscribe(ctx context.Context, window, priority int) error {
	arguments := amqp.Table{}
	maps.Copy(arguments, s.arguments)
	if priority != 0 {
		arguments[argPriority] = int64(priority)
	}
	c := transport.Consumer{
		Queue: s.queue.name, Name: s.Name, Window: window, Settings: &s.settings, Arguments: arguments,
		Declare: len(s.Declares) > 0, Succeeds: s.lostAt,
	}
	if s.share != nil {
		c.Partition, c.Member = s.from, s.share.group.Member
	}
	consumer, err := s.Transport.Subscribe(ctx, c)
	if err != nil {
		return err
	}
	s.sizer.sawRoundTrip(consumer.RoundTrip())
	old, sub := s.current, newSubscription(s, consumer)
	sub.returned, sub.priority = s.newReturned(), priority
	s.current, s.hasSubscribed, s.lostAt, s.left = sub, true, time.Time{}, nil
	withheld := old != nil && old.acker.state().withheld
	s.subscriptions.Go(func() {
		if withheld { // old is about to send those acks and close; a crash before that would repeat its window
			<-old.life.Done()
		}
		sub.read()
	})
	if s.trouble.Swap(nil) != nil {
		s.log.Info("subscribed", "queue", s.from)
	}
	return nil
}

// keep resubscribes and resizes until the listener stops, and then finishes the window.
func (s *source) keep() {
	pauses := task.Backoff(50*time.Millisecond, time.Second/2)
	for s.accepting.Err() == nil {
		if s.current == nil {
			if _, err := s.join(s.accepting); err != nil && s.accepting.Err() == nil {
				s.note(err)
				task.Sleep(s.accepting, pauses.NextBackOff())
			}
			continue
		}
		since, sub := time.Now(), s.current
		if s.watch(sub); !sub.gone() || s.current != sub {
			continue
		}
		if s.lost(); time.Since(since) > time.Second {
			pauses.Reset()
		} else {
			task.Sleep(s.accepting, pauses.NextBackOff())
		}
	}
	for _, orphan := range s.orphans {
		if orphan.gone() { // a stop need not wait for a call whose message the broker has back
			orphan.interrupt(ErrStale)
		}
	}
	if s.current != nil {
		s.finish(s.current)
	}
}

// watch returns once sub is lost or replaced, or the listener stops.
func (s *source) watch(sub *subscription) {
	check := time.NewTicker(checkEvery)
	defer check.Stop()
	rests, review := task.Backoff(time.Millisecond, 100*time.Millisecond), s.review
	var rested <-chan time.Time
	var reassigned, returning <-chan struct{}
	if s.share != nil {
		reassigned = s.share.reassigned
	}
	if sub.returned != nil {
		returning = sub.returned.began
	}
	mayStandBy := s.share == nil
	for s.current == sub {
		select {
		case <-review:
			review, rested = nil, time.After(rests.NextBackOff()+s.resize())
		case <-rested:
			review = s.review
		case <-returning:
			s.gather()
		case <-reassigned:
			s.share.yields = 0
			s.rebalance()
		case <-check.C:
			if task.Signal(s.review); s.share != nil {
				s.rebalance()
			}
			mayStandBy = mayStandBy && !sub.received.Load() && s.checkStandby(sub)
		case <-sub.life.Done():
			return
		case <-s.accepting.Done():
			return
		}
	}
}

// checkStandby infers what AMQP 0-9-1 does not tell, and reports whether that could still change.
func (s *source) checkStandby(sub *subscription) bool {
	q, err := s.Transport.Inspect(s.accepting, s.from)
	others := err == nil && (q.Consumers > 1 || s.queue.traits.Quorum) // a quorum queue does not count its standbys
	s.standby.Store(others && (s.standby.Load() || q.Messages > 0) && !sub.received.Load())
	return others && s.mayHaveStandby()
}

func (s *source) lost() {
	sub := s.current
	s.current = nil
	unsettled := sub.acker.state().unsettled
	if sub.returned != nil {
		s.lostHolding = unsettled
	}
	waiting := unsettled - s.backlog.blocked(sub)
	blamed := sub.close()
	if s.keepOrphan(sub); sub.timedOut() {
		for _, orphan := range s.orphans { // their calls are older still, and may be what keeps the workers
			orphan.interrupt(errTimedOut)
		}
	}
	// A message that is being parked would otherwise come again before its attempts are remembered.
	ctx, cancel := context.WithTimeout(s.accepting, setAsideWait)
	defer cancel()
	eventually(ctx, s.settler.copies.idle)
	cause := context.Cause(sub.life)
	s.note(cause)
	s.noteLoss(sub, cause)
	if r := sub.returned; r != nil && r.any.Load() && (s.ceiling < maxWindow || !sub.mayHandBack()) {
		s.ceiling = maxWindow // it takes the whole window to put them in order again
		return
	}
	if !sub.timedOut() || blamed || s.fixedWindow() == 0 || waiting <= s.capacity() {
		return
	}
	if _, err := s.Transport.Inspect(s.accepting, s.from); err == nil { // a deleted queue cancels too
		s.ceiling = max(waiting/4, s.capacity())
		s.log.Warn("holding fewer messages than prefetch says, since they outlasted the consumer timeout", "queue", s.from, "window", s.ceiling)
	}
}

func (s *source) keepOrphan(sub *subscription) {
	s.orphans = slices.DeleteFunc(append(s.orphans, sub), func(orphan *subscription) bool { return orphan.handling.Err() != nil })
}

// note records why there is no subscription, and logs it if that is news.
func (s *source) note(err error) {
	before := s.trouble.Swap(&err)
	switch {
	case before != nil && wire.Code(*before) == wire.Code(err):
	case excluded(err):
		s.log.Info("standing by, since another consumer is exclusive", "queue", s.from)
	default:
		s.log.Warn("not subscribed", "queue", s.from, "error", err)
	}
}

// finish ends a subscription gracefully.
func (s *source) finish(sub *subscription) {
	switch {
	case s.share != nil:
		sub.handOver(s.settling)
	case s.keepsOrder():
		s.cancelIfNeverFull(sub)
		sub.drain(s.settling, s.cancelMayReorder(sub))
	default:
		sub.cancel(s.settling)
		sub.await(s.settling, sub.finished)
		sub.close()
		return
	}
	s.noteOrder(sub)
	s.leave(sub)
}
