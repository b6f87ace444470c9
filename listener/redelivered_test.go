package listener_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// leftByACrash makes a classic queue with one message that a consumer has had and not settled.
func leftByACrash(t *testing.T, headers amqp.Table) *testapp.Broker {
	t.Helper()
	r := testapp.New(t)
	r.Declare("work", nil)
	r.Publish("work", amqp.Publishing{Body: []byte("1"), Headers: headers})
	r.Raw(func(ch *amqp.Channel) error {
		_, _, err := ch.Get("work", false)
		return err
	})
	r.AwaitReady("work", 1)
	return r
}

func TestAHandlerThatOutlivesAStopLeavesNoCrashNote(t *testing.T) {
	t.Parallel()
	r, started, release := leftByACrash(t, nil), make(chan struct{}), make(chan struct{})
	defer close(release)
	app := r.Start("listener.simple.shutdown-timeout: 1ms", listener.Handle("work", func(context.Context, *number) error {
		close(started)
		<-release
		return nil
	}))
	testapp.Next(t, started)
	r.AwaitReady("work.crashes", 1)
	require.ErrorContains(t, app.Stop(testapp.Context(t)), "still being handled")
	assert.Zero(t, r.Ready("work.crashes"))
}

func TestACrashNoteOutlastsAManualHandlersReturn(t *testing.T) {
	t.Parallel()
	r := leftByACrash(t, nil)
	var network *proxy.Proxy
	network, r.URL = proxy.For(t, r.URL)
	network.SetLatency(25 * time.Millisecond) // so that leaving the note takes long
	var returned time.Time
	l, seen := spy(func(*number) error {
		returned = time.Now()
		return nil
	})
	app := r.Start("listener.simple.acknowledge-mode: manual", l)
	held := testapp.Next(t, seen)
	testapp.Until(t, func() bool { return status(app).InFlight == 0 && r.Ready("work.crashes") == 0 }, "the note to go")
	assert.GreaterOrEqual(t, time.Since(returned), time.Second)
	assert.NoError(t, held.Ack())
}

func TestAHandlerThatEndsItsGoroutineLeavesNoCrashNote(t *testing.T) {
	t.Parallel()
	r := leftByACrash(t, nil)
	r.Start("listener.simple.max-deliveries: 1", listener.Handle("work", func(context.Context, *number) error {
		runtime.Goexit()
		return nil
	}))
	r.AwaitReady("work.dlq", 1)
	r.Raw(func(ch *amqp.Channel) error {
		_, found, err := ch.Get("work.crashes", true)
		assert.False(t, found)
		return err
	})
}

func TestCrashNotesStayUntilTheirMessageIsParked(t *testing.T) {
	t.Parallel()
	r, started := leftByACrash(t, nil), make(chan struct{})
	app := r.Start("listener.simple.shutdown-timeout: 1ms", listener.Handle("work", func(ctx context.Context, _ *number) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	}))
	testapp.Next(t, started)
	note := r.Take("work.crashes", 1)[0]
	require.NoError(t, app.Stop(testapp.Context(t)))
	for range 3 {
		r.Publish("work.crashes", amqp.Publishing{Type: note.Type, Body: note.Body})
	}

	tries := make(chan struct{}, 100)
	l, _ := spy(succeed[int], listener.Recover(func(context.Context, *listener.Delivery, error) error {
		tries <- struct{}{}
		return errBoom
	}))
	app = r.Start("", l)
	testapp.Next(t, tries)
	testapp.Next(t, tries)
	require.NoError(t, app.Stop(testapp.Context(t)))
	r.AwaitReady("work.crashes", 3)
}

func TestAnOrderedMessageKeepsItsAttemptsAndItsPauseThroughRestarts(t *testing.T) {
	t.Parallel()
	for name, topology := range map[string]string{"classic": work, "quorum": "topology.queues: [{name: work, type: quorum}]\n", "partitions": partitioned} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const pause = 1500 * time.Millisecond
			r := testapp.New(t)
			var failedAt time.Time
			l, seen := spy(func(m *number) error {
				switch {
				case m.Body > 0:
					return nil
				case m.Attempt == 2:
					assert.GreaterOrEqual(t, time.Since(failedAt), pause-time.Millisecond)
					return listener.RetryAfter(errBoom, time.Hour)
				}
				failedAt = time.Now()
				return listener.RetryAfter(errBoom, pause)
			}, listener.OrderByKey())
			app := r.Start(topology, l)
			for n := range 2 {
				require.NoError(t, app.Template().Send(t.Context(), "", "work", n, template.OrderKey("a")))
			}
			for attempt := 1; attempt <= 2; attempt++ {
				m := testapp.Next(t, seen)
				require.Equal(t, []int{0, attempt}, []int{m.Body, m.Attempt})
				require.NoError(t, app.Stop(testapp.Context(t)))
				app = r.Start(topology, l)
			}
			testapp.Until(t, func() bool { return status(app).Held > 0 }, "the key to be held")
			require.NoError(t, app.Stop(testapp.Context(t)))
			assert.Empty(t, seen)
		})
	}
}

func TestAShortLivedListenerPassesOnTheAttemptsThatItNeverMet(t *testing.T) {
	t.Parallel()
	const keys = 8
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == keys {
			return nil
		}
		return listener.RetryAfter(errBoom, time.Hour)
	}, byRemainder(keys+1))
	app := r.Start(work, l)
	r.Fill("work", keys)
	for range keys {
		testapp.Next(t, seen)
	}
	require.NoError(t, app.Stop(testapp.Context(t)))
	app = r.Start(work+"listener.simple.prefetch: 1", l)
	testapp.Until(t, func() bool { return status(app).Held == 1 }, "the first of them")
	require.NoError(t, app.Stop(testapp.Context(t)))

	r.Start(work, l)
	r.Publish("work", amqp.Publishing{Body: []byte(strconv.Itoa(keys))})
	assert.Equal(t, keys, testapp.Next(t, seen).Body)
}

func TestAnOrderedWindowOutlastsManyReturns(t *testing.T) {
	t.Parallel()
	const messages = 24
	r := testapp.New(t)
	var app *framework.App
	seen := make(chan int, messages)
	app = r.Start("topology.queues: [{name: work, type: quorum}]\nlistener.simple: {auto-startup: false, prefetch: 24}",
		listener.Handle("work", func(ctx context.Context, m *number) error {
			defer func() { seen <- m.Body }()
			return app.Pause(ctx, "work") // which returns all the others
		}, listener.OrderBy(func(*number) string { return "" })))
	r.Fill("work", messages)
	for want := range messages {
		require.NoError(t, app.Resume(testapp.Context(t), "work"))
		require.Equal(t, want, testapp.Next(t, seen))
	}
}

func TestAClassicQueueIgnoresADeliveryCountFromElsewhere(t *testing.T) {
	t.Parallel()
	l, seen := spy(succeed[int])
	leftByACrash(t, amqp.Table{"x-delivery-count": 19}).Start("", l)
	assert.Equal(t, 1, testapp.Next(t, seen).Attempt)
}
