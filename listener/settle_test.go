package listener_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestSuccessAcks(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, r *testapp.Broker, work string) {
		l, seen := spy(succeed[int])
		app := r.Start(work, l)
		r.Fill("work", 1000)
		for i := range 1000 {
			m := testapp.Next(t, seen)
			require.Equal(t, []any{i, 1, false}, []any{m.Body, m.Attempt, m.Redelivered})
		}
		require.NoError(t, app.Stop(testapp.Context(t)))
		assert.Zero(t, r.Ready("work"))
	})
}

func TestAFailingMessageIsRequeuedAndThenParked(t *testing.T) {
	t.Parallel()
	ways := map[string]struct {
		mode   string
		fn     func(*number) error
		reason string
	}{
		"error":        {"auto", fail[int], "boom"},
		"panic":        {"auto", func(*number) error { panic("boom") }, "panic: boom"},
		"typed nil":    {"auto", func(*number) error { return (*os.PathError)(nil) }, "nil pointer"},
		"manual error": {"manual", fail[int], "boom"},
		"manual nack":  {"manual", func(m *number) error { return m.Nack(true) }, "Nack"},
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, r *testapp.Broker, work string) {
				l, seen := spy(way.fn)
				app := r.Start(work+"listener.simple: {requeue-delay: 1ms, max-deliveries: 4, acknowledge-mode: "+way.mode+"}", l)
				require.NoError(t, app.Template().Send(testapp.Context(t), "", "work", 7, template.Header("tenant", "a"), template.Expiration(time.Hour)))
				for attempt := 1; attempt <= 4; attempt++ {
					m := testapp.Next(t, seen)
					assert.Equal(t, []any{7, attempt, attempt > 1}, []any{m.Body, m.Attempt, m.Redelivered})
				}

				parked := r.Take("work.dlq", 1)[0]
				assert.Equal(t, "7", string(parked.Body))
				assert.Empty(t, parked.Expiration)
				assert.Contains(t, parked.Headers["x-exception-message"], way.reason)
				assert.Subset(t, parked.Headers, amqp.Table{
					"tenant": "a", "x-original-exchange": "", "x-original-routingKey": "work", "x-springhare-parked-attempts": int64(4),
				})
				require.NoError(t, app.Stop(testapp.Context(t)))
				assert.Zero(t, r.Ready("work"))
				assert.Empty(t, seen)
			})
		})
	}
}

func TestWhatIsParkedAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings string
		message  amqp.Publishing
		fn       func(*number) error
		reason   string
	}{
		"Reject":         {"retry.enabled: true", amqp.Publishing{Body: []byte("1")}, func(*number) error { return fmt.Errorf("wrapped: %w", listener.Reject(errBoom)) }, "wrapped: boom"},
		"Nack":           {"acknowledge-mode: manual", amqp.Publishing{Body: []byte("1")}, func(m *number) error { return m.Nack(false) }, "Nack"},
		"no requeue":     {"default-requeue-rejected: false", amqp.Publishing{Body: []byte("1")}, fail[int], "boom"},
		"undecodable":    {"acknowledge-mode: manual", amqp.Publishing{Body: []byte("{")}, succeed[int], "cannot decode"},
		"Java":           {"", amqp.Publishing{ContentType: "application/x-java-serialized-object", Body: []byte("\xac\xed\x00\x05")}, succeed[int], "Java-serialized"},
		"a long reason":  {"", amqp.Publishing{Body: []byte("1")}, func(*number) error { return listener.Reject(fmt.Errorf("%s", strings.Repeat("é", 300_000))) }, "éé…"},
		"a crowded head": {"", amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"big": strings.Repeat("x", 130_000)}}, func(*number) error { return listener.Reject(fmt.Errorf("%s", strings.Repeat("y", 9000))) }, "yy…"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			l, seen := spy(c.fn)
			r.Start(work+"listener.simple: {"+c.settings+"}", l)
			r.Publish("work", c.message)
			parked := r.Take("work.dlq", 1)[0]
			assert.Contains(t, parked.Headers["x-exception-message"], c.reason)
			assert.Equal(t, c.message.Body, parked.Body)
			assert.LessOrEqual(t, len(seen), 1)
		})
	}
}

