package listener_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func status(app *framework.App) listener.Status { return app.Health().Listeners[0] }

func TestSettingsInCodeYieldToNamedOnes(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	s := newStepper()
	app := r.Start(work+"listener: {simple: {prefetch: 9, concurrency: 9}, named: [{name: work, concurrency: 3}]}",
		s.listener(listener.Settings(func(l *config.Listener) { l.Prefetch, l.Concurrency = 2, 7 })))
	r.Fill("work", 20)
	r.AwaitReady("work", 14)
	testapp.Until(t, func() bool { return status(app).InFlight == 3 }, "three busy workers")
	assert.Equal(t, 3, status(app).Workers)
	close(s.finish)
}

func TestWorkersComeWithABacklogAndGoWithIt(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	s := newStepper()
	app := r.Start(work+"listener.simple: {prefetch: 1, max-concurrency: 64}", s.listener())
	r.Fill("work", 100)
	testapp.Until(t, func() bool { return status(app).InFlight == 64 }, "64 busy workers")
	assert.Equal(t, 64, status(app).Workers)
	close(s.finish)
	testapp.Until(t, func() bool { return len(s.started) == 100 && status(app).Workers == 1 }, "one worker")
}

func TestOneSlowHandlerStallsNoAck(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, r *testapp.Broker, work string) {
		release := make(chan struct{})
		l, seen := spy(func(m *number) error {
			if m.Body == 0 {
				<-release
			}
			return nil
		})
		r.Start(work+"listener.simple: {concurrency: 2, prefetch: 5}", l)
		r.Fill("work", 500)
		for range 499 {
			require.NotZero(t, testapp.Next(t, seen).Body)
		}
		close(release)
	})
}

func byRemainder(n int) listener.Option {
	return listener.OrderBy(func(m *number) string { return strconv.Itoa(m.Body % n) })
}

func TestOrderHoldsThroughFailuresAndStops(t *testing.T) {
	t.Parallel()
	const total, keys = 1500, 13
	for name, settings := range map[string]string{
		"requeue": "requeue-delay: 1ms, max-requeue-delay: 2ms",
		"retry":   "retry: {enabled: true, max-attempts: 50, initial-interval: 1ms}",
		"nack":    "requeue-delay: 1ms, max-requeue-delay: 2ms, acknowledge-mode: manual",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, r *testapp.Broker, work string) {
				var (
					mu     sync.Mutex
					random = rand.New(rand.NewPCG(1, 2))
					counts [keys]int
					done   atomic.Int64
				)
				l := listener.Handle("work", func(_ context.Context, m *number) error {
					mu.Lock()
					defer mu.Unlock()
					key := m.Body % keys
					if m.Redelivered && m.Body < key+keys*counts[key] {
						return m.Ack() // delivery is at least once
					}
					assert.Equal(t, key+keys*counts[key], m.Body)
					if random.IntN(10) == 0 {
						if name == "nack" {
							return m.Nack(true)
						}
						return errBoom
					}
					counts[key]++
					done.Add(1)
					return m.Ack()
				}, byRemainder(keys))
				app := r.Start(work+"listener.simple: {concurrency: 8, prefetch: 10, "+settings+"}", l)
				r.Fill("work", total)
				for _, mark := range []int64{total / 3, 2 * total / 3, total} {
					testapp.Until(t, func() bool { return done.Load() >= mark }, "%d messages", mark)
					require.NoError(t, app.Pause(testapp.Context(t), "work"))
					require.NoError(t, app.Resume(testapp.Context(t), "work"))
				}
			})
		})
	}
}

func TestASingleActiveConsumerHandsOverInOrder(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	const total, keys, replicas = 3000, 50, 4
	var (
		counts [keys]atomic.Int64
		done   atomic.Int64
		apps   []*framework.App
	)
	for range replicas {
		apps = append(apps, r.Start("topology.queues: [{name: work, type: quorum, single-active-consumer: true}]\nlistener.simple: {concurrency: 16, prefetch: 4}",
			listener.Handle("work", func(_ context.Context, m *number) error {
				assert.Equal(t, int64(m.Body/keys), counts[m.Body%keys].Add(1)-1)
				done.Add(1)
				return nil
			}, byRemainder(keys))))
	}
	r.Fill("work", total)
	for i, app := range apps {
		testapp.Until(t, func() bool { return done.Load() >= int64(total*(i+1)/replicas) }, "replica %d's share", i)
		require.NoError(t, app.Stop(testapp.Context(t)))
	}
}

func TestAStuckKeyHoldsBackNoOther(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == 0 {
			return errBoom
		}
		return nil
	}, byRemainder(2))
	r.Start(work+"listener.simple: {requeue-delay: 20m, max-requeue-delay: 20m}", l) // with a single worker
	r.Fill("work", 100)
	assert.Zero(t, testapp.Next(t, seen).Body)
	for i := 1; i < 100; i += 2 {
		require.Equal(t, i, testapp.Next(t, seen).Body)
	}
}

