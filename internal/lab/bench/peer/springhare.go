package peer

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"testing/fstest"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/lab/bench/job"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// Load loads the settings, each a "key=value" below spring.rabbitmq, for the broker at url.
func Load(url string, settings ...string) (*config.Config, error) {
	// In an address, unlike a URL, a bare slash names the empty vhost.
	lines := append([]string{"spring.rabbitmq.addresses=" + strings.TrimSuffix(url, "/")}, settings...)
	text := strings.Join(lines, "\nspring.rabbitmq.")
	return config.Load(config.FS(fstest.MapFS{"application.properties": {Data: []byte(text)}}))
}

// springhare has its defaults, but for the job's workers, prefetch and batches.
type springhare struct {
	job       job.Job
	app       *framework.App
	listeners int
}

func newSpringhare(ctx context.Context, j job.Job) (*springhare, error) {
	prefetch := "auto"
	if j.Prefetch > 0 {
		prefetch = strconv.Itoa(j.Prefetch)
	}
	cfg, err := Load(j.URL,
		"listener.simple.prefetch="+prefetch,
		fmt.Sprint("listener.simple.concurrency=", max(j.Workers, 1)),
		fmt.Sprint("template.batch-size=", max(j.BatchSize, 1)))
	if err != nil {
		return nil, err
	}
	app, err := framework.New(cfg, Quiet())
	if err != nil {
		return nil, err
	}
	return &springhare{job: j, app: app}, app.Start(ctx)
}

func (s *springhare) listen(_ context.Context, handle func(int)) error {
	s.listeners++
	name := listener.Name(fmt.Sprint("listener-", s.listeners))
	if s.job.Typed {
		return s.app.Listen(listener.Handle(s.job.Queue, func(_ context.Context, m *listener.Message[job.Order]) error {
			handle(m.Body.ID)
			return nil
		}, name))
	}
	return s.app.Listen(listener.Handle(s.job.Queue, func(_ context.Context, m *listener.Message[[]byte]) error {
		handle(job.Number(m.Body))
		return nil
	}, name))
}

func (s *springhare) send(ctx context.Context, body any) error {
	return s.app.Template().Send(ctx, "", s.job.Queue, body)
}

//nolint:unparam // the bare loop can fail here
func (s *springhare) sendAsync(ctx context.Context, body any) (func() error, error) {
	pending := s.app.Template().SendAsync(ctx, "", s.job.Queue, body)
	return func() error { return pending.Wait(ctx) }, nil
}

func (s *springhare) serve(context.Context) error {
	return s.app.Listen(listener.Reply(s.job.Queue, func(_ context.Context, m *listener.Message[[]byte]) ([]byte, error) {
		return m.Body, nil
	}))
}

func (s *springhare) request(ctx context.Context, body any) ([]byte, error) {
	return template.Request[[]byte](ctx, s.app.Template(), "", s.job.Queue, body)
}

func (s *springhare) close() error { return s.app.Stop(context.Background()) }

// Quiet has Springhare log only its warnings and errors.
func Quiet() framework.Option {
	return framework.Logger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
}
