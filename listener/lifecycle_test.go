package listener_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestStopFinishesTheWindow(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"auto", "manual", "none"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, r *testapp.Broker, work string) {
				s := newStepper()
				app := r.Start(work+"listener.simple: {concurrency: 4, prefetch: 5, acknowledge-mode: "+mode+"}", s.listener())
				r.Fill("work", 50)
				held := map[string]int{"auto": 20, "manual": 20, "none": 50}[mode]
				r.AwaitReady("work", 50-held)
				testapp.Until(t, func() bool { return len(s.started) == 4 }, "four running handlers")
				stopped := make(chan error)
				go func() { stopped <- app.Stop(testapp.Context(t)) }()
				testapp.Until(t, func() bool { return status(app).State == listener.Stopped }, "the stop to begin")
				assert.Equal(t, []bool{true, false}, []bool{app.Health().Live, app.Health().Ready})
				close(s.finish)
				require.NoError(t, testapp.Next(t, stopped))
				assert.GreaterOrEqual(t, len(s.started), held)
				r.AwaitReady("work", 50-len(s.started))
				for _, left := range r.Take("work", 50-len(s.started)) {
					assert.False(t, left.Redelivered)
				}
			})
		})
	}
}

func TestAStopUnderLoadReturnsNothingToAQuorumQueue(t *testing.T) {
	t.Parallel()
	for _, workers := range []string{"1", "4"} {
		t.Run(workers, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			var handled, redelivered atomic.Int64
			app := r.Start("topology.queues: [{name: work, type: quorum}]\nlistener.simple: {auto-startup: false, prefetch: 5, concurrency: "+workers+"}",
				listener.Handle("work", func(_ context.Context, m *number) error {
					if handled.Add(1); m.Redelivered {
						redelivered.Add(1)
					}
					return nil
				}))
			for range 20 {
				goal := handled.Load() + 20
				r.Fill("work", max(300-r.Ready("work"), 0))
				require.NoError(t, app.Resume(testapp.Context(t), "work"))
				testapp.Until(t, func() bool { return handled.Load() >= goal }, "some calls")
				require.NoError(t, app.Pause(testapp.Context(t), "work"))
			}
			assert.Zero(t, redelivered.Load())
		})
	}
}

func TestAHandlerCutShortParksNothing(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	started := make(chan struct{})
	app := r.Start(work+"listener.simple.shutdown-timeout: 10ms", listener.Handle("work", func(ctx context.Context, _ *number) error {
		close(started)
		<-ctx.Done()
		return listener.Reject(ctx.Err())
	}))
	r.Fill("work", 1)
	testapp.Next(t, started)
	require.NoError(t, app.Stop(testapp.Context(t)))
	r.AwaitReady("work", 1)
	assert.Equal(t, -1, r.Ready("work.dlq"))
}

func TestStopEndsDespiteAHandlerThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	started, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	app := r.Start(work+"listener.simple.shutdown-timeout: 1h", listener.Handle("work", func(context.Context, *number) error {
		close(started)
		<-release
		return nil
	}))
	r.Fill("work", 1)
	testapp.Next(t, started)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	assert.ErrorContains(t, app.Stop(ctx), "still being handled")
	r.AwaitReady("work", 1)
}

func TestPauseResumeAndRemove(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	l, seen := spy(succeed[int], listener.Name("mine"))
	app := r.Start(work+"listener.named: [{name: mine, auto-startup: false}]", l)
	assert.Equal(t, listener.Paused, status(app).State)
	assert.Len(t, app.Health().Connections, 1)

	for range 2 {
		r.Fill("work", 1)
		r.AwaitReady("work", 1)
		require.NoError(t, app.Resume(ctx, "mine"))
		assert.False(t, testapp.Next(t, seen).Redelivered)
		require.NoError(t, app.Pause(ctx, "mine"))
		assert.True(t, app.Health().Ready)
	}
	require.NoError(t, app.Resume(ctx, "mine"))
	require.NoError(t, app.Remove(ctx, "mine"))
	assert.ErrorIs(t, app.Pause(ctx, "mine"), listener.ErrUnknown)
	info, err := app.Template().Admin().Inspect(ctx, "work")
	require.NoError(t, err)
	assert.Zero(t, info)

	require.NoError(t, app.Stop(ctx))
	assert.ErrorIs(t, app.Listen(l), template.ErrClosed)
}

func TestAListenerCanStopItself(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work + "listener.simple: {shutdown-timeout: 1h, idle-event-interval: 10ms}")
	r.Fill("work", 10)
	require.NoError(t, app.Listen(listener.Handle("work", func(ctx context.Context, _ *number) error { return app.Pause(ctx, "work") })))
	r.AwaitReady("work", 9)
	assert.Equal(t, listener.Paused, status(app).State)

	r.Declare("quiet", nil)
	removed := make(chan error)
	require.NoError(t, app.Listen(listener.Handle("quiet", func(context.Context, *number) error { return nil },
		listener.OnIdle(func(ctx context.Context, idle listener.Idle) { removed <- app.Remove(ctx, idle.Listener) }))))
	require.NoError(t, testapp.Next(t, removed))
	assert.Len(t, app.Health().Listeners, 1)
}

