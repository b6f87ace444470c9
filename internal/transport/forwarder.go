package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sort"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/time/rate"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

const (
	forwarderTag    = "springhare-forwarder"
	forwarderWindow = 128 // the frame filter keeps large bodies in files, which bounds it in bytes
	// longestHold is what the stages leave of a delay, and some more for a sender whose clock is ahead.
	longestHold = topology.DelayStep * 3 / 2
	// earlyPause slows a message that a policy keeps pushing through its stages too soon.
	earlyPause  = 100 * time.Millisecond
	countPeriod = 5 * time.Second
	// deletionTime follows a cancel. The broker closes the connection of a client that subscribes to a quorum queue while that is being deleted.
	deletionTime = time.Second
)

var errShortened = errors.New("a policy shortens the delay queues, or one was deleted")

// source names a ready queue: that of a queue's retries, or else that of a route of no steps.
type source struct {
	retrying string
	route    topology.DelayRoute
}

func (s source) queue() string {
	if s.retrying != "" {
		return topology.RetryReadyQueue(s.retrying).Name
	}
	return s.route.ReadyQueue()
}

// forwarder takes delayed messages or retries from one ready queue, and sends each
// on when it is due. The broker could do that too, but it tells nobody of
// a message that it cannot deliver, and 32 of those hold up all the rest.
//
// It uses the publishing connection, so a service that only sends needs no other.
type forwarder struct {
	source
	rabbit     *rabbit
	log        *logs.Throttle
	recount    chan struct{}
	stopIntake context.CancelFunc
	// rechecks limits how often early messages have the route looked at again.
	rechecks *rate.Limiter
	// subscribed is true once the ready queue has been there. Only run uses it.
	subscribed bool

	mu    sync.Mutex
	state DelayStatus
	// earlyUntil is the latest time at which a message that came early is due.
	earlyUntil time.Time
}

// dueMessage is a delivery from the ready queue, with the send that it stands for.
type dueMessage struct {
	delivery *amqp.Delivery
	message  amqp.Publishing
	route    topology.DelayRoute
	key      string
	due      time.Time
}

// run forwards until intake ends. It gives up on a ready queue that it has never seen.
func (f *forwarder) run(intake, life context.Context) {
	for pauses := task.Backoff(time.Second, 5*time.Minute); intake.Err() == nil; {
		err := retrying(intake, f.rabbit.publishing, func(session *link.Session) error {
			err := f.consume(intake, life, session)
			if errors.Is(err, wire.ErrNoQueue) && f.subscribed {
				if err = f.restore(intake, session); err == nil {
					err = f.consume(intake, life, session)
				}
			}
			return err
		})
		switch {
		case intake.Err() != nil:
		case errors.Is(err, wire.ErrNoQueue) && !f.subscribed:
			// A delayed send or retry brings the queue and its forwarder.
			f.invalidate()
			return
		case err != nil:
			f.update(func() { f.state.Err = err })
			f.log.Log(slog.LevelWarn, "cannot forward delayed messages, which the broker delivers some seconds late", err, f.target())
			task.Sleep(intake, pauses.NextBackOff())
		default:
			f.invalidate()
			task.Sleep(intake, deletionTime)
		}
	}
}

// restore declares a ready queue that was deleted, since messages may be on their way to it.
func (f *forwarder) restore(ctx context.Context, session *link.Session) error {
	f.invalidate()
	if f.retrying != "" {
		return topology.EnsureRetryReady(ctx, session, f.retrying)
	}
	_, err := f.rabbit.provideRoute(ctx, session, f.route)
	return err
}

// invalidate has the next message make sure of its queues, and wait until the ready queue is saved.
func (f *forwarder) invalidate() {
	for _, cache := range [...]*checkCache{&f.rabbit.routes, &f.rabbit.copies} {
		cache.markNew(f.queue())
		cache.invalidate()
	}
}

