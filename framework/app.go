package framework

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework/internal/assembly"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/relay"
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
	listeners *consume.Container
	// describe binds a listener to this application.
	describe func(listener.Listener) (consume.Spec, error)
	relays   []*relay.Relay
	lenient  bool

	phase                      atomic.Int32
	stop, stopListeners, close once
	closeTemplate, awaitLog    func(context.Context) error
	detach                     []func()
}

// New builds an application. It connects to nothing yet.
func New(cfg *config.Config, opts ...Option) (*App, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	cfg = new(*cfg) // the caller may go on to change its own
	plan := assembly.Plan{
		Topologies: []config.Topology{cfg.Topology}, Converters: map[string]message.Converter{},
		Transport: transport.New, Until: time.Until,
	}
	for _, opt := range opts {
		opt(&plan)
	}
	if len(plan.Outboxes) > 0 {
		defaultToNoFailFast(cfg)
	}
	if plan.TLS == nil {
		if err := checkTLS(cfg); err != nil {
			return nil, err
		}
	}
	a := &App{config: cfg, lenient: plan.LateListeners}
	a.log, a.awaitLog = logs.Detach(cmp.Or(plan.Log, slog.Default()))
	a.stop.done, a.stopListeners.done, a.close.done = make(chan struct{}), make(chan struct{}), make(chan struct{})
	options := link.Options{Config: cfg, TLS: plan.TLS, Credentials: plan.Credentials, Log: a.log}
	shared, err := deps.Assemble(options, plan.Topologies, plan.Converters, plan.Transport)
	if err != nil {
		return nil, err
	}
	a.transport, shared.Telemetry = shared.Transport, plan.Telemetry
	if forwarding, ok := a.transport.(transport.Forwarding); ok {
		forwarding.LogInTrace(shared.InTrace)
	}
	a.template, a.closeTemplate = friend.Of[template.Template]().New(shared, plan.SendMiddleware)
	a.listeners = consume.NewContainer(consume.Environment{Shared: shared, Observers: plan.Observers, Until: plan.Until})
	a.describe = func(l listener.Listener) (consume.Spec, error) {
		return friend.Of[listener.Listener]().Spec(l, shared, a.template, plan.HandlerMiddleware)
	}
	for _, attach := range plan.Outboxes {
		r, err := attach(shared, a.template)
		if err != nil {
			return nil, errors.Join(err, a.Stop(context.Background()))
		}
		a.relays = append(a.relays, r)
	}
	for _, attach := range plan.Attach {
		detach, err := attach(assembly.Gauges{Addresses: cfg.Addresses, Connections: a.transport.Connections, Listeners: a.listeners.Status, Relays: a.relays})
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
	specs, failures := make([]consume.Spec, len(listeners)), make([]error, len(listeners))
	for i, l := range listeners {
		specs[i], failures[i] = a.describe(l)
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	return a.listeners.Add(ctx, specs...)
}

// Pause stops the listeners of that name as [App.Stop] would, until [App.Resume].
// One on a temporary queue stays subscribed, to keep the queue. A handler may
// pause or remove its own listener with the context that it was given: the call
// then returns without waiting, and no further message starts.
func (a *App) Pause(ctx context.Context, name string) error { return a.listeners.Pause(ctx, name) }

// Resume starts the listeners of that name, after a pause or auto-startup: false.
func (a *App) Resume(ctx context.Context, name string) error { return a.listeners.Resume(ctx, name) }

// Remove stops the listeners of that name as [App.Stop] would, and forgets them.
func (a *App) Remove(ctx context.Context, name string) error {
	err := a.listeners.Remove(ctx, name)
	if forwarding, ok := a.transport.(transport.Forwarding); ok {
		queues := map[string]bool{}
		for _, l := range a.listeners.Status() {
			for _, queue := range l.Queues {
				queues[queue] = true
			}
		}
		forwarding.KeepRetries(queues)
	}
	return err
}
