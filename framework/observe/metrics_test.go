package observe_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

type counts = map[string]int64

const destination = "messaging.destination.name"

func TestHandlersAreCounted(t *testing.T) {
	b, cfg := newBackend(t), config.Default()
	cfg.Listener.Retry.Delays = []time.Duration{time.Hour}
	kit, _ := b.onKit(cfg, listener.Handle("in", func(_ context.Context, m *number) error {
		if m.Body < 0 {
			return errDown
		}
		return nil
	}))
	outcomes := func() counts { return b.series("springhare.listener.outcomes", destination, "springhare.outcome") }
	assert.Equal(t, counts{"in parked": 0, "in rejected": 0}, outcomes(), "before any message")

	kit.DeliverAll("in", []any{1, 2, -1, []byte("{")})
	assert.Equal(t, counts{"in acked": 2, "in delayed": 1, "in parked": 2, "in rejected": 0}, outcomes())
	assert.Equal(t, counts{"in": 5}, b.series("messaging.client.consumed.messages", "springhare.listener"))
	assert.Equal(t, counts{"": 2, "_OTHER": 2, "undecodable": 1}, b.series("messaging.process.duration", "error.type"))
}

func TestSendsAreCounted(t *testing.T) {
	b := newBackend(t)
	kit, app := b.onKit(config.Default())
	ctx, tmpl := t.Context(), app.Template()
	kit.FailSends("shop", "lost", template.ErrUnroutable)
	haretest.Answer(kit, "", "prices", func(context.Context, *haretest.Message[int]) (int, error) {
		assert.Equal(t, counts{"": 1}, b.series("springhare.template.in_flight"))
		return 0, errDown
	})

	require.NoError(t, tmpl.Send(ctx, "shop", "a", 1))
	require.NoError(t, tmpl.SendAsync(ctx, "shop", "b", 1).Wait(ctx))
	require.Error(t, tmpl.Send(ctx, "shop", "lost", 1))
	_, err := template.Request[int](ctx, tmpl, "", "prices", 1)
	require.Error(t, err)

	want := counts{"send shop": 2, "send shop unroutable": 1, "request amq.default remote": 1}
	for _, metric := range []string{"messaging.client.sent.messages", "messaging.client.operation.duration"} {
		assert.Equal(t, want, b.series(metric, "messaging.operation.name", destination, "error.type",
			"rabbitmq.destination.routing_key", "messaging.message.id"), metric)
	}
	assert.Equal(t, counts{"": 0}, b.series("springhare.template.in_flight"))
}

func TestOnlyWhatCrossesTheConnectionIsCounted(t *testing.T) {
	b, cfg := newBackend(t), config.Default()
	cfg.Listener.Retry.Enabled = true
	kit, app := b.onKit(cfg, listener.Handle("in", func(context.Context, *number) error { return errDown }))
	kit.Deliver("in", 1)
	assert.Equal(t, counts{"": 1}, b.series("messaging.client.consumed.messages"))
	assert.Equal(t, counts{"": 3}, b.series("messaging.process.duration"))

	kit.FailSends("shop", "away", template.ErrNotSent)
	require.Error(t, app.Template().Send(t.Context(), "shop", "away", 1))
	require.Error(t, app.Template().SendAsync(t.Context(), "shop", "k", 1, template.Delay(1000*time.Hour*24)).Wait(t.Context()))
	assert.Empty(t, b.series("messaging.client.sent.messages"))
	assert.Equal(t, counts{"not_sent": 1, "invalid": 1}, b.series("messaging.client.operation.duration", "error.type"))
}

func TestInFlight(t *testing.T) {
	b := newBackend(t)
	var during counts
	kit, app := b.onKit(config.Default(), listener.Handle("in", succeed), listener.Handle("in", succeed), listener.Batch("many", func(context.Context, []*number) error {
		during = b.series("springhare.listener.in_flight", "springhare.listener")
		return nil
	}))
	kit.DeliverAll("many", []any{1, 2, 3})
	assert.Equal(t, counts{"in": 0, "many": 3}, during)

	require.NoError(t, app.Stop(t.Context()))
	assert.Empty(t, b.series("springhare.listener.in_flight"), "a stopped application is let go")
}

func TestNamesAreBounded(t *testing.T) {
	b := newBackend(t)
	kit, app := b.onKit(config.Default())
	for range 5 {
		queue := config.AnonymousQueue().Name
		require.NoError(t, app.Listen(listener.Handle(queue, succeed)))
		kit.Deliver(queue, 1)
	}
	assert.Equal(t, counts{"(anonymous) (anonymous)": 5}, b.series("messaging.process.duration", destination, "springhare.listener"))
	assert.Len(t, b.named("process (anonymous)"), 5)

	for i := range 3000 {
		require.NoError(t, app.Template().Send(t.Context(), "tenant-"+strconv.Itoa(i), "key", 1))
	}
	sent := b.series("messaging.client.sent.messages", destination)
	assert.Len(t, sent, 201)
	assert.Equal(t, int64(2800), sent["(other)"])

	for i := range 300 {
		require.NoError(t, app.Listen(listener.Handle("tenant-"+strconv.Itoa(i), succeed)))
	}
	assert.Len(t, b.series("springhare.listener.in_flight", "springhare.listener"), 201)
	assert.Len(t, b.series("springhare.listener.outcomes", destination), 201)
}

func TestAnOutageShows(t *testing.T) {
	b, r := newBackend(t), testapp.New(t)
	var network *proxy.Proxy
	network, r.URL = proxy.For(t, r.URL)
	r.Run(r.Build(r.Config("topology.queues: [{name: in}]"), b.option), listener.Handle("in", succeed))
	await := func(metric string, want counts) {
		testapp.Until(t, func() bool {
			return assert.ObjectsAreEqual(want, b.series(metric, "springhare.connection.role", "springhare.listener"))
		}, "%s to be %v", metric, want)
	}
	await("springhare.connection.up", counts{"publishing": 1, "consuming": 1})
	await("springhare.connection.reconnects", counts{"publishing": 0, "consuming": 0})

	network.Refuse()
	network.Reset()
	await("springhare.connection.up", counts{"publishing": 0, "consuming": 0})
	await("springhare.listener.unhealthy", counts{"in": 1})

	require.NoError(t, network.Accept())
	await("springhare.connection.reconnects", counts{"publishing": 1, "consuming": 1})
	await("springhare.listener.unhealthy", counts{"in": 0})
	await("springhare.connection.blocked", counts{"publishing": 0, "consuming": 0})
}