// consume serves one subscription. It returns nil if the broker cancels that.
func (f *forwarder) consume(intake, life context.Context, session *link.Session) error {
	channel, err := session.OpenLasting(intake)
	if err != nil {
		return err
	}
	defer channel.Close(life) // which hands back what is unsettled
	open := channel.Watch()
	var deliveries <-chan amqp.Delivery
	err = channel.Call(intake, func(ch *amqp.Channel) (err error) {
		if err = ch.Qos(forwarderWindow, 0, false); err == nil {
			deliveries, err = ch.Consume(f.queue(), forwarderTag, false, false, false, false, nil)
		}
		return err
	})
	if err != nil {
		return topology.Missing(err)
	}
	f.subscribed = true
	if err := f.checkPermissions(intake, session); err != nil {
		return err
	}
	f.update(func() { f.state.Err = nil })

	ctx, cancel := task.Either(life, open)
	defer cancel()
	taking, stopTaking := context.WithCancelCause(intake)
	var work task.Group
	work.Go(func() {
		select {
		case <-session.LastingWanted():
			stopTaking(fmt.Errorf("others need its channel, under the broker's limit: %w", amqp.ErrChannelMax))
		case <-taking.Done():
		}
	})
	if f.retrying == "" {
		work.Go(func() { f.countParked(taking, session) })
	}

	inOrderOfDue(ctx, taking, deliveries, func(m dueMessage) {
		m.route = f.route.Of(m.delivery.Headers)
		finish := f.forward(ctx, m)
		work.Go(func() {
			verdict, err := finish()
			f.rabbit.publishing.Spool.Free(m.delivery.Body)
			if wire.Code(err) == amqp.AccessRefused {
				stopTaking(err) // so that a process with the permission gets the rest
			}
			if ctx.Err() == nil {
				_ = Settlement{m.delivery.DeliveryTag, verdict}.send(channel.Raw) // if it fails, so has the channel
			}
		})
	})
	stopTaking(nil)
	work.Join()
	// Cancelling waits for the acks to be committed, which closing would forget.
	err = channel.Call(life, func(ch *amqp.Channel) error { return ch.Cancel(forwarderTag, false) })
	if cause := context.Cause(taking); wire.Refusal(cause) || errors.Is(cause, amqp.ErrChannelMax) {
		return cause
	}
	return cmp.Or(context.Cause(open), err)
}

// checkPermissions keeps a user who could not send or park delayed sends from taking them. Each
// would go to the broker, which hides what it cannot deliver, although another process might park it.
func (f *forwarder) checkPermissions(ctx context.Context, session *link.Session) error {
	if f.retrying != "" {
		return nil
	}
	for _, exchange := range [...]string{cmp.Or(f.route.Exchange, topology.DefaultExchange), f.route.SteerToParking(amqp.Table{})} {
		if may, err := topology.MayWrite(ctx, session, exchange); !may {
			return cmp.Or(err, fmt.Errorf("the user has no write permission on %q", exchange))
		}
	}
	return nil
}

// inOrderOfDue hands each delivery to forward when it is due, or at once if it
// is earlier than the stages should have let it be. When taking ends, it returns
// after those that it holds, and meanwhile takes only what is due sooner than they are.
func inOrderOfDue(ctx, taking context.Context, deliveries <-chan amqp.Delivery, forward func(dueMessage)) {
	var held []dueMessage
	for stop := taking.Done(); stop != nil || len(held) > 0; {
		var next <-chan time.Time
		if len(held) > 0 {
			wait := time.Until(held[0].due)
			if wait <= 0 || wait > longestHold {
				forward(held[0])
				held = slices.Delete(held, 0, 1)
				continue
			}
			next = time.After(wait)
		}
		select {
		case d, open := <-deliveries:
			if !open {
				return
			}
			m := dueMessage{delivery: &d}
			m.message, m.key, m.due = wire.Undelayed(&d)
			switch place := sort.Search(len(held), func(i int) bool { return held[i].due.After(m.due) }); {
			case stop == nil && place == len(held): // it goes back with the channel, before it is due
			case time.Until(m.due) > longestHold:
				forward(m)
			default:
				held = slices.Insert(held, place, m)
			}
		case <-next:
		case <-stop:
			stop = nil
		case <-ctx.Done():
			return
		}
	}
}

// forward starts to send m on, so that sends keep the order of the calls. It
// returns what waits for the outcome, and gives the verdict on the delivery.
func (f *forwarder) forward(ctx context.Context, m dueMessage) (finish func() (Verdict, error)) {
	if time.Now().Before(m.due) {
		return func() (Verdict, error) { return f.postpone(ctx, m) }
	}
	s := &publish.Send{Exchange: m.route.Exchange, Key: cmp.Or(f.retrying, m.key), Mandatory: !m.route.Optional, Message: m.message}
	if m.route.Partitioned {
		s.Exchange = wire.PartitionExchange(m.key)
	}
	err := f.rabbit.Publish(ctx, s)
	return func() (Verdict, error) {
		if err == nil {
			err = f.await(ctx, s)
		}
		switch full := errors.Is(err, wire.ErrNacked); {
		case m.route.Partitioned && (errors.Is(err, wire.ErrNoExchange) || wire.Code(err) == amqp.AccessRefused):
			// The partitions are gone, or hidden from this user. The queue's name may still do.
			m.route.Partitioned = false
			return f.forward(ctx, m)()
		case f.retrying == "" && (full || routeBroken(err)):
			err = f.park(ctx, m, err)
		case full && !f.rabbit.topology.DeadLettersRefusals(f.retrying): // its listener is making room
			f.report(ctx, m, slog.LevelWarn, "a retry waits for room in its queue", err)
			err = f.rabbit.retry(ctx, f.retrying, m.message, wire.PauseTiers[0])
		}
		if err == nil {
			return Ack, nil
		}
		// Rejected, it is dead-lettered to its exchange. So a message with another's user id arrives too.
		if ctx.Err() == nil {
			f.report(ctx, m, slog.LevelInfo, "left a delayed message to the broker", err)
		}
		return Reject, err
	}
}

