package template_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/template"
)

// only returns a permission for exactly these names.
func only(names ...string) string {
	for i, name := range names {
		names[i] = regexp.QuoteMeta(name)
	}
	return "^(" + strings.Join(names, "|") + ")$"
}

func TestDelayNeedsNoConfigurePermission(t *testing.T) {
	t.Parallel()
	r, needs := testapp.New(t), topology.Holding{Delayed: []string{"shop"}}.Needs()
	owner := r.Start(shop)
	narrow := r.As("^$", only(needs.Write...), only(needs.Read...))
	app := narrow.Start("dynamic: false")

	err := app.Template().Send(t.Context(), "shop", "order", 1, template.Delay(time.Second))
	require.ErrorIs(t, err, template.ErrRefused)
	require.NotErrorIs(t, err, template.ErrNotSent)
	require.ErrorContains(t, err, "springhare.delay.shop.")

	sendDelayed(t, owner, "shop", "order", 3*time.Second)
	r.Take("work", 1)
	require.NoError(t, owner.Stop(t.Context()))
	sendDelayed(t, app, "shop", "order", 3*time.Second)
	sendDelayed(t, app, "shop", "odrer", time.Second)
	r.AwaitReady("work", 1)
	awaitParkedDelays(t, app, "shop", 1)
}

func TestAServiceThatMayNotForwardSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, permissions := range map[string][2]string{"read": {".*", "^$"}, "write": {`^springhare\.`, ".*"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			owner := r.Start(shop)
			sendDelayed(t, owner, "shop", "order", time.Second)
			r.Take("work", 1)
			require.NoError(t, owner.Stop(t.Context()))

			app := r.As("^$", permissions[0], permissions[1]).Start("dynamic: false")
			sendDelayed(t, app, "shop", "order", time.Second)
			testapp.Until(t, func() bool { return app.Health().Delays[0].Problem != "" }, "health to name the refusal")
			r.AwaitReady("work", 1)
		})
	}
}

func TestAServiceThatCouldNotSendOrParkLeavesDelayedSendsToOneThatCan(t *testing.T) {
	t.Parallel()
	for missing, write := range map[string]string{"shop": `^springhare\.`, "springhare.delay.shop.ready": "^shop$"} {
		t.Run(missing, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			sender := r.Start(shop)
			sendDelayed(t, sender, "shop", "order", 64*time.Second)
			receiver := r.As("^$", write, ".*").Start(shop + "dynamic: false")
			testapp.Until(t, func() bool {
				delays := receiver.Health().Delays
				return len(delays) == 1 && strings.Contains(delays[0].Problem, strconv.Quote(missing))
			}, "health to name the missing permission")
			for range 4 {
				sendDelayed(t, sender, "shop", "odrer", time.Millisecond)
			}
			awaitParkedDelays(t, sender, "shop", 4)
		})
	}
}

func TestDelayedSendsWithstandPolicies(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]map[string]any{
		"message-ttl":    {"message-ttl": 1000},
		"dead-letter":    {"dead-letter-exchange": "shop", "dead-letter-routing-key": "elsewhere", "dead-letter-strategy": "at-most-once"},
		"drop-head":      {"max-length": 5, "overflow": "drop-head"},
		"delivery-limit": {"delivery-limit": 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			if admin := brokertest.Admin(t); brokertest.AtLeast(t, admin, 4, 0) {
				require.NoError(t, admin.SetDefaultQueueType(t.Context(), r.Vhost(), "quorum"))
			}
			r.Policy(`^springhare\.`, policy)
			worker, arrived := punctual(t)
			app := r.Start(shop, worker)
			for range 8 {
				sendDelayed(t, app, "shop", "order", 4*time.Second)
			}
			for range 8 {
				assert.Equal(t, "order", testapp.Next(t, arrived).RoutingKey)
			}
		})
	}
}

