package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/springhare/springhare/internal/wire"
)

// registration is a listener with its desired state. The container's lock guards it.
type registration struct {
	*listener
	desired desiredState
	latest  *run
}

type desiredState uint8

const (
	toRun desiredState = iota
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

func (reg *registration) sharesQueue(other *registration) bool {
	return slices.ContainsFunc(reg.Queues, func(q string) bool { return slices.Contains(other.Queues, q) })
}

// callerKey finds, in the context that a listener's function is given, whose it is.
type callerKey struct{}

type caller struct {
	container *Container
	run       *run // nil for an idle function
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

func (c *Container) change(ctx context.Context, name string, desired desiredState) error {
	regs := c.find(func(reg *registration) bool { return reg.Name == name })
	switch {
	case c.life.Err() != nil:
		return wire.ErrClosed
	case len(regs) == 0:
		return fmt.Errorf("%w: %q", ErrUnknown, name)
	}
	stopping := c.setDesired(regs, desired, false)
	for _, reg := range regs {
		c.dropTemporaryQueues(reg.Spec)
	}
	reconcile := func(ctx context.Context) error {
		if desired == toRun {
			return c.startAfter(ctx, stopping, regs)
		}
		return awaitStop(ctx, stopping)
	}

	// A handler cannot wait for its own listener, and wants no further message to start.
	switch own, _ := ctx.Value(callerKey{}).(caller); {
	case slices.Contains(stopping, own.run):
		own.run.abandon()
		c.later(reconcile)
		return nil
	case desired == toPause:
		return errors.Join(reconcile(ctx), c.awaitCalls(ctx, regs, own.run))
	}
	return reconcile(ctx)
}

// later makes a change that its caller cannot wait for. The stops that it waits for have their own limits.
func (c *Container) later(change func(context.Context) error) {
	c.background.Go(func() {
		if err := change(context.Background()); err != nil && c.life.Err() == nil {
			c.env.Log.Warn("a change of listeners failed in the background", "error", err)
		}
	})
}

// startAfter starts regs once the runs have stopped. After a failure they are paused.
func (c *Container) startAfter(ctx context.Context, stopping []*run, regs []*registration) error {
	for _, r := range stopping {
		select {
		case <-r.done:
		case <-ctx.Done():
			c.setDesired(regs, toPause, false)
			return ctx.Err()
		}
	}
	return c.start(ctx, regs, !c.inOutage(), toPause)
}

// setDesired sets what listeners should be doing, and returns those of their runs that are stopping.
// A pause keeps the subscription to a temporary queue, which could go with it, unless forced.
func (c *Container) setDesired(regs []*registration, desired desiredState, force bool) (stopping []*run) {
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
