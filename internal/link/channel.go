package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// Channel is an AMQP channel whose synchronous calls end with a context. One
// goroutine at a time may use Call, Release and Close.
type Channel struct {
	// Raw is for calls that await no answer: publishes and acks.
	Raw     *amqp.Channel
	Session *Session
	life    context.Context
	// abandoned is set when a call outlives its caller, and then owns the channel.
	abandoned bool
}

var errNoChannel = fmt.Errorf("the broker's limit on channels leaves none free: %w", amqp.ErrChannelMax)

// askAgain is how long one who waits for a channel gives the others to close one.
const askAgain = 50 * time.Millisecond

// Open returns a new channel, or amqp.ErrChannelMax if the broker allows no more.
// Where other connections have spent the budget, they get a moment to close one.
func (s *Session) Open(ctx context.Context) (*Channel, error) {
	c, err := s.openNow(ctx)
	if errors.Is(err, amqp.ErrChannelMax) && s.slots.budget.spent() {
		ctx, cancel := context.WithTimeout(ctx, closeTimeout)
		defer cancel()
		return s.AwaitOpen(ctx)
	}
	return c, err
}

// openNow returns a new channel, closing idle ones if the broker allows no more.
// If that does not help, it returns amqp.ErrChannelMax.
func (s *Session) openNow(ctx context.Context) (*Channel, error) {
	for !s.slots.take() {
		idle := s.takeIdle()
		if idle == nil && s.slots.budget.spent() {
			idle = s.slots.budget.takeIdle()
		}
		if idle == nil {
			return nil, errNoChannel
		}
		idle.Close(ctx)
	}
	c := &Channel{Session: s}
	if err := c.run(ctx, c.open); err != nil {
		return nil, err
	}
	return c, nil
}

func (s *Session) takeIdle() *Channel {
	select {
	case c := <-s.slots.idle:
		return c
	default:
		return nil
	}
}

// open opens the channel in a slot that has been taken, and frees that when it closes.
func (c *Channel) open() (err error) {
	s := c.Session
	if c.Raw, err = s.conn.Channel(); err != nil {
		s.slots.add(-1, 0)
		return err
	}
	s.slots.add(0, 1)
	life, die := context.WithCancelCause(context.Background())
	c.life = life
	closes := c.Raw.NotifyClose(make(chan *amqp.Error, 1))
	watch := func() {
		cause := closeCause(<-closes)
		if !s.conn.IsClosed() { // the counts of a lost connection stay as they were
			s.slots.add(-1, -1)
		}
		task.Signal(s.slots.budget.freed)
		die(cause)
	}
	if !s.work.Go(watch) {
		watch() // the connection has ended, so this does not wait
	}
	return nil
}

// AwaitOpen returns a new channel, and waits while the broker allows no more channels.
func (s *Session) AwaitOpen(ctx context.Context) (*Channel, error) { return s.await(ctx, s.openNow) }

// OpenLasting is AwaitOpen for a channel that takes no turns, and is kept until LastingWanted. So
// that the others get their turns, it returns amqp.ErrChannelMax past half of the limit.
func (s *Session) OpenLasting(ctx context.Context) (*Channel, error) {
	if !s.slots.addLasting(1) {
		return nil, errNoChannel
	}
	c, err := s.AwaitOpen(ctx)
	if err != nil {
		s.slots.addLasting(-1)
		return nil, err
	}
	c.onClose(func() { s.slots.addLasting(-1) })
	return c, nil
}

// OpenFor is Open for a consumer, which keeps its channel and may have more for a
// while. It refuses the consumer that would leave no channel for calls.
func (s *Session) OpenFor(ctx context.Context, consumer string) (*Channel, error) {
	err := s.slots.addConsumer(consumer, 1)
	for end := time.Now().Add(closeTimeout); errors.Is(err, errNoChannel) && time.Now().Before(end) && task.Sleep(ctx, askAgain); {
		err = s.slots.addConsumer(consumer, 1)
	}
	if err != nil {
		return nil, err
	}
	c, err := s.Open(ctx)
	if err != nil {
		_ = s.slots.addConsumer(consumer, -1)
		return nil, err
	}
	c.onClose(func() { _ = s.slots.addConsumer(consumer, -1) })
	return c, nil
}

// Take returns an idle channel or a new one, and waits if the broker allows no
// more. Release gives it back.
func (s *Session) Take(ctx context.Context) (*Channel, error) { return s.await(ctx, s.idleOrNew) }

// Hold is Take for one who may make calls on other channels before it calls letGo.
// It also waits while other holders have half of the channels that can be had.
func (s *Session) Hold(ctx context.Context) (c *Channel, letGo func(), err error) {
	letGo = func() { s.slots.addHeld(-1) }
	c, err = s.await(ctx, func(ctx context.Context) (*Channel, error) {
		if !s.slots.addHeld(1) {
			return nil, errNoChannel
		}
		c, err := s.idleOrNew(ctx)
		if err != nil {
			letGo()
		}
		return c, err
	})
	return c, letGo, err
}