func TestRequeueOverridesTheSettings(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Attempt == 1 {
			return listener.Requeue(listener.Reject(errBoom))
		}
		return nil
	})
	r.Start(work+"listener.simple: {default-requeue-rejected: false, requeue-delay: 1ms}", l)
	r.Fill("work", 1)
	testapp.Next(t, seen)
	assert.True(t, testapp.Next(t, seen).Redelivered)
	assert.Equal(t, -1, r.Ready("work.dlq"))
}

func TestALongPauseHoldsNoWorkerAndNoWindow(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == 0 {
			return errBoom
		}
		return nil
	})
	r.Start(work+"listener.simple: {prefetch: 1, requeue-delay: 20m, max-requeue-delay: 20m}", l)
	r.Fill("work", 600)
	for i := range 600 {
		require.Equal(t, i, testapp.Next(t, seen).Body)
	}
	r.AwaitReady("work.retry.5m", 1)
}

func TestRetryInPlaceKeepsTheOrder(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == 0 {
			return errBoom
		}
		return nil
	})
	r.Start(work+"listener.simple.retry: {enabled: true, max-attempts: 3, initial-interval: 5ms}", l)
	r.Fill("work", 2)
	for _, want := range [][2]int{{0, 1}, {0, 2}, {0, 3}, {1, 1}} {
		m := testapp.Next(t, seen)
		assert.Equal(t, want, [2]int{m.Body, m.Attempt})
	}
	assert.Equal(t, int64(3), r.Take("work.dlq", 1)[0].Headers["x-springhare-parked-attempts"])
}

func TestDelayedRetriesReachOnlyTheQueueThatFailed(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(fail[int])
	app := r.Start(`
listener.simple.retry.delays: [20ms, 50ms]
topology:
	exchanges: [{name: shop, type: topic}]
	queues:
		- {name: work, bindings: [{exchange: shop, key: "order.*"}]}
		- {name: other, bindings: [{exchange: shop, key: "#"}]}`, l)
	require.NoError(t, app.Template().Send(testapp.Context(t), "shop", "order.new", 1))
	for attempt := 1; attempt <= 3; attempt++ {
		m := testapp.Next(t, seen)
		assert.Equal(t, []any{"shop", "order.new", attempt}, []any{m.Exchange, m.RoutingKey, m.Attempt})
		assert.NotContains(t, m.Headers, "x-springhare-attempts")
	}
	parked := r.Take("work.dlq", 1)[0]
	assert.Subset(t, parked.Headers, amqp.Table{"x-original-exchange": "shop", "x-original-routingKey": "order.new"})
	assert.NotContains(t, parked.Headers, "x-death")
	assert.Equal(t, []int{1, 0, 0}, []int{r.Ready("other"), r.Ready("work.retry.20ms"), r.Ready("work.retry.50ms")})
}

func TestOwnDeadLetterExchangeIsUsed(t *testing.T) {
	t.Parallel()
	const arguments = `{x-dead-letter-exchange: "", x-dead-letter-routing-key: graveyard}`
	for name, settings := range map[string]string{
		"in the topology": "topology.queues: [{name: graveyard}, {name: work, arguments: " + arguments + "}]",
		"by recoverer":    "topology.queues: [{name: graveyard}]\nlistener.simple.recoverer: reject",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			r.Declare("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "graveyard"})
			l, _ := spy(func(*number) error { return listener.Reject(errBoom) })
			r.Start(settings, l)
			r.Fill("work", 1)
			assert.Contains(t, r.Take("graveyard", 1)[0].Headers, "x-death")
			assert.Equal(t, -1, r.Ready("work.dlq"))
		})
	}
}

