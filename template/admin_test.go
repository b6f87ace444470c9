package template_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

func TestAdmin(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start("").Template()
	admin, fromOuter, fromInner := tmpl.Admin(), config.Binding{Exchange: "outer", Key: "k"}, config.Binding{Exchange: "inner"}
	require.NoError(t, admin.Declare(ctx, config.Topology{
		Exchanges: []config.Exchange{{Name: "outer"}, {Name: "inner", Type: "fanout"}},
		Queues:    []config.Queue{{Name: "work", MaxPriority: 5, MessageTTL: time.Hour}},
	}))
	r.Declare("work", amqp.Table{"x-max-priority": 5, "x-message-ttl": 3_600_000})
	assert.ErrorContains(t, admin.Declare(ctx, config.Topology{Queues: []config.Queue{{Name: "work"}}}), "inequivalent arg")

	require.NoError(t, admin.BindExchange(ctx, "inner", fromOuter))
	require.NoError(t, admin.Bind(ctx, "work", fromInner))
	require.NoError(t, tmpl.Send(ctx, "outer", "k", 1))
	info, err := admin.Inspect(ctx, "work")
	require.NoError(t, err)
	assert.Equal(t, template.QueueInfo{Ready: 1}, info)
	purged, err := admin.Purge(ctx, "work")
	require.NoError(t, err)
	assert.Equal(t, 1, purged)

	require.NoError(t, admin.UnbindExchange(ctx, "inner", fromOuter))
	assert.ErrorIs(t, tmpl.Send(ctx, "outer", "k", 1), template.ErrUnroutable)
	require.NoError(t, admin.Unbind(ctx, "work", fromInner))
	assert.ErrorIs(t, tmpl.Send(ctx, "inner", "", 1), template.ErrUnroutable)
	require.NoError(t, admin.DeleteExchange(ctx, "inner"))
	assert.ErrorIs(t, tmpl.Send(ctx, "inner", "", 1), template.ErrNoExchange)
	require.NoError(t, admin.DeleteQueue(ctx, "work"))
	_, err = admin.Inspect(ctx, "work")
	assert.ErrorIs(t, err, template.ErrNoQueue)
}

func TestAReconnectReplaysWhatAdminLeft(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	var network *proxy.Proxy
	network, r.URL = proxy.For(t, r.URL)
	app := r.Start("topology.queues: [{name: deleted}, {name: work, bindings: [{exchange: amq.direct, key: old}]}]")
	tmpl, admin := app.Template(), app.Template().Admin()
	require.NoError(t, admin.DeleteQueue(ctx, "deleted"))
	require.NoError(t, admin.Unbind(ctx, "work", config.Binding{Exchange: "amq.direct", Key: "old"}))
	require.NoError(t, admin.Bind(ctx, "work", config.Binding{Exchange: "amq.direct", Key: "new"}))
	r.Raw(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete("work", false, false, false)
		return err
	})

	network.Reset()
	testapp.Until(t, func() bool { return app.Health().Connections[0].Reconnects > 0 }, "a reconnect")
	assert.NoError(t, tmpl.Send(ctx, "amq.direct", "new", 1))
	assert.ErrorIs(t, tmpl.Send(ctx, "amq.direct", "old", 1), template.ErrUnroutable)
	assert.Equal(t, -1, r.Ready("deleted"))
}

func TestWithChannelLendsAndCloses(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	var lent *amqp.Channel
	require.NoError(t, r.Start(work).Template().WithChannel(testapp.Context(t), func(ch *amqp.Channel) error {
		lent = ch
		return ch.Publish("", "work", false, false, amqp.Publishing{})
	}))
	assert.True(t, lent.IsClosed())
	r.AwaitReady("work", 1)
}

func TestAMistakeOnARawChannelCostsNoOtherConnection(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	app := r.Start(work)
	_, err := app.Template().Admin().Inspect(ctx, "work")
	require.NoError(t, err)
	require.NoError(t, app.Template().WithChannel(ctx, func(ch *amqp.Channel) error {
		return ch.Publish("", "work", false, true, amqp.Publishing{}) // the broker hangs up over "immediate"
	}))
	testapp.Until(t, func() bool { return app.Health().Connections[2].Reconnects == 1 }, "the raw connection to come back")
	for _, c := range app.Health().Connections[:2] {
		assert.Empty(t, c.LastError)
	}
}

func TestAReconnectUndoesNoDeletionOrUnbinding(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	network, url := proxy.For(t, r.URL)
	r.URL = url
	app := r.Start("")
	admin, binding := app.Template().Admin(), config.Binding{Exchange: "amq.direct", Key: "key"}
	queues := []config.Queue{{Name: "unbound", Bindings: []config.Binding{binding}}, {Name: "deleted"}}
	for i := range 30 { // which are declared first
		queues = append(queues, config.Queue{Name: fmt.Sprint("a", i)})
	}
	require.NoError(t, admin.Declare(ctx, config.Topology{Queues: queues}))
	r.Raw(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete("a0", false, false, false)
		return err
	})

	network.SetLatency(10 * time.Millisecond)
	network.Reset()
	r.AwaitReady("a0", 0)
	var changes sync.WaitGroup
	changes.Go(func() { assert.NoError(t, admin.DeleteQueue(ctx, "deleted")) })
	changes.Go(func() { assert.NoError(t, admin.Unbind(ctx, "unbound", binding)) })
	changes.Wait()
	require.ErrorIs(t, app.Template().Send(ctx, "amq.direct", "key", 1), template.ErrUnroutable)
	assert.Equal(t, -1, r.Ready("deleted"))
}
