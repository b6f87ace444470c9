package topology_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// These tests run whole services on a broker that someone else operates.

func rejecting(queue string) listener.Listener {
	return listener.Handle(queue, func(context.Context, *listener.Message[int]) error { return listener.Reject(errors.New("no")) })
}

// collecting returns a listener, and the bodies that it gets.
func collecting(queue string, opts ...listener.Option) (listener.Listener, <-chan int) {
	got := make(chan int, 100)
	return listener.Handle(queue, func(_ context.Context, m *listener.Message[int]) error {
		got <- m.Body
		return nil
	}, opts...), got
}

func startError(t *testing.T, b *testapp.Broker, settings string, listeners ...listener.Listener) error {
	t.Helper()
	app, ctx := b.Build(b.Config(settings)), testapp.Context(t)
	require.NoError(t, app.Listen(listeners...))
	err := app.Start(ctx)
	require.Error(t, err)
	require.NoError(t, ctx.Err(), "the start waited for its context")
	return err
}

// fanOut declares an exchange that leads to a queue.
func fanOut(b *testapp.Broker, exchange, queue string) {
	b.Raw(func(ch *amqp.Channel) error {
		return errors.Join(ch.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil), ch.QueueBind(queue, "", exchange, false, nil))
	})
}

// deadLetterByPolicy gives work the exchange dlx, which leads to dead.
func deadLetterByPolicy(b *testapp.Broker) {
	b.Declare("dead", nil)
	fanOut(b, "dlx", "dead")
	b.Policy("^work$", map[string]any{"dead-letter-exchange": "dlx"})
}

func TestReadingOneQueueAndWritingOneExchangeIsEnough(t *testing.T) {
	const listed = "topology.queues: [{name: work, arguments: {x-dead-letter-exchange: dlx}}]"
	for name, settings := range map[string]string{
		"told to reject":          "dynamic: false\nlistener.simple: {recoverer: reject, prefetch: 10}",
		"told of the exchange":    "dynamic: false\n" + listed,
		"told of it, and dynamic": listed,
	} {
		for _, kind := range []string{"classic", "quorum"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				b := newBroker(t)
				deadLetterByPolicy(b)
				b.Declare("work", amqp.Table{"x-queue-type": kind})
				fanOut(b, "shop", "work")
				app := b.As("", "^shop$", "^work$").Start(settings, rejecting("work"))
				for i := range 11 {
					require.NoError(t, app.Template().Send(t.Context(), "shop", "", i))
				}
				b.AwaitReady("dead", 11)
				assert.True(t, app.Health().Ready)
			})
		}
	}
}

func TestAFailingMessageEndsWithNoPermissionToCopyIt(t *testing.T) {
	b := newBroker(t)
	deadLetterByPolicy(b)
	b.Declare("work", quorum)
	b.Fill("work", 2)
	b.As("", "", "^work$").Start("listener.simple: {recoverer: reject, max-deliveries: 5, requeue-delay: 1ms}",
		listener.Handle("work", func(context.Context, *listener.Message[int]) error { return errors.New("no") }))
	b.AwaitReady("dead", 2)
}

