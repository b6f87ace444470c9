package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

// service is a service's configuration, as the tool uses it.
type service struct {
	*config.Config
	// topology is the configuration's. The tool's connections know nothing of it, and so declare nothing.
	topology *topology.Registry
}

func (g *globals) service() (service, error) {
	cfg, err := g.load()
	if err != nil {
		return service{}, err
	}
	cfg.ConnectionName, cfg.FailFast = "springhare", false
	// An operator is told what became of a message, whatever the service makes do with.
	cfg.Template.Confirm, cfg.Template.Mandatory, cfg.Template.BatchSize = true, true, 1
	cfg.Template.Compression, cfg.Template.MaxInFlight = config.CompressionNone, config.Default().Template.MaxInFlight
	s := service{cfg, topology.NewRegistry(cfg.Dynamic)}
	return s, s.topology.Add(cfg.Topology)
}

// broker is the connection of one command.
type broker struct {
	deps.Shared
	session  *link.Session
	template *template.Template
}

// connect lends work a connection that declares nothing by itself.
func (s service) connect(ctx context.Context, work func(broker) error) error {
	tls, err := s.TLS()
	if err != nil {
		return err
	}
	shared, err := deps.Assemble(link.Options{Config: s.Config, TLS: tls, Log: slog.New(slog.DiscardHandler)}, nil, nil, transport.New)
	if err != nil {
		return err
	}
	s.topology.IsolateLike(shared.Topology)
	tmpl, disconnect := friend.Of[template.Template]().New(shared, nil)
	b := broker{Shared: shared, template: tmpl}
	defer func() {
		farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = disconnect(farewell) // work has had the outcome of every send that matters
	}()

	if b.session, err = s.dial(ctx, b.Transport); err != nil {
		return fmt.Errorf("%w at %s, virtual host %q: %w", wire.ErrDisconnected, strings.Join(s.Addresses, ", "), s.VirtualHost, err)
	}
	return work(b)
}

// dial tries each address once. Only one that is silent is waited for.
func (s service) dial(ctx context.Context, t transport.Transport) (*link.Session, error) {
	ctx, cancel := task.Within(ctx, s.ConnectionTimeout)
	defer cancel()
	var session *link.Session
	err := t.Start(ctx)
	if status := t.Connections()[0]; err == nil && status.Connects == 0 {
		err = status.Err
	}
	if err == nil {
		session, err = t.Session(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer in %s (connection-timeout)", s.ConnectionTimeout)
	}
	return session, err
}
