package listener

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

// subscribersAtOnce hides the round trips of starting many listeners.
const subscribersAtOnce = 16

// Parts are what package framework builds a container from.
type Parts struct {
	Config     *config.Config
	Transport  transport.Transport
	Topology   *topology.Registry
	Template   *template.Template
	Codec      *codec.Codec
	Middleware []Middleware
	// Observers hear of each outcome just before the broker does. They must not block.
	Observers []func(d *Delivery, outcome Outcome, cause error)
	Log       *slog.Logger

	// The rest is for the test kit. SkipPauses drops every wait that the settings ask for.
	SkipPauses bool
	// Began and Ended surround each attempt. A manual handler may have held on to the message.
	Began func(d *Delivery)
	Ended func(d *Delivery, err error, held bool)
}

// Container runs the listeners of one application. It is for package framework,
// whose App offers and documents the same methods.
type Container struct {
	commons

	// changing is held for the whole of a change, which may take as long as a handler.
	changing *semaphore.Weighted
	started  bool
	end      context.CancelFunc
	members  atomic.Pointer[[]*member] // the elements of a published slice never change
}

// commons are what the listeners of a container share.
type commons struct {
	parts Parts
	tally *tally
	life  context.Context // ends when Stop is called, to hurry other changes
	// aside holds work that may stop a listener, and so cannot be the listener's own.
	aside task.Group
}

// NewContainer returns a container with no listeners.
func NewContainer(parts Parts) *Container {
	c := &Container{commons: commons{parts: parts, tally: newTally()}, changing: semaphore.NewWeighted(1)}
	c.life, c.end = context.WithCancel(context.Background())
	c.members.Store(new([]*member))
	return c
}

// change runs fn while no other change does.
func (c *Container) change(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := task.Either(ctx, c.life)
	defer cancel()
	if err := c.changing.Acquire(ctx, 1); err != nil {
		if c.life.Err() != nil {
			return wire.ErrClosed
		}
		return err
	}
	defer c.changing.Release(1)
	return fn(ctx)
}

// Add adds all of the listeners or none, and starts them if the container has started.
func (c *Container) Add(ctx context.Context, listeners ...Listener) error {
	added := make([]*member, len(listeners))
	failures := make([]error, len(listeners))
	for i, l := range listeners {
		added[i], failures[i] = newMember(l, &c.commons)
	}
	defer c.dropTemporaryQueues(listeners...)
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return c.change(ctx, func(ctx context.Context) error {
		if c.started { // in an outage they are left to subscribe when it is over
			if err := c.start(ctx, added, !c.inOutage()); err != nil {
				return err
			}
		}
		c.members.Store(new(append(*c.members.Load(), added...)))
		return nil
	})
}

// dropTemporaryQueues forgets those that listeners declared and nobody listens
// to, or a reconnect would bring them back to fill up unread.
func (c *Container) dropTemporaryQueues(listeners ...Listener) {
	for _, l := range listeners {
		for _, queue := range l.declares {
			used := slices.ContainsFunc(*c.members.Load(), func(m *member) bool { return slices.Contains(m.queues, queue.Name) })
			if !used && (queue.Exclusive || queue.AutoDelete) {
				c.parts.Topology.RemoveQueue(queue.Name)
			}
		}
	}
}

func (c *Container) inOutage() bool {
	for _, connection := range c.parts.Transport.Connections() {
		if connection.Address == "" {
			return true
		}
	}
	return false
}

// Start starts every listener that is not paused, or none.
func (c *Container) Start(ctx context.Context) error {
	return c.change(ctx, func(ctx context.Context) error {
		c.started = true
		return c.start(ctx, *c.members.Load(), true)
	})
}

func (c *Container) start(ctx context.Context, members []*member, connect bool) (err error) {
	members = slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.paused.Load() })
	if len(members) == 0 {
		return nil
	}
	if connect {
		if connect, err = c.parts.Transport.Connect(ctx); err != nil {
			return err
		}
	}
	failures := make([]error, len(members))
	var subscribers errgroup.Group
	subscribers.SetLimit(subscribersAtOnce)
	for i, m := range members {
		r := newRun(m)
		m.current.Store(r)
		subscribers.Go(func() error {
			failures[i] = r.subscribe(ctx, connect)
			return nil
		})
	}
	_ = subscribers.Wait() // failures has them all
	if err := errors.Join(failures...); err != nil {
		return errors.Join(err, stop(ctx, members))
	}
	for _, m := range members {
		m.current.Load().gate.open()
		m.log.Info("listening", "queues", m.queues)
	}
	return nil
}

// stop stops the members side by side.
func stop(ctx context.Context, members []*member) error {
	failures := make([]error, len(members))
	var stopping sync.WaitGroup
	for i, m := range members {
		if r := m.current.Load(); r != nil {
			stopping.Go(func() {
				failures[i] = r.stop(ctx)
				m.current.Store(nil)
				m.log.Info("stopped listening")
			})
		}
	}
	stopping.Wait()
	return errors.Join(failures...)
}

// Stop stops every listener for good.
func (c *Container) Stop(ctx context.Context) error {
	c.end()
	_ = c.changing.Acquire(context.WithoutCancel(ctx), 1) // a change under way has just lost its context
	defer c.changing.Release(1)
	err := stop(ctx, *c.members.Load())

	c.aside.Close()
	ctx, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	if c.aside.Wait(ctx) != nil {
		c.parts.Log.Warn("an idle function is still running after its context was cancelled")
	}
	return err
}

// Status returns a snapshot of each listener, without waiting for anything.
func (c *Container) Status() []Status {
	members := *c.members.Load()
	all := make([]Status, len(members))
	for i, m := range members {
		all[i] = m.status()
	}
	return all
}