func TestOneErrorListsWhatEveryListenerLacks(t *testing.T) {
	b := newBroker(t)
	deadLetterByPolicy(b)
	for _, queue := range []string{"work", "audit", "secret"} {
		b.Declare(queue, nil)
	}
	b.Fill("work", 10)
	err := startError(t, b.As("", "", "^(work|audit)"), "dynamic: false\nlistener.named: [{name: audit, retry.delays: [5s]}]",
		rejecting("work"), listener.Handle("audit", func(context.Context, *listener.Message[int]) error { return nil }, listener.AlsoFrom("secret")))
	for _, want := range []string{
		`"work.dlq" does not exist`, `"audit.retry.5s" does not exist`, `read permission on "secret"`,
		`write permission on "amq.default"`, "springhare topology export --listen work", "recoverer: reject",
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.False(t, b.Take("work", 10)[0].Redelivered)
}

func TestAMissingDeadLetterExchangeLosesNothing(t *testing.T) {
	const settings = "topology.queues: [{name: work, arguments: {x-dead-letter-exchange: dlx}}]"
	b, ctx := newBroker(t), testapp.Context(t)
	b.Declare("dead", nil)
	admin := b.Start(settings, rejecting("work")).Template().Admin()
	assert.Equal(t, 1, b.Log.Count("failed messages are parked instead"))
	b.Fill("work", 1)
	b.AwaitReady("work.dlq", 1)

	fanOut(b, "dlx", "dead")
	b.Fill("work", 1)
	b.AwaitReady("dead", 1)

	require.NoError(t, admin.DeleteExchange(ctx, "dlx"))
	b.Fill("work", 1)
	b.AwaitReady("work.dlq", 2)
}

func TestReceiveLosesNothingToAMissingDeadLetterExchange(t *testing.T) {
	b := newBroker(t)
	tmpl := b.Start("topology.queues: [{name: work, arguments: {x-dead-letter-exchange: dlx}}]").Template()
	b.Publish("work", amqp.Publishing{Body: []byte("not JSON")})
	_, err := template.Receive(t.Context(), tmpl, "work", func(context.Context, *template.Received[int]) error { return nil })
	require.Error(t, err)
	b.AwaitReady("work.dlq", 1)
}

func TestAQuorumQueueAndAPolicysDeadLetterExchange(t *testing.T) {
	const settings = "topology.queues: [{name: work, type: quorum}]\nlistener.simple.recoverer: reject"
	t.Run("the platform's queue uses it", func(t *testing.T) {
		b := newBroker(t)
		deadLetterByPolicy(b)
		b.Declare("work", quorum)
		b.Start(settings, rejecting("work"))
		b.Fill("work", 1)
		b.AwaitReady("dead", 1)
		assert.Zero(t, b.Log.Count("beat any policy"))
	})
	t.Run("Springhare's says that it does not", func(t *testing.T) {
		b := newBroker(t)
		deadLetterByPolicy(b)
		b.Start(settings, rejecting("work"))
		b.Fill("work", 1)
		b.AwaitReady("work.dlq", 1)
		assert.Equal(t, 1, b.Log.Count("beat any policy"))
	})
}

func TestALengthLimitDropsNoParkedMessage(t *testing.T) {
	for kind, policy := range map[string]map[string]any{"classic": {"max-length": 5, "overflow": "drop-head"}, "quorum": {"max-length": 5}} {
		t.Run(kind, func(t *testing.T) {
			b := newBroker(t)
			b.Declare("work", amqp.Table{"x-queue-type": kind})
			b.Fill("work", 12)
			b.Policy(`^work\.`, policy)
			app := b.Start("listener.simple.prefetch: 1", rejecting("work"))
			testapp.Until(t, func() bool { return !app.Health().Ready }, "health to show the full parking queue")

			parked := map[string]bool{}
			b.Raw(func(ch *amqp.Channel) error {
				deliveries, err := ch.Consume("work.dlq", "", true, false, false, false, nil)
				for err == nil && len(parked) < 12 {
					parked[string(testapp.Next(t, deliveries).Body)] = true
				}
				return err
			})
		})
	}
}

func TestADefaultQueueTypeOfQuorum(t *testing.T) {
	b := newBroker(t)
	if !brokertest.AtLeast(t, brokertest.Admin(t), 4, 0) {
		t.Skip("this needs RabbitMQ 4")
	}
	require.NoError(t, brokertest.Admin(t).SetDefaultQueueType(t.Context(), b.Vhost(), "quorum"))
	const settings = "topology.queues: [{name: work}, {name: urgent, max-priority: 9}]\n"
	anonymous := config.AnonymousQueue()
	mine, _ := collecting(anonymous.Name, listener.Declare(anonymous))
	b.Start(settings, rejecting("work"), rejecting("urgent"), mine)
	b.Fill("work", 1)
	b.Fill("urgent", 1)
	b.AwaitReady("work.dlq", 1)
	b.AwaitReady("urgent.dlq", 1)
	b.Declare("urgent.dlq", amqp.Table{"x-queue-type": "classic", "x-overflow": "reject-publish"})
	b.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum", "x-overflow": "reject-publish", "x-delivery-limit": -1})
	assert.ErrorContains(t, startError(t, b, settings+"listener.simple.exclusive: true", rejecting("work")), "ignores the listener's exclusive")
}

func TestParkingQueuesOfEarlierVersionsAreUsedAsTheyAre(t *testing.T) {
	b := newBroker(t)
	b.Declare("work.dlq", quorum) // as on RabbitMQ 3, with no x-delivery-limit
	b.Declare("audit.dlq", nil)
	b.Start("topology.queues: [{name: work, type: quorum}, {name: work.dlq, type: quorum}, {name: audit.dlq}]", rejecting("work"))
	b.Fill("work", 1)
	b.AwaitReady("work.dlq", 1)
	assert.ErrorContains(t, startError(t, b, "topology.queues: [{name: work.dlq, type: quorum, message-ttl: 1h}]"), "x-message-ttl")
}

func TestAVhostAtItsConnectionLimitIsWaitedFor(t *testing.T) {
	b, admin := newBroker(t), brokertest.Admin(t)
	require.NoError(t, admin.SetConnectionLimit(t.Context(), b.Vhost(), 0))
	work, got := collecting("work")
	b.Start("fail-fast: false\ntopology.queues: [{name: work}]", work)
	require.NoError(t, admin.SetConnectionLimit(t.Context(), b.Vhost(), -1))
	b.AwaitReady("work", 0)
	b.Fill("work", 1)
	testapp.Next(t, got)
}

func TestServicesDeployInAnyOrder(t *testing.T) {
	const settings = "topology.queues: [{name: work, bindings: [{exchange: shop}]}]\n"
	b := newBroker(t)
	assert.ErrorIs(t, startError(t, b, settings), template.ErrNoExchange)

	anonymous := config.AnonymousQueue(config.Binding{Exchange: "shop"})
	work, fromWork := collecting("work")
	mine, fromMine := collecting(anonymous.Name, listener.Declare(anonymous))
	theirs, fromTheirs := collecting("theirs")
	app := b.Start(settings+"fail-fast: false", work, mine, theirs)
	assert.Contains(t, app.Health().Connections[0].LastError, "no exchange 'shop'")
	b.Fill("work", 1)
	testapp.Next(t, fromWork)

	owner := b.Start("topology: {exchanges: [{name: shop, type: fanout}], queues: [{name: theirs, bindings: [{exchange: shop}]}]}").Template()
	testapp.Until(t, func() bool { return b.Log.Count("the topology is declared") == 2 }, "both connections to bind")
	require.NoError(t, owner.Send(t.Context(), "shop", "", 7))
	assert.Equal(t, []int{7, 7, 7}, []int{testapp.Next(t, fromWork), testapp.Next(t, fromMine), testapp.Next(t, fromTheirs)})
}

func TestEveryRefusedDeclarationIsNamedAndTheRestDeclared(t *testing.T) {
	b := newBroker(t)
	b.Declare("changed", amqp.Table{"x-max-length": 5})
	err := startError(t, b.As("^(changed|fine|odd)$", ".*", ".*"), `fail-fast: false
topology:
	exchanges: [{name: odd, type: x-unknown}]
	queues:
		- {name: changed, arguments: {x-max-length: 9}}
		- {name: forbidden, bindings: [{exchange: amq.topic}]}
		- {name: fine, bindings: [{exchange: odd}]}`)
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, 4)
	assert.Contains(t, lines[0], `declare exchange "odd"`)
	assert.Regexp(t, `declare queue "changed".*'9' but current is '5'`, lines[1])
	assert.Regexp(t, `declare queue "forbidden".*ACCESS_REFUSED`, lines[2])
	assert.Contains(t, lines[3], "springhare topology export")
	assert.Zero(t, b.Ready("fine"))
}
