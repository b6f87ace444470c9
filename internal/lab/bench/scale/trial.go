// Package scale times Springhare's features one by one, at a size that the caller chooses.
package scale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/lab/bench/job"
	"github.com/springhare/springhare/internal/lab/bench/peer"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

const (
	queue     = "work"
	smallBody = 256
)

// Feature is something to time.
type Feature struct {
	Name string
	// Count is the smaller size, and Unit what it counts.
	Count int
	Unit  string
	// Baseline may name the feature that does the same work without this one.
	Baseline string
	// Partial is set if the clock stops before all Count are through.
	Partial bool

	run func(*trial, context.Context) error
}

// trial is one run of a feature, which must add each number below Count to the tally.
type trial struct {
	job.Job
	tally   *job.Tally
	conn    *amqp.Connection
	options []framework.Option
	app     *framework.App
	result  job.Result
}

// Run measures the job's feature, on an empty vhost.
func Run(ctx context.Context, j job.Job) (job.Result, error) {
	j.Queue, j.Size = queue, smallBody
	t := &trial{Job: j, tally: job.NewTally(j.Count)}
	var err error
	if t.conn, err = amqp.Dial(j.URL); err != nil {
		return job.Result{}, err
	}
	defer t.conn.Close()
	for _, f := range Features() {
		if f.Name == j.Feature {
			err := errors.Join(f.run(t, ctx), t.finish(ctx))
			t.result.Count = t.tally.Count()
			return t.result, err
		}
	}
	return job.Result{}, fmt.Errorf("no feature %q", j.Feature)
}

// build makes an application with one quorum queue. It formats its log, and discards it.
func (t *trial) build(settings ...string) error {
	cfg, err := peer.Load(t.URL, append(settings, "topology.queues[0].name="+queue, "topology.queues[0].type=quorum")...)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(io.Discard, nil))
	t.app, err = framework.New(cfg, append(t.options, framework.Logger(log))...)
	return err
}

func (t *trial) start(ctx context.Context, settings ...string) error {
	if err := t.build(settings...); err != nil {
		return err
	}
	return t.app.Start(ctx)
}

// backlog starts the application and fills its queue.
func (t *trial) backlog(ctx context.Context, settings ...string) error {
	if err := t.start(ctx, settings...); err != nil {
		return err
	}
	return job.Fill(ctx, t.conn, t.Job)
}

// time measures from the start of work until the tally is full.
func (t *trial) time(ctx context.Context, work func() error) (err error) {
	t.result, err = job.Measure(t.Job, func() error {
		if err := work(); err != nil {
			return err
		}
		return t.tally.Wait(ctx)
	})
	return err
}

// drain times a listener on a backlog.
func (t *trial) drain(ctx context.Context, l listener.Listener, settings ...string) error {
	if err := t.backlog(ctx, settings...); err != nil {
		return err
	}
	return t.time(ctx, func() error { return t.app.Listen(l) })
}

// stream times typed messages from asynchronous sends to a listener.
func (t *trial) stream(ctx context.Context, size int, settings []string, opts ...template.Option) error {
	t.Size, t.Typed = size, true
	if err := t.start(ctx, settings...); err != nil {
		return err
	}
	if err := t.app.Listen(listener.Handle(queue, func(_ context.Context, m *listener.Message[job.Order]) error {
		t.tally.Add(m.Body.ID)
		return nil
	})); err != nil {
		return err
	}
	return t.time(ctx, func() error {
		return job.Pipeline(t.Job, func(body any) (func() error, error) {
			pending := t.app.Template().SendAsync(ctx, "", queue, body, opts...)
			return func() error { return pending.Wait(ctx) }, nil
		})
	})
}

// finish stops the application, and checks that it left its queue empty.
func (t *trial) finish(ctx context.Context) error {
	if t.app == nil {
		return nil
	}
	if err := t.app.Stop(ctx); err != nil {
		return err
	}
	return t.awaitDepth(ctx, queue, 0)
}

func (t *trial) awaitDepth(ctx context.Context, queue string, depth int) error {
	ch, err := t.conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return job.AwaitDepth(ctx, ch, queue, depth)
}
