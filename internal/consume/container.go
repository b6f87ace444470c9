package consume

import (
	"context"
	"errors"
	"fmt"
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

// registration is a listener with its desired state. The container's lock guards it.
type registration struct {
	*listener
	desired desire
	latest  *run
}

type desire uint8

const (
	toRun desire = iota
	toPause
	toRemove
)

// active returns the run that has not finished, or nil.
func (reg *registration) active() *run {
	if reg.latest != nil {
		select {
		case <-reg.latest.done:
			reg.latest = nil
		default:
		}
	}
	return reg.latest
}

// callerKey finds, in the context that a listener's function is given, whose it is.
type callerKey struct{}

type caller struct {
	container *Container
	run       *run // nil for an idle function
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
	if !stopped {
		c.registrations = append(c.registrations, added...)
	}
	c.mu.Unlock()
	if stopped {
		return wire.ErrClosed
	}
	return c.start(ctx, added, !c.inOutage(), toRemove)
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
// them to subscribe once the broker is back. After a failure they all get the desire otherwise.
func (c *Container) start(ctx context.Context, regs []*registration, connect bool, otherwise desire) (err error) {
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
		return errors.Join(err, hurry(ctx, c.desire(regs, otherwise, true)))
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

// desire sets what listeners should be doing, and returns those of their runs that are stopping.
// A pause keeps the subscription to a temporary queue, which could go with it, unless forced.
func (c *Container) desire(regs []*registration, desired desire, force bool) (stopping []*run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, reg := range regs {
		before := reg.desired
		if before != toRemove {
			reg.desired = desired
		}
		r := reg.active()
		switch {
		case r == nil:
			continue
		case reg.desired == toRun:
			if before == toPause {
				r.gate.open()
			}
		case reg.desired == toPause && reg.temporary() && !force:
			r.gate.shut()
		default:
			r.stop(&c.background)
		}
		if r.accepting.Err() != nil {
			stopping = append(stopping, r)
		}
	}
	return stopping
}

// hurry waits for runs to stop, side by side.
func hurry(ctx context.Context, runs []*run) error {
	failures := make([]error, len(runs))
	var waiting sync.WaitGroup
	for i, r := range runs {
		waiting.Go(func() { failures[i] = r.hurry(ctx) })
	}
	waiting.Wait()
	return errors.Join(failures...)
}

// Pause stops the listeners of that name until Resume.
func (c *Container) Pause(ctx context.Context, name string) error {
	return c.change(ctx, name, toPause)
}

// Resume starts the listeners of that name that are paused.
func (c *Container) Resume(ctx context.Context, name string) error { return c.change(ctx, name, toRun) }

// Remove stops and forgets the listeners of that name.
func (c *Container) Remove(ctx context.Context, name string) error {
	return c.change(ctx, name, toRemove)
}

func (c *Container) change(ctx context.Context, name string, desired desire) error {
	regs := c.find(func(reg *registration) bool { return reg.Name == name })
	switch {
	case c.life.Err() != nil:
		return wire.ErrClosed
	case len(regs) == 0:
		return fmt.Errorf("%w: %q", ErrUnknown, name)
	}
	stopping := c.desire(regs, desired, false)
	for _, reg := range regs {
		c.dropTemporaryQueues(reg.Spec)
	}
	reconcile := func(ctx context.Context) error {
		if desired != toRun {
			return hurry(ctx, stopping)
		}
		for _, r := range stopping {
			select {
			case <-r.done:
			case <-ctx.Done():
				c.desire(regs, toPause, false)
				return ctx.Err()
			}
		}
		return c.start(ctx, regs, !c.inOutage(), toPause)
	}

	// A handler cannot wait for its own listener, and wants no further message to start.
	own, _ := ctx.Value(callerKey{}).(caller)
	if !slices.Contains(stopping, own.run) {
		if desired == toPause {
			return errors.Join(reconcile(ctx), c.awaitCalls(ctx, regs, own.run))
		}
		return reconcile(ctx)
	}
	own.run.abandon()
	c.background.Go(func() {
		if err := reconcile(context.Background()); err != nil && c.life.Err() == nil {
			own.run.log.Warn("the change that the handler asked for failed", "error", err)
		}
	})
	return nil
}

// awaitCalls waits for the handlers of listeners that have paused and stay subscribed, except for those of own.
func (c *Container) awaitCalls(ctx context.Context, regs []*registration, own *run) (failures error) {
	for _, reg := range regs {
		c.mu.Lock()
		r := reg.active()
		c.mu.Unlock()
		if r == nil || r == own || r.accepting.Err() != nil {
			continue
		}
		quiet := func() bool { return r.pool.inFlight.Load() == 0 || !r.gate.isShut() }
		limited, cancel := context.WithTimeout(ctx, r.settings.ShutdownTimeout)
		eventually(limited, quiet)
		if cancel(); !quiet() {
			failures = errors.Join(failures, fmt.Errorf("listener %q is paused, but a handler is still running: %w", r.Name, context.Cause(limited)))
		}
	}
	return failures
}

// Owns reports whether ctx is one that the container gave to a listener's function.
// That listener starts no further message.
func (c *Container) Owns(ctx context.Context) bool {
	own, _ := ctx.Value(callerKey{}).(caller)
	if own.container == c && own.run != nil {
		own.run.abandon()
	}
	return own.container == c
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
	return hurry(ctx, runs)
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
