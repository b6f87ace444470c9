package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// forTheBroker returns the flag that suits an export to the shared broker.
func forTheBroker(t *testing.T) string {
	return fmt.Sprint("--rabbitmq-3=", !brokertest.AtLeast(t, brokertest.Admin(t), 4, 0))
}

func TestAServiceRunsOnWhatIsExported(t *testing.T) {
	t.Parallel()
	const settings = `dynamic: false
listener.named: [{name: work, retry.delays: [100ms]}]
topology:
	exchanges: [{name: shop, type: topic}]
	queues:
		- {name: work, type: quorum, bindings: [{exchange: shop, key: "order.*"}]}
		- {name: ledger, partitions: 2, bindings: [{exchange: shop, key: "order.*"}]}
		- {name: mine, exclusive: true, bindings: [{exchange: shop, key: "order.*"}]}
`
	c, ctx := toolOn(t, testapp.New(t).As("", "", ""), settings), testapp.Context(t)
	require.NoError(t, brokertest.Admin(t).ImportDefinitions(ctx, c.ok("topology", "export", "--delayed", "shop", forTheBroker(t))))
	assert.Empty(t, c.check("--delayed", "shop").Problems)

	attempts, mine, ledger := make(chan int, 2), make(chan int, 1), make(chan int, 3)
	app := c.Start(settings,
		listener.Handle("work", func(_ context.Context, m *listener.Message[int]) error {
			attempts <- m.Attempt
			return errors.New("out of stock")
		}),
		listener.Handle("ledger", func(_ context.Context, m *listener.Message[int]) error {
			ledger <- m.Body
			return listener.Reject(errors.New("overdrawn"))
		}),
		listener.Handle("mine", func(_ context.Context, m *listener.Message[int]) error {
			mine <- m.Body
			return nil
		}))
	require.NoError(t, app.Template().Send(ctx, "shop", "order.new", 7, template.Delay(1100*time.Millisecond), template.OrderKey("k")))
	assert.Equal(t, []int{1, 2, 7}, []int{testapp.Next(t, attempts), testapp.Next(t, attempts), testapp.Next(t, mine)})
	c.AwaitReady("work.dlq", 1)
	require.NoError(t, app.Template().Send(ctx, "", "ledger", 8, template.OrderKey("k")))
	c.AwaitReady("ledger.dlq", 2)
	c.ok("parked", "replay", "ledger", "--limit", "1")
	assert.Equal(t, []int{7, 8, 7}, []int{testapp.Next(t, ledger), testapp.Next(t, ledger), testapp.Next(t, ledger)})
	assert.Equal(t, "out of stock", asJSON[listing](c, "parked", "list", "work").Messages[0].Reason)
	assert.ErrorIs(t, app.Template().Send(ctx, "amq.topic", "k", 0), template.ErrRefused)
	assert.Zero(t, c.Log.Count("level=WARN msg=\"not subscribed")+c.Log.Count("ACCESS_REFUSED"))
}

func TestExportGivesTheLeastPermissions(t *testing.T) {
	const settings = `spring.rabbitmq:
  username: billing
  topology:
    exchanges: [{name: shop}, {name: invoices}]
    queues: [{name: a+b, bindings: [{exchange: shop}]}, {name: theirs}]
`
	r := runIn(t, settings, "topology", "export", "--skip", "shop", "--skip", "theirs", "--outbox")
	assert.Contains(t, r.stdout, `
      "user": "billing",
      "vhost": "/",
      "configure": "^(springhare\\.wake\\..+)$",
      "write": "^(amq\\.default|invoices|springhare\\.wake\\..+)$",
      "read": "^(a\\+b|a\\+b\\.crashes|a\\+b\\.dlq|a\\+b\\.retry\\.[^.]+|springhare\\.wake\\..+)$"
`)
	assert.Contains(t, r.stderr, "dynamic: false")
	assert.NotContains(t, r.stdout, "theirs.dlq")
}

func TestApplyDeclaresWhatIsExported(t *testing.T) {
	c := newTool(t, "topology.queues: [{name: ledger, partitions: 2}, {type: quorum, name: "+strings.Repeat("long", 25)+"}]")
	flags := []string{"--listen", "work", "--retry-delay", "90s"}
	c.ok(append([]string{"topology", "apply"}, flags...)...)
	var names []string
	for _, q := range asJSON[definitions](c, append([]string{"topology", "export", forTheBroker(t)}, flags...)...).Queues {
		require.Zero(t, c.Ready(q.Name), q.Name)
		c.Declare(q.Name, integers(q.Arguments)) // which the broker refuses if they differ
		names = append(names, q.Name)
	}
	assert.Equal(t, names, asJSON[applyReport](c, append([]string{"topology", "apply"}, flags...)...).Queues)
	assert.Subset(t, names, []string{"ledger", "ledger.1-of-2", "ledger.dlq", "work.dlq", "work.retry.90s"})
}

func integers(arguments map[string]any) map[string]any {
	for name, value := range arguments {
		if n, ok := value.(float64); ok {
			arguments[name] = int64(n)
		}
	}
	return arguments
}
