package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework/internal/assembly"
	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/relay"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// startTimeout bounds the start in Run and Listen, as fx bounds its own.
const startTimeout = 15 * time.Second

// App is a service's template and listeners, for one broker. It starts once and
// stops once, and its methods are safe for concurrent use.
type App struct {
	config    *config.Config
	log       *slog.Logger
	transport transport.Transport
	template  *template.Template
	listeners *listener.Container
	relays    []*relay.Relay
	lenient   bool

	phase         atomic.Int32
	closing       sync.Once
	closeTemplate func(context.Context) error
	detach        []func()
}

const (
	built int32 = iota
	starting
	running
	stopped
)

// New builds an application. It connects to nothing yet.
func New(cfg *config.Config, opts ...Option) (*App, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	cfg = new(*cfg) // the caller may go on to change its own
	plan := assembly.Plan{
		Topologies: []config.Topology{cfg.Topology}, Converters: map[string]message.Converter{}, Transport: transport.New,
	}
	for _, opt := range opts {
		opt(&plan)
	}
	if len(plan.Outboxes) > 0 {
		outlastOutages(cfg)
	}
	if plan.TLS == nil {
		if err := checkTLS(cfg); err != nil {
			return nil, err
		}
	}
	registry := topology.NewRegistry(cfg.Dynamic)
	for _, t := range plan.Topologies {
		if err := registry.Add(t); err != nil {
			return nil, err
		}
	}

	a := &App{config: cfg, log: cmp.Or(plan.Log, slog.Default()), lenient: plan.LateListeners}
	a.transport = plan.Transport(link.Options{Config: cfg, TLS: plan.TLS, Credentials: plan.Credentials, Log: a.log}, registry)
	shared := deps.Shared{
		Config: cfg, Transport: a.transport, Topology: registry, Codec: codec.New(plan.Converters, cfg.MaxInboundMessageBodySize), Log: a.log,
	}
	a.template, a.closeTemplate = friend.Of[template.Template]().New(shared, plan.SendMiddleware)
	a.listeners = listener.NewContainer(listener.Parts{
		Config: cfg, Transport: a.transport, Topology: registry, Template: a.template, Codec: shared.Codec,
		Middleware: plan.HandlerMiddleware, Observers: plan.Observers, Log: a.log,
		SkipPauses: plan.SkipPauses, Began: plan.Began, Ended: plan.Ended,
	})
	for _, attach := range plan.Outboxes {
		r, err := attach(shared, a.template)
		if err != nil {
			return nil, errors.Join(err, a.Stop(context.Background()))
		}
		a.relays = append(a.relays, r)
	}
	for _, attach := range plan.Attach {
		detach, err := attach(assembly.Gauges{Connections: a.transport.Connections, Listeners: a.listeners.Status, Relays: a.relays})
		if err != nil {
			return nil, errors.Join(err, a.Stop(context.Background()))
		}
		a.detach = append(a.detach, detach)
	}
	return a, nil
}

func checkTLS(cfg *config.Config) error {
	settings, err := cfg.TLS()
	if err == nil && cfg.AuthMechanism == config.AuthExternal && (settings == nil || len(settings.Certificates) == 0) {
		return errors.New("auth-mechanism: external needs a TLS client certificate, from ssl.certificate, ssl.key-store, ssl.bundle or framework.TLS")
	}
	return err
}

// Template returns the application's template.
func (a *App) Template() *template.Template { return a.template }

// Listen adds all of the listeners, or none. After the start it also starts
// them; during an outage they subscribe once the broker is back.
func (a *App) Listen(listeners ...listener.Listener) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	return a.listeners.Add(ctx, listeners...)
}

// Pause stops the listeners of that name as [App.Stop] would, until [App.Resume].
// One on a temporary queue stays subscribed, to keep the queue. A handler may
// pause or remove its own listener with the context that it was given; the call
// then returns without waiting.
func (a *App) Pause(ctx context.Context, name string) error { return a.listeners.Pause(ctx, name) }

// Resume starts the listeners of that name, after a pause or auto-startup: false.
func (a *App) Resume(ctx context.Context, name string) error { return a.listeners.Resume(ctx, name) }

// Remove stops the listeners of that name as [App.Stop] would, and forgets them.
func (a *App) Remove(ctx context.Context, name string) error { return a.listeners.Remove(ctx, name) }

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

// Stop lets running handlers finish for shutdown-timeout and then cancels them,
// settles, hands back what was not started, waits for open sends and
// disconnects. It hurries to end with the context. Calling it again does nothing.
func (a *App) Stop(ctx context.Context) error {
	return errors.Join(a.stopListening(ctx), a.disconnect(ctx))
}

// Run starts the application, waiting 15 seconds at most, and stops it when the
// context ends or the process is interrupted or terminated.
func (a *App) Run(ctx context.Context) error {
	ctx, unhook := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer unhook()
	start, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := a.Start(start); err != nil {
		return err
	}
	<-ctx.Done()
	unhook() // a second signal ends the process
	return a.Stop(context.WithoutCancel(ctx))
}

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

func (a *App) stopListening(ctx context.Context) error {
	a.phase.Store(stopped)
	return a.listeners.Stop(ctx)
}

func (a *App) disconnect(ctx context.Context) (err error) {
	a.closing.Do(func() {
		for _, r := range a.relays {
			r.Stop(ctx)
		}
		err = a.closeTemplate(ctx)
		for _, detach := range a.detach {
			detach()
		}
	})
	return err
}
