package scale

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing/fstest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/lab/bench/job"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

type raw = listener.Message[[]byte]

const sixteenWorkers = "listener.simple.concurrency=16"

var errStorm = errors.New("the database is away")

// Features returns the suite.
func Features() []Feature {
	const messages = "messages"
	return []Feature{
		{Name: "config", Count: 500, Unit: "queues and listeners", run: (*trial).configuration},
		{Name: "start", Count: 50, Unit: "listeners", run: (*trial).listeners},
		{Name: "request", Count: 5000, Unit: "requests", run: (*trial).requests},
		{Name: "poll", Count: 500, Unit: messages, run: (*trial).polls},
		{Name: "batch-listener", Count: 20_000, Unit: messages, run: (*trial).batches},
		{Name: "ordered", Count: 100_000, Unit: "keys", run: (*trial).ordered},
		{Name: "fail/requeue", Count: 5000, Unit: messages, run: failOnce("requeue-delay=10ms")},
		{Name: "fail/in-place", Count: 5000, Unit: messages, run: failOnce("retry.enabled=true", "retry.initial-interval=1ms")},
		{Name: "fail/delays", Count: 5000, Unit: messages, run: failOnce("retry.delays=100ms")},
		{Name: "fail/park", Count: 5000, Unit: messages, run: (*trial).parking},
		{Name: "delayed-send", Count: 3000, Unit: messages, run: streaming(smallBody, nil, template.Delay(375*time.Millisecond))},
		{Name: "compression/off", Count: 2000, Unit: "8 KiB bodies", run: streaming(8<<10, nil)},
		{
			Name: "compression/gzip", Count: 2000, Unit: "8 KiB bodies", Baseline: "compression/off",
			run: streaming(8<<10, []string{"template.compression=gzip"}),
		},
		{Name: "max-concurrency/1-to-64", Count: 3000, Unit: "in the backlog", Partial: true, run: (*trial).rampUp},
		{Name: "rate-limit/1000", Count: 500, Unit: messages, run: (*trial).rateLimit},
		{Name: "telemetry/off", Count: 10_000, Unit: messages, run: streaming(smallBody, nil)},
		{Name: "telemetry/on", Count: 10_000, Unit: messages, Baseline: "telemetry/off", run: (*trial).observed},
	}
}

func (t *trial) note(_ context.Context, m *raw) error {
	t.tally.Add(job.Number(m.Body))
	return nil
}

func (t *trial) configuration(ctx context.Context) error {
	var named, queues strings.Builder
	for i := range t.Count {
		fmt.Fprintf(&named, "    - {name: q%d, concurrency: 4, prefetch: \"${PREFETCH:50}\", retry: {delays: [5s, 1m]}}\n", i)
		fmt.Fprintf(&queues, "    - {name: q%d, type: quorum, bindings: [{exchange: shop, key: order.%[1]d}]}\n", i)
	}
	yaml := "spring.rabbitmq:\n  listener.named:\n" + named.String() + "  topology.queues:\n" + queues.String()
	files := fstest.MapFS{"application.yml": {Data: []byte(yaml)}}
	return t.time(ctx, func() error {
		cfg, err := config.Load(config.FS(files))
		if err != nil {
			return err
		}
		for i := range cfg.Topology.Queues {
			t.tally.Add(i)
		}
		return nil
	})
}

// listeners times declaring a classic queue for each listener, and subscribing.
func (t *trial) listeners(ctx context.Context) error {
	settings, listeners := make([]string, t.Count), make([]listener.Listener, t.Count)
	for i := range t.Count {
		settings[i] = fmt.Sprintf("topology.queues[%d].name=q%d", i+1, i)
		listeners[i] = listener.Handle(fmt.Sprint("q", i), t.note)
	}
	if err := t.build(settings...); err != nil {
		return err
	}
	return t.time(ctx, func() error {
		if err := errors.Join(t.app.Listen(listeners...), t.app.Start(ctx)); err != nil {
			return err
		}
		for i, status := range t.app.Health().Listeners {
			if status.State != listener.Running {
				return fmt.Errorf("%s is %s", status.Name, status.State)
			}
			t.tally.Add(i)
		}
		return nil
	})
}

