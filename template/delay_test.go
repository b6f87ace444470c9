package template_test

import (
	"context"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestDelayedSendsAreNeverEarlyAndWaitBehindNoLongerOne(t *testing.T) {
	t.Parallel()
	for exchange, key := range map[string]string{"": "work", "amq.topic": "order.expired"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			r, ctx := testapp.New(t), testapp.Context(t)
			arrived := make(chan *listener.Message[time.Time], 100)
			tmpl := r.Start(`topology.queues: [{name: work, bindings: [{exchange: amq.topic, key: "order.*"}]}]`,
				listener.Handle("work", func(_ context.Context, m *listener.Message[time.Time]) error {
					assert.False(t, time.Now().Before(m.Body), "early")
					arrived <- m
					return nil
				})).Template()
			send := func(delay time.Duration) {
				require.NoError(t, tmpl.Send(ctx, exchange, key, time.Now().Add(delay), template.Delay(delay), template.Header("mine", 1)))
			}
			send(512 * time.Second)
			for delay := 870 * time.Millisecond; delay > -20*time.Millisecond; delay -= 30 * time.Millisecond {
				send(delay)
			}
			for range 30 {
				m := testapp.Next(t, arrived)
				assert.Equal(t, []string{exchange, key}, []string{m.Exchange, m.RoutingKey})
				assert.Contains(t, m.Headers, "mine")
				assert.NotContains(t, m.Headers, "springhare-delay-125ms")
			}
			ladder := map[string]string{"": "springhare.delay.amq.default.", "amq.topic": "springhare.delay.amq.topic."}[exchange]
			assert.Equal(t, []int{1, 0, -1}, []int{r.Ready(ladder + "512s"), r.Ready(ladder + "500ms"), r.Ready(ladder + "1s")})
		})
	}
}

func TestDelayedSendsThatAreNotMandatoryHoldUpNoOther(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start("topology.queues: [{name: work, bindings: [{exchange: amq.direct, key: bound}]}]").Template()
	soon := template.Delay(time.Millisecond)
	for range 40 { // more than the broker holds back before it stalls
		require.NoError(t, tmpl.Send(ctx, "amq.direct", "unbound", 0, soon, template.Mandatory(false)))
	}
	require.NoError(t, tmpl.Send(ctx, "amq.direct", "unbound", 0, soon))
	require.NoError(t, tmpl.Send(ctx, "amq.direct", "bound", 1, soon, template.Mandatory(false)))
	require.NoError(t, tmpl.Send(ctx, "amq.direct", "bound", 2, soon))
	r.AwaitReady("work", 2)

	// These arguments are a stored format, and declaring is refused unless they are the same.
	safe := func(ttl int, next string) amqp.Table {
		return amqp.Table{
			"x-queue-type": "quorum", "x-message-ttl": ttl, "x-dead-letter-exchange": next,
			"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		}
	}
	const ladder = "springhare.delay.amq.direct."
	r.Declare(ladder+"125ms", safe(125, ladder+"optional"))
	r.Declare(ladder+"due", safe(1, "amq.direct"))
	r.Declare(ladder+"optional", amqp.Table{"x-queue-type": "quorum", "x-message-ttl": 1, "x-dead-letter-exchange": "amq.direct"})
}