func TestWithNoForwarderAPolicyChangesNoKey(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Policy(".*", map[string]any{"dead-letter-exchange": "amq.fanout", "dead-letter-routing-key": "elsewhere"})
	withoutForwarder(t, r, func(app *framework.App) {
		sendDelayed(t, app, "shop", "order", 4*time.Second)
		sendDelayed(t, app, "shop", "order", 4*time.Second, template.Mandatory(false))
	})
	for _, d := range r.Take("work", 2) {
		assert.Equal(t, "order", d.RoutingKey)
	}
}

func TestWhatAPolicyBringsEarlyIsReportedByTheStopAndNotHandled(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Policy(`^springhare\.`, map[string]any{"message-ttl": 500})
	sender := r.Start(shop)
	sendDelayed(t, sender, "shop", "order", 8*time.Second)
	testapp.Until(t, func() bool { return r.Log.Count("came early") > 0 }, "the forwarder to notice")
	require.ErrorContains(t, sender.Stop(t.Context()), "may arrive early")

	r.AwaitReady("work", 1)
	worker, arrived := punctual(t)
	r.Start("", worker) // with no topology, it runs no forwarder
	m := testapp.Next(t, arrived)
	assert.Equal(t, []any{"shop", "order", 1}, []any{m.Exchange, m.RoutingKey, m.Attempt})
}

func TestAFullDelayQueueRefusesSends(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Policy(`^springhare\.`, map[string]any{"max-length": 2})
	tmpl, taken := r.Start(shop).Template(), 0
	testapp.Until(t, func() bool {
		err := tmpl.Send(t.Context(), "shop", "order", 1, template.Delay(512*time.Second))
		if err == nil {
			taken++
			return false
		}
		return assert.ErrorIs(t, err, template.ErrNacked)
	}, "a refusal")
	r.AwaitReady("springhare.delay.shop.wait-512s", taken)
}

// The queues and the message are those of format 1, for a delay of 2.125 s.
func TestDelayedSendsOfFormat1StillArrive(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	worker, arrived := punctual(t)
	app := r.Start(shop, worker)
	const ladder = "springhare.delay.shop."
	hold := func(ch *amqp.Channel, stage string, ttl int, next string, match amqp.Table) error {
		r.Declare(ladder+stage, amqp.Table{
			"x-queue-type": "quorum", "x-message-ttl": ttl, "x-dead-letter-exchange": next,
			"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		})
		return ch.QueueBind(ladder+stage, "", ladder+stage, false, match)
	}
	r.Raw(func(ch *amqp.Channel) error {
		require.NoError(t, ch.ExchangeDeclare(ladder+"due", "fanout", true, false, false, false, nil))
		require.NoError(t, hold(ch, "due", 1, "shop", nil))
		next := ladder + "due"
		for _, stage := range []string{"optional", "125ms", "250ms", "500ms", "1s", "2s"} {
			require.NoError(t, ch.ExchangeDeclare(ladder+stage, "headers", true, false, false, false, amqp.Table{"alternate-exchange": next}))
			if ttl := map[string]int{"125ms": 125, "2s": 2000}[stage]; ttl > 0 {
				require.NoError(t, hold(ch, stage, ttl, next, amqp.Table{"springhare-delay-" + stage: true}))
			}
			next = ladder + stage
		}
		due, err := time.Now().Add(2100 * time.Millisecond).MarshalJSON()
		require.NoError(t, err)
		return ch.Publish(next, "order", true, false, amqp.Publishing{
			ContentType: "application/json", DeliveryMode: amqp.Persistent, MessageId: "old", Body: due,
			Headers: amqp.Table{"springhare-delay-2s": true, "springhare-delay-125ms": true},
		})
	})
	sendDelayed(t, app, "shop", "order", 2*time.Second, template.MessageID("new"))

	var ids []string
	for range 2 {
		m := testapp.Next(t, arrived)
		ids = append(ids, m.MessageID)
		assert.Equal(t, []string{"shop", "order"}, []string{m.Exchange, m.RoutingKey})
		assert.NotContains(t, m.Headers, "springhare-delay-2s")
	}
	assert.ElementsMatch(t, []string{"old", "new"}, ids)
}