func (t *trial) requests(ctx context.Context) error {
	const callers = 64
	if err := t.start(ctx, fmt.Sprint("listener.simple.concurrency=", callers)); err != nil {
		return err
	}
	echo := listener.Reply(queue, func(_ context.Context, m *listener.Message[int]) (int, error) { return m.Body, nil })
	if err := t.app.Listen(echo); err != nil {
		return err
	}
	return t.time(ctx, func() error {
		var group errgroup.Group
		for caller := range callers {
			group.Go(func() error {
				for number := caller; number < t.Count; number += callers {
					reply, err := template.Request[int](ctx, t.app.Template(), "", queue, number)
					if err != nil {
						return err
					}
					t.tally.Add(reply)
				}
				return nil
			})
		}
		return group.Wait()
	})
}

func (t *trial) polls(ctx context.Context) error {
	if err := t.backlog(ctx); err != nil {
		return err
	}
	return t.time(ctx, func() error {
		for t.tally.Count() < t.Count {
			if _, err := template.Receive(ctx, t.app.Template(), queue, func(_ context.Context, m *template.Received[[]byte]) error {
				t.tally.Add(job.Number(m.Body))
				return nil
			}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *trial) batches(ctx context.Context) error {
	return t.drain(ctx, listener.Batch(queue, func(_ context.Context, batch []*raw) error {
		for _, m := range batch {
			t.tally.Add(job.Number(m.Body))
		}
		return nil
	}))
}

// ordered gives each message a key of its own.
func (t *trial) ordered(ctx context.Context) error {
	t.Size = 64
	key := listener.OrderBy(func(m *raw) string { return strconv.Itoa(job.Number(m.Body)) })
	return t.drain(ctx, listener.Handle(queue, t.note, key), sixteenWorkers)
}

// failOnce fails each message's first attempt, under settings below listener.simple.
func failOnce(settings ...string) func(*trial, context.Context) error {
	return func(t *trial, ctx context.Context) error {
		all := []string{sixteenWorkers}
		for _, setting := range settings {
			all = append(all, "listener.simple."+setting)
		}
		return t.drain(ctx, listener.Handle(queue, func(ctx context.Context, m *raw) error {
			if m.Attempt == 1 {
				return errStorm
			}
			return t.note(ctx, m)
		}), all...)
	}
}

// parking is timed until the parking queue holds every message.
func (t *trial) parking(ctx context.Context) error {
	if err := t.backlog(ctx, sixteenWorkers); err != nil {
		return err
	}
	return t.time(ctx, func() error {
		if err := t.app.Listen(listener.Handle(queue, func(_ context.Context, m *raw) error {
			t.tally.Add(job.Number(m.Body))
			return listener.Reject(errStorm)
		})); err != nil {
			return err
		}
		return errors.Join(t.tally.Wait(ctx), t.awaitDepth(ctx, queue+".dlq", t.Count))
	})
}

func streaming(size int, settings []string, opts ...template.Option) func(*trial, context.Context) error {
	return func(t *trial, ctx context.Context) error { return t.stream(ctx, size, settings, opts...) }
}

// rampUp times a listener from meeting a backlog until 64 calls of a 50 ms handler run at once.
func (t *trial) rampUp(ctx context.Context) (err error) {
	const workers = 64
	if err := t.backlog(ctx, fmt.Sprint("listener.simple.max-concurrency=", workers)); err != nil {
		return err
	}
	waiting, reached := context.WithCancel(ctx)
	defer reached()
	var running, peak atomic.Int32
	slow := listener.Handle(queue, func(ctx context.Context, m *raw) error {
		if running.Add(1) == workers {
			peak.Store(workers)
			reached()
		}
		defer running.Add(-1)
		select {
		case <-time.After(50 * time.Millisecond):
		case <-waiting.Done():
		}
		if t.tally.Add(job.Number(m.Body)); t.tally.Count() == t.Count {
			reached()
		}
		return nil
	})
	t.result, err = job.Measure(t.Job, func() error {
		if err := t.app.Listen(slow); err != nil {
			return err
		}
		if <-waiting.Done(); peak.Load() < workers {
			return fmt.Errorf("the listener never had %d workers", workers)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.tally.Wait(ctx)
}

// rateLimit is timed from the first message, so that its rate shows the limiter's accuracy.
func (t *trial) rateLimit(ctx context.Context) error {
	err := t.drain(ctx, listener.Handle(queue, t.note), sixteenWorkers, "listener.simple.rate-limit=1000/s")
	t.result.Elapsed = time.Since(time.Unix(0, t.tally.FirstAt()))
	return err
}
