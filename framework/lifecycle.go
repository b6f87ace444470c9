package framework

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/task"
)

const (
	built int32 = iota
	starting
	running
	stopping
	stopped
)

// Start connects, declares the topology and starts the listeners. It waits for
// an absent broker until the context ends, unless fail-fast is false. Wrong
// credentials, a conflicting declaration or a missing queue fail it at once. A
// failed start leaves the application stopped.
func (a *App) Start(ctx context.Context) error {
	if err := a.connect(ctx); err != nil {
		return err
	}
	return a.listen(ctx)
}

// Stop lets the listeners finish the messages that they hold, for shutdown-timeout
// at most. It then cancels their handlers, hands back the rest, waits for open sends
// and disconnects. It hurries to end with the context. A second call waits for the
// first, or for its own context.
//
// A handler may call Stop with the context that it was given, and the call then
// returns without waiting.
func (a *App) Stop(ctx context.Context) error {
	stop := func(ctx context.Context) error { return errors.Join(a.stopListening(ctx), a.disconnect(ctx)) }
	if !a.listeners.Owns(ctx) {
		return a.stop.do(ctx, stop)
	}
	a.beginStop()
	go func() { // Run, and any later Stop, waits for it
		if err := a.stop.do(context.Background(), stop); err != nil {
			a.log.Warn("the stop that a handler asked for was not clean", "error", err)
		}
	}()
	return nil
}

// Run starts the application, waiting 15 seconds at most, and stops it when the
// context ends or the process is interrupted or terminated. It also returns after [App.Stop].
func (a *App) Run(ctx context.Context) error {
	ctx, unhook := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer unhook()
	start, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := a.Start(start); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-a.stop.done:
	}
	unhook() // a second signal ends the process
	return a.Stop(context.WithoutCancel(ctx))
}

// logTimeout bounds a stop's wait for a log that blocks, since the stop's context may never end.
const logTimeout = 2 * time.Second

// The four steps of a life, which fx runs with other hooks in between.

func (a *App) connect(ctx context.Context) error {
	if !a.phase.CompareAndSwap(built, starting) {
		return errors.New("springhare: the application has been started or stopped before")
	}
	for _, notice := range a.config.Notices() {
		a.log.Info("configuration", "notice", notice)
	}
	for _, warning := range a.config.Warnings() {
		a.log.Warn("a setting gives up a guarantee", "setting", warning)
	}
	err := a.checkNamed()
	if err == nil {
		err = a.transport.Start(ctx)
	}
	if err == nil {
		err = a.startRelays(ctx)
	}
	return a.abandonStart(ctx, err)
}

// checkNamed refuses listener.named entries that match no listener, where no more are expected.
func (a *App) checkNamed() error {
	var names []string
	for _, l := range a.listeners.Status() {
		names = append(names, l.Name)
	}
	err := friend.Of[config.Config]().CheckListeners(a.config, names)
	if err != nil && (a.lenient || len(names) == 0) {
		a.log.Warn("settings name a listener that has not been added yet", "error", err)
		return nil
	}
	return err
}

func (a *App) listen(ctx context.Context) error {
	if err := a.listeners.Start(ctx); err != nil {
		return a.abandonStart(ctx, err)
	}
	a.phase.CompareAndSwap(starting, running)
	return nil
}

func (a *App) abandonStart(ctx context.Context, cause error) error {
	if cause == nil {
		return nil
	}
	return errors.Join(fmt.Errorf("springhare: start: %w", cause), a.Stop(ctx))
}

// beginStop makes the application unready.
func (a *App) beginStop() {
	for phase := a.phase.Load(); phase < stopping && !a.phase.CompareAndSwap(phase, stopping); {
		phase = a.phase.Load()
	}
}

func (a *App) stopListening(ctx context.Context) error {
	a.beginStop()
	return a.stopListeners.do(ctx, a.listeners.Stop)
}

func (a *App) disconnect(ctx context.Context) error {
	a.beginStop()
	return a.close.do(ctx, func(ctx context.Context) error {
		defer a.phase.Store(stopped)
		for _, r := range a.relays {
			r.Stop(ctx)
		}
		err := a.closeTemplate(ctx)
		a.listeners.Wait(ctx)
		for _, detach := range a.detach {
			detach()
		}
		ctx, cancel := task.Reserve(ctx, time.Second)
		defer cancel()
		ctx, giveUp := context.WithTimeout(ctx, logTimeout)
		defer giveUp()
		_ = a.awaitLog(ctx) // a log that blocks fails no stop
		return err
	})
}

// once runs a step for its first caller. Later ones wait for that, or for their own context.
type once struct {
	begun atomic.Bool
	done  chan struct{}
}

func (o *once) do(ctx context.Context, step func(context.Context) error) error {
	if !o.begun.Swap(true) {
		defer close(o.done)
		return step(ctx)
	}
	select {
	case <-o.done:
		return nil
	default:
	}
	select {
	case <-o.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("springhare: still stopping: %w", ctx.Err())
	}
}
