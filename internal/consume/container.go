package consume

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// subscribersAtOnce hides the round trips of starting many listeners.
const subscribersAtOnce = 64

// Container runs the listeners of one application. Each call sets what some
// listeners should be doing, and then brings them to it.
type Container struct {
	env       Environment
	memory    memory
	isolation isolation
	// life ends when Stop is called.
	life context.Context
	end  context.CancelFunc
	// background holds the stops, and callbacks holds the idle functions.
	background, callbacks task.Group

	mu            sync.Mutex
	started       bool
	registrations []*registration // removed ones stay until they have stopped
}

// NewContainer returns a container with no listeners.
func NewContainer(env Environment) *Container {
	c := &Container{env: env, isolation: isolation{turn: make(chan struct{}, 1)}}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Add adds all of the listeners or none, and starts them if the container has started.
func (c *Container) Add(ctx context.Context, specs ...Spec) error {
	defer c.dropTemporaryQueues(specs...)
	added, failures := make([]*registration, len(specs)), make([]error, len(specs))
	for i, spec := range specs {
		added[i] = new(registration)
		if added[i].listener, failures[i] = resolve(spec, &c.env); failures[i] == nil && !added[i].settings.AutoStartup {
			added[i].desired = toPause
		}
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	c.mu.Lock()
	stopped := c.life.Err() != nil
	var leaving []*run // a new listener must not overtake one that is being removed from its queue
	for _, reg := range c.registrations {
		if r := reg.active(); r != nil && reg.desired == toRemove && slices.ContainsFunc(added, reg.sharesQueue) {
			leaving = append(leaving, r)
		}
	}
	if !stopped {
		c.registrations = append(c.registrations, added...)
	}
	c.mu.Unlock()
	if stopped {
		return wire.ErrClosed
	}
	if len(leaving) == 0 {
		return c.start(ctx, added, !c.inOutage(), toRemove)
	}
	c.later(func(ctx context.Context) error { return c.startAfter(ctx, leaving, added) }) // the caller may be one of their handlers
	return nil
}

// dropTemporaryQueues forgets those that listeners declared and nobody listens
// to, or a reconnect would bring them back to fill up unread.
func (c *Container) dropTemporaryQueues(specs ...Spec) {
	for _, spec := range specs {
		for _, queue := range spec.Declares {
			users := c.find(func(reg *registration) bool { return slices.Contains(reg.Queues, queue.Name) })
			if len(users) == 0 && (queue.Exclusive || queue.AutoDelete) {
				c.env.Topology.RemoveQueue(queue.Name)
			}
		}
	}
}

// find returns the listeners that match and have not been removed.
func (c *Container) find(match func(*registration) bool) []*registration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.registrations = slices.DeleteFunc(c.registrations, func(reg *registration) bool { return reg.desired == toRemove && reg.active() == nil })
	return slices.DeleteFunc(slices.Clone(c.registrations), func(reg *registration) bool { return reg.desired == toRemove || !match(reg) })
}

func (c *Container) all() []*registration { return c.find(func(*registration) bool { return true }) }

func (c *Container) inOutage() bool {
	for _, connection := range c.env.Transport.Connections() {
		if connection.Address == "" {
			return true
		}
	}
	return false
}

// Start starts every listener that is not paused, or none.
func (c *Container) Start(ctx context.Context) error {
	c.mu.Lock()
	c.started = true
	c.mu.Unlock()
	if c.life.Err() != nil {
		return wire.ErrClosed
	}
	return c.start(ctx, c.all(), true, toPause)
}

// start starts those of regs that should run and do not. Unless told to connect, it leaves
// them to subscribe once the broker is back. After a failure the desired state of each becomes otherwise.
func (c *Container) start(ctx context.Context, regs []*registration, connect bool, otherwise desiredState) (err error) {
	var runs []*run
	c.mu.Lock()
	for _, reg := range regs {
		if c.started && c.life.Err() == nil && reg.desired == toRun && reg.active() == nil {
			reg.latest = newRun(reg.listener, c)
			runs = append(runs, reg.latest)
		}
	}
	c.mu.Unlock()
	if len(runs) == 0 {
		return nil
	}
	if err = c.subscribe(ctx, runs, connect); err != nil {
		return errors.Join(err, awaitStop(ctx, c.setDesired(regs, otherwise, true)))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, reg := range regs {
		if r := reg.active(); slices.Contains(runs, r) && r.accepting.Err() == nil {
			if reg.desired == toRun {
				r.gate.open()
			}
			if r.settings.IdleEventInterval > 0 {
				c.callbacks.Go(func() { c.watchIdleness(r) })
			}
		}
	}
	return nil
}

func (c *Container) subscribe(ctx context.Context, runs []*run, connect bool) error {
	ctx, cancel := task.Either(ctx, c.life)
	defer cancel()
	var unconnected error
	if connect {
		connect, unconnected = c.env.Transport.Connect(ctx)
	}
	// All are verified before any subscribes, so that a start that is refused takes no message.
	if connect && unconnected == nil {
		if err := forEach(runs, func(r *run) error { return r.prepare(ctx) }); err != nil {
			for _, r := range runs {
				r.subscriptions.Done()
			}
			return err
		}
	}
	err := errors.Join(forEach(runs, func(r *run) error { return r.subscribe(ctx, connect) }), unconnected)
	if err == nil {
		for _, r := range runs {
			r.log.Info("listening", "queues", r.Queues)
		}
	}
	return err
}

// forEach calls fn for several runs at once, and returns every failure.
func forEach(runs []*run, fn func(*run) error) error {
	failures := make([]error, len(runs))
	var group errgroup.Group
	group.SetLimit(subscribersAtOnce)
	for i, r := range runs {
		group.Go(func() error {
			failures[i] = fn(r)
			return nil
		})
	}
	_ = group.Wait() // failures has them all
	return errors.Join(failures...)
}

// Stop stops every listener for good.
func (c *Container) Stop(ctx context.Context) error {
	c.mu.Lock()
	c.end()
	var runs []*run
	for _, reg := range c.registrations {
		if r := reg.active(); r != nil {
			r.stop(&c.background)
			runs = append(runs, r)
		}
	}
	c.mu.Unlock()
	return awaitStop(ctx, runs)
}

// Wait is for after Stop and the end of the connections. It waits for what only that could end.
func (c *Container) Wait(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	c.background.Close()
	c.callbacks.Close()
	_ = c.background.Wait(ctx) // Stop has told of any handler that holds it up
	if c.callbacks.Wait(ctx) != nil {
		c.env.Log.Warn("an idle function is still running after its context was cancelled")
	}
}