func TestPauseKeepsAnAnonymousQueue(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	app := r.Start("")
	queue := config.AnonymousQueue(config.Binding{Exchange: "amq.fanout"})
	seen := make(chan int, 1)
	require.NoError(t, app.Listen(listener.Handle(queue.Name, func(_ context.Context, m *number) error {
		seen <- m.Body
		return nil
	}, listener.Declare(queue))))
	require.NoError(t, app.Pause(ctx, queue.Name))
	require.NoError(t, app.Template().Send(ctx, "amq.fanout", "", 5))
	assert.Empty(t, seen)
	require.NoError(t, app.Resume(ctx, queue.Name))
	assert.Equal(t, 5, testapp.Next(t, seen))
}

func TestARemovedListenersAnonymousQueueStaysAway(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	var network *proxy.Proxy
	network, r.URL = proxy.For(t, r.URL)
	queue := config.AnonymousQueue(config.Binding{Exchange: "amq.fanout"})
	app := r.Start("", listener.Handle(queue.Name, func(context.Context, *number) error { return nil }, listener.Declare(queue)))
	require.NoError(t, app.Remove(ctx, queue.Name))
	network.Reset()
	testapp.Until(t, func() bool { return app.Health().Connections[1].Reconnects > 0 }, "a reconnect")
	_, err := app.Template().Admin().Inspect(ctx, queue.Name)
	assert.ErrorIs(t, err, template.ErrNoQueue)
}

func TestSeveralQueuesAndOneThatComesLater(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Declare("work", nil)
	l, seen := spy(succeed[int], listener.AlsoFrom("${spring.rabbitmq.theirs}"))
	app := r.Start("dynamic: false\ntheirs: later\ntopology.queues: [{name: later}]\nlistener.simple.missing-queues-fatal: false", l)
	assert.Equal(t, listener.Subscribing, status(app).State)
	assert.Contains(t, status(app).Problem, `"later"`)
	r.Fill("work", 1)
	assert.Equal(t, "work", testapp.Next(t, seen).Queue)

	r.Declare("later", nil)
	r.Fill("later", 1)
	assert.Equal(t, "later", testapp.Next(t, seen).Queue)
	testapp.Until(t, func() bool { return app.Health().Ready }, "good health")
}

func TestAnExclusiveListenerHasAHealthyStandby(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	active, _ := spy(succeed[int])
	standby, seen := spy(succeed[int])
	first := r.Start(work+"listener.simple.exclusive: true", active)
	second := r.Start(work+"listener.simple.exclusive: true", standby)
	assert.Equal(t, listener.Standby, status(second).State)
	assert.True(t, second.Health().Ready)

	require.NoError(t, first.Stop(testapp.Context(t)))
	r.Fill("work", 1)
	testapp.Next(t, seen)
}

func TestConsumerPriority(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	low, _ := spy(succeed[int], listener.Name("low"))
	high, seen := spy(succeed[int], listener.Name("high"))
	r.Start(work+"listener.simple.prefetch: 20\nlistener.named: [{name: high, consumer-priority: 5}, {name: low, consumer-arguments: {x-priority: 4}}]", low, high)
	r.Fill("work", 20)
	for i := range 20 {
		assert.Equal(t, i, testapp.Next(t, seen).Body)
	}
}

func TestIdleEventsRepeat(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	events := make(chan listener.Idle)
	l, _ := spy(succeed[int], listener.OnIdle(func(ctx context.Context, idle listener.Idle) {
		select {
		case events <- idle:
		case <-ctx.Done():
		}
	}))
	r.Start(work+"listener.simple.idle-event-interval: 10ms", l)
	first, second := testapp.Next(t, events), testapp.Next(t, events)
	assert.Equal(t, "work", first.Listener)
	assert.GreaterOrEqual(t, first.For, 10*time.Millisecond)
	assert.GreaterOrEqual(t, second.For, first.For+10*time.Millisecond)
}

func TestANewListenerWaitsForOneThatIsBeingRemoved(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, r *testapp.Broker, work string) {
		const messages = 20
		app, ctx := r.Start(work), testapp.Context(t)
		r.Fill("work", messages)
		oneKey := listener.OrderBy(func(*number) string { return "" })
		successor, seen := spy(succeed[int], oneKey)
		replaced, finish := make(chan struct{}), make(chan struct{})
		require.NoError(t, app.Listen(listener.Handle("work", func(ctx context.Context, _ *number) error {
			assert.NoError(t, errors.Join(app.Remove(ctx, "work"), app.Listen(successor)))
			close(replaced)
			<-finish
			return nil
		}, oneKey)))
		testapp.Next(t, replaced)
		queue, err := app.Template().Admin().Inspect(ctx, "work")
		require.NoError(t, err)
		assert.Equal(t, 1, queue.Consumers)
		close(finish)
		for want := 1; want < messages; want++ {
			require.Equal(t, want, testapp.Next(t, seen).Body)
		}
	})
}