func TestParkingFreesAKey(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(fail[int], listener.OrderBy(func(m *number) string {
		if m.Body == 2 {
			panic("no key")
		}
		return "all"
	}))
	r.Start(work+"listener.simple.retry.delays: [1ms, 1ms]", l)
	r.Fill("work", 3)
	for _, want := range [][2]int{{0, 1}, {0, 2}, {0, 3}, {1, 1}, {1, 2}, {1, 3}} {
		m := testapp.Next(t, seen)
		assert.Equal(t, want, [2]int{m.Body, m.Attempt})
	}
	r.AwaitReady("work.dlq", 3)
}

func TestMistakesAreRefusedAtListen(t *testing.T) {
	t.Parallel()
	r := testapp.At(t, "amqp://127.0.0.1:1") // never dialled
	handle := func(queue string, opts ...listener.Option) listener.Listener {
		return listener.Handle(queue, func(context.Context, *listener.Message[string]) error { return nil }, opts...)
	}
	for want, l := range map[string]listener.Listener{
		"OrderBy takes a Message[int]": handle("work", byRemainder(2)),
		"concurrency":                  handle("work", listener.Settings(func(l *config.Listener) { l.Concurrency = 0 })),
		"has no name":                  handle(""),
		"NO_SUCH_VARIABLE":             handle("${NO_SUCH_VARIABLE}"),
		"SendTo":                       handle("work", listener.SendTo("", "x")),
		"function is nil":              listener.Handle[int]("work", nil),
		"must come from Handle":        {},
	} {
		app := r.Build(r.Config(""))
		assert.ErrorContains(t, app.Listen(handle("fine"), l), want)
		assert.Empty(t, app.Health().Listeners)
	}
}

func TestAutoPrefetchGrowsForAFastHandlerAndShrinksForASlowOne(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	const total = 6000
	var handled atomic.Int64
	step := make(chan struct{})
	app := r.Start("topology.queues: [{name: work, auto-delete: true}]\nlistener.simple.prefetch: auto",
		listener.Handle("work", func(context.Context, *number) error {
			if handled.Add(1) > 1000 {
				select {
				case <-step:
				case <-time.After(100 * time.Millisecond): // the handler's work
				}
			}
			return nil
		}, listener.Settings(func(l *config.Listener) { l.AutoStartup = false })))
	r.Fill("work", total)
	require.NoError(t, app.Resume(testapp.Context(t), "work"))

	testapp.Until(t, func() bool { return handled.Load() > 1000 }, "the fast part")
	testapp.Until(t, func() bool { return total-r.Ready("work")-int(handled.Load()) <= 2 }, "a small window")
	close(step)
	testapp.Until(t, func() bool { return handled.Load() == total }, "every message, so the queue survived")
}

func TestAutoPrefetchIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	release := make(chan struct{})
	l, seen := spy(func(m *listener.Message[[]byte]) error {
		if len(m.Body) > 100 {
			<-release
			assert.Len(t, m.Body, 100_000)
		}
		return nil
	})
	r.Start(work+"listener.simple: {prefetch: auto, max-prefetch-size: 1MB}", l)
	r.Fill("work", 3000)
	for range 3000 {
		testapp.Next(t, seen)
	}
	large := make([]amqp.Publishing, 100)
	for i := range large {
		large[i].Body = make([]byte, 100_000)
	}
	r.Publish("work", large...)
	testapp.Until(t, func() bool { return r.Ready("work") >= 89 }, "at most a megabyte held")
	close(release)
	for range large {
		testapp.Next(t, seen)
	}
}

func TestRateLimitIsNotExceeded(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(succeed[int])
	r.Start(work+"listener.simple: {rate-limit: 200/s, concurrency: 8}", l)
	start := time.Now()
	r.Fill("work", 62)
	for range 62 {
		testapp.Next(t, seen)
	}
	assert.GreaterOrEqual(t, time.Since(start), 300*time.Millisecond, "two at once, and then 60 at 5 ms each")
}

func TestAnOpenBreakerOnlyProbes(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	var down atomic.Bool
	var failed, handled atomic.Int64
	down.Store(true)
	app := r.Start(work+"listener.simple: {concurrency: 4, default-requeue-rejected: false, breaker: {enabled: true, window: 10, probe-interval: 50ms}}",
		listener.Handle("work", func(context.Context, *number) error {
			if down.Load() {
				failed.Add(1)
				return errBoom
			}
			handled.Add(1)
			return nil
		}))
	began := time.Now()
	r.Fill("work", 2000)
	testapp.Until(t, func() bool { return failed.Load() >= 20 }, "some probes")
	assert.GreaterOrEqual(t, time.Since(began), 450*time.Millisecond, "six that open it, three already running, and the rest in turn")
	assert.Equal(t, listener.BreakerOpen, status(app).State)

	down.Store(false)
	testapp.Until(t, func() bool { return handled.Load()+failed.Load() == 2000 }, "the rest")
	r.AwaitReady("work.dlq", int(failed.Load()))
	assert.Equal(t, listener.Running, status(app).State)
	assert.Equal(t, []int{1, 1}, []int{r.Log.Count("breaker open"), r.Log.Count("breaker closed")})
}