func TestParkingFromAForeignQueueIsExplainedOnce(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Declare("work", nil)
	r.Declare("work.dlq", amqp.Table{"x-max-length": 100})
	l, _ := spy(func(*number) error { return listener.Reject(errBoom) })
	r.Start("", l)
	r.Fill("work", 50)
	r.AwaitReady("work.dlq", 50)
	assert.Equal(t, 1, r.Log.Count("recoverer: reject"))
	assert.Less(t, r.Log.Count("gave up on a message"), 25, "a storm is not logged in full")
}

func TestATemporaryQueueGetsNoQueuesOfItsOwn(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(fail[int])
	r.Start("topology.queues: [{name: work, auto-delete: true}]\nlistener.simple.retry.delays: [10ms]", l)
	r.Fill("work", 1)
	assert.Equal(t, []int{1, 2}, []int{testapp.Next(t, seen).Attempt, testapp.Next(t, seen).Attempt})
	testapp.Until(t, func() bool { return r.Log.Count("outcome=rejected") == 1 }, "the rejection")
	assert.Equal(t, []int{-1, -1}, []int{r.Ready("work.dlq"), r.Ready("work.retry.10ms")})
}

func TestRecoverTakesThePlaceOfParking(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	recovered := make(chan string, 1)
	var down atomic.Bool
	down.Store(true)
	l, _ := spy(succeed[int], listener.Recover(func(_ context.Context, d *listener.Delivery, cause error) error {
		switch {
		case down.Load():
			panic("the archive is down")
		case string(d.Raw) == "park me":
			return listener.Reject(cause)
		}
		recovered <- string(d.Raw)
		return nil
	}))
	app := r.Start(work, l)
	r.Publish("work", amqp.Publishing{Body: []byte("not a number")}, amqp.Publishing{Body: []byte("park me")})
	testapp.Until(t, func() bool { return strings.Contains(app.Health().Listeners[0].Problem, "archive is down") }, "ill health")
	assert.False(t, app.Health().Ready)

	down.Store(false)
	assert.Equal(t, "not a number", testapp.Next(t, recovered))
	assert.Equal(t, "park me", string(r.Take("work.dlq", 1)[0].Body))
	testapp.Until(t, func() bool { return app.Health().Ready }, "good health")
}

func TestManualSettling(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == 2 {
			assert.NoError(t, m.Ack())
			return errBoom // too late to count
		}
		return nil
	})
	app := r.Start(work+"listener.simple.acknowledge-mode: manual", l)
	r.Fill("work", 3)
	first, second := testapp.Next(t, seen), testapp.Next(t, seen)
	testapp.Next(t, seen)

	require.NoError(t, second.Ack())
	assert.ErrorIs(t, second.Ack(), listener.ErrSettled)
	assert.ErrorIs(t, second.Nack(true), listener.ErrSettled)
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.ErrorIs(t, first.Ack(), listener.ErrStale)
	assert.Equal(t, "0", string(r.Take("work", 1)[0].Body))
	assert.Zero(t, r.Ready("work"))
}

func TestModeNoneOnlyLogsAFailure(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(fail[int])
	app := r.Start(work+"listener.simple.acknowledge-mode: none", l)
	r.Fill("work", 1)
	assert.ErrorIs(t, testapp.Next(t, seen).Ack(), listener.ErrSettled)
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Equal(t, 1, r.Log.Count("boom"))
	assert.Equal(t, []int{0, -1}, []int{r.Ready("work"), r.Ready("work.dlq")})
}

func TestHandlerTimeoutFailsTheMessage(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Start(work+"listener.simple: {handler-timeout: 10ms, default-requeue-rejected: false}",
		listener.Handle("work", func(ctx context.Context, _ *number) error {
			<-ctx.Done()
			return ctx.Err()
		}))
	r.Fill("work", 1)
	assert.Contains(t, r.Take("work.dlq", 1)[0].Headers["x-exception-message"], "deadline exceeded")
}