// OpenHeld is Hold for a channel that is held until it closes.
func (s *Session) OpenHeld(ctx context.Context) (*Channel, error) {
	c, letGo, err := s.Hold(ctx)
	if err == nil {
		c.onClose(letGo)
	}
	return c, err
}

// onClose calls fn once the channel has closed, unless the session has ended by now.
func (c *Channel) onClose(fn func()) {
	c.Session.work.Go(func() {
		<-c.life.Done()
		fn()
	})
}

func (s *Session) idleOrNew(ctx context.Context) (*Channel, error) {
	for c := s.takeIdle(); c != nil; c = s.takeIdle() {
		if !c.Raw.IsClosed() {
			return c, nil
		}
	}
	return s.openNow(ctx)
}

// Crowded reports whether a call would have to take another's channel, under a limit for the user or node.
func (s *Session) Crowded() bool { return len(s.slots.idle) == 0 && s.slots.budget.spent() }

// ChannelWanted asks the one who receives from it to close a channel, since
// another waits for one. The longest receiver is asked first.
func (s *Session) ChannelWanted() <-chan struct{} { return s.slots.budget.wanted }

// LastingWanted asks the one who receives from it to close its channel from OpenLasting.
func (s *Session) LastingWanted() <-chan struct{} { return s.slots.budget.surplus }

// await calls get until it finds room for a channel.
func (s *Session) await(ctx context.Context, get func(context.Context) (*Channel, error)) (*Channel, error) {
	ctx, cancel := task.Within(ctx, s.rpcTimeout)
	defer cancel()
	for {
		c, err := get(ctx)
		if !errors.Is(err, amqp.ErrChannelMax) {
			return c, err
		}
		s.slots.budget.askForLasting()
		for ask, again := s.slots.budget.wanted, time.After(askAgain); again != nil; {
			select {
			case ask <- struct{}{}:
				ask = nil
			case <-s.slots.budget.freed:
				again = nil
			case <-again:
				again = nil
			case <-s.life.Done():
				return nil, wire.ErrDisconnected
			case <-ctx.Done():
				return nil, fmt.Errorf("%w: %w", ctx.Err(), err)
			}
		}
	}
}

// Call makes synchronous calls on any channel, and leaves no state on it.
func (s *Session) Call(ctx context.Context, fn func(*amqp.Channel) error) error {
	c, err := s.Take(ctx)
	if err != nil {
		return err
	}
	defer c.Release(ctx)
	return c.Call(ctx, fn)
}

// Call makes synchronous calls. If the context ends first, fn runs on and the
// channel closes after it, so read what fn wrote only on success.
func (c *Channel) Call(ctx context.Context, fn func(*amqp.Channel) error) error {
	if c.abandoned {
		return amqp.ErrClosed
	}
	return c.run(ctx, func() error { return fn(c.Raw) })
}

func (c *Channel) run(ctx context.Context, fn func() error) error {
	ctx, cancel := task.Within(ctx, c.Session.rpcTimeout)
	defer cancel()
	result := make(chan error)
	started := c.Session.work.Go(func() {
		err := fn()
		select {
		case result <- err:
		case <-ctx.Done():
			if c.Raw != nil {
				_ = c.Raw.Close() // nobody is left to hear of a failure
			}
		}
	})
	if !started {
		return wire.ErrDisconnected
	}
	select {
	case err := <-result:
		if err != nil && !wire.Refusal(err) && !c.Session.Alive() {
			return fmt.Errorf("%w: %w", wire.ErrDisconnected, err)
		}
		return err
	case <-ctx.Done():
		c.abandoned = true
		return fmt.Errorf("no answer from the broker: %w", ctx.Err())
	}
}

// Watch returns a context that ends, with the cause, when the channel closes.
func (c *Channel) Watch() context.Context { return c.life }

// Release offers the channel for reuse, or else closes it.
func (c *Channel) Release(ctx context.Context) {
	if c.abandoned || c.Raw.IsClosed() {
		return
	}
	select {
	case c.Session.slots.idle <- c:
		task.Signal(c.Session.slots.budget.freed)
	default:
		c.Close(ctx)
	}
}

// Close closes the channel, which hands back its unsettled deliveries. If the
// context ends first, the closing goes on.
func (c *Channel) Close(ctx context.Context) {
	_ = c.Call(ctx, func(ch *amqp.Channel) error { // it fails only if it is closed already
		defer func() { <-c.life.Done() }() // which frees its slot
		return ch.Close()
	})
}