// await gives s a send-timeout that is free of resource alarms. What has been written
// arrives when an alarm ends, so to leave it to the broker as well would double it.
func (f *forwarder) await(ctx context.Context, s *publish.Send) error {
	blocked := func() bool { return f.rabbit.publishing.Status().Blocked }
	for {
		wasBlocked := blocked()
		period, cancel := task.Within(ctx, f.rabbit.publishing.Config.Template.SendTimeout)
		select {
		case <-s.Done():
		case <-period.Done():
			if ctx.Err() == nil && (wasBlocked || blocked()) {
				cancel()
				continue
			}
		}
		defer cancel()
		return s.Wait(period)
	}
}

// postpone sends a message that came too soon back to wait. That is the work of
// a policy or of a deleted queue. It must not be left to the broker before it is due.
func (f *forwarder) postpone(ctx context.Context, m dueMessage) (Verdict, error) {
	f.report(ctx, m, slog.LevelWarn, "a delayed message came early, and waits again", errShortened)
	f.update(func() { f.earlyUntil = slices.MaxFunc([]time.Time{f.earlyUntil, m.due}, time.Time.Compare) })
	if f.rechecks.Allow() {
		f.rabbit.routes.invalidate()
	}
	for pauses := task.Backoff(earlyPause, 5*time.Second); task.Sleep(ctx, min(pauses.NextBackOff(), time.Until(m.due))); {
		left := time.Until(m.due)
		if left <= 0 {
			return f.forward(ctx, m)()
		}
		if f.rabbit.holdUntil(ctx, m.route.After(left), m.key, m.message, m.due) == nil {
			return Ack, nil
		}
	}
	return HandBack, ctx.Err()
}

func (f *forwarder) park(ctx context.Context, m dueMessage, cause error) error {
	original := *m.delivery
	original.Exchange, original.RoutingKey = f.route.Exchange, m.key
	parked := wire.Parked(&original, wire.Failure{Reason: cause.Error(), Attempts: 1}, f.rabbit.FrameSize())
	if err := f.rabbit.hold(ctx, m.route, m.route.SteerToParking(parked.Headers), m.key, parked); err != nil {
		return err
	}
	task.Signal(f.recount)
	f.report(ctx, m, slog.LevelError, "parked a delayed send that could not be delivered", cause,
		slog.String("exchange", f.route.Exchange), slog.String("key", m.key), slog.String("queue", topology.DelayParkingQueue(f.route.Exchange)))
	return nil
}

// countParked keeps the count of parked messages current, whoever parks or replays them.
func (f *forwarder) countParked(ctx context.Context, session *link.Session) {
	for ctx.Err() == nil {
		if q, err := topology.Inspect(ctx, session, topology.DelayParkingQueue(f.route.Exchange)); err == nil || errors.Is(err, wire.ErrNoQueue) {
			f.update(func() { f.state.Parked = q.Messages })
		}
		select {
		case <-f.recount:
		case <-time.After(countPeriod):
		case <-ctx.Done():
		}
	}
}

// report logs a line about m, in its sender's trace.
func (f *forwarder) report(ctx context.Context, m dueMessage, level slog.Level, msg string, err error, attrs ...slog.Attr) {
	if inTrace := f.rabbit.forwarders.inTrace; inTrace != nil {
		ctx = inTrace(ctx, m.delivery.Headers)
	}
	f.log.LogContext(ctx, level, msg, err, append(attrs, f.target(), slog.String("message_id", m.delivery.MessageId))...)
}

func (f *forwarder) target() slog.Attr { return slog.String("from", f.queue()) }

func (f *forwarder) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// unfinished returns an error if messages that came early are still waiting, and so need a forwarder.
func (f *forwarder) unfinished() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Now().Before(f.earlyUntil) {
		return fmt.Errorf("delayed sends to exchange %q may arrive early while no service forwards them: %w", f.route.Exchange, errShortened)
	}
	return nil
}

func (f *forwarder) status() DelayStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}
