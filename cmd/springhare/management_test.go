//go:build faults

package main

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	testbroker "github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

func TestAgainstTheManagementAPI(t *testing.T) {
	const settings = `topology:
	exchanges: [{name: shop, type: topic}]
	queues:
		- {name: work, max-length: 1000000, bindings: [{exchange: shop, key: "order.*"}]}
		- {name: ledger, partitions: 2, bindings: [{exchange: shop, key: "#"}]}
`
	node := brokertest.Node(t, testbroker.Plugins("rabbitmq_management"))
	c, ctx, api := toolOn(t, testapp.At(t, node.URL()), settings), t.Context(), "--management="+node.ManagementURL()
	require.NoError(t, node.ImportDefinitions(ctx, c.ok("topology", "export", "--delayed", "shop", "--user", "guest")))
	report := c.check(api, "--delayed", "shop")
	assert.Empty(t, report.Problems)
	assert.Empty(t, report.Warnings)
	require.NoError(t, node.SetPermissions(ctx, "guest", "/", ".*", ".*", ".*"))

	t.Run("differences", func(t *testing.T) {
		changed := strings.NewReplacer("1000000", "5, message-ttl: 1s", "order.*", "refund.*", "topic", "direct").Replace(settings)
		assert.Equal(t, []string{
			`the exchange "shop" differs: type is "topic" in the broker and "direct" in the topology`,
			`the queue "work" differs: x-max-length is 1000000 in the broker and 5 in the topology`,
			`the queue "work" differs: x-message-ttl is none in the broker and 1000 in the topology`,
			`"work" is not bound to the exchange "shop" with the key "refund.*"`,
		}, toolOn(t, c.Broker, changed).check(api).Problems)
	})

	t.Run("dead letters", func(t *testing.T) {
		rejecting := toolOn(t, c.Broker, "listener.simple.recoverer: reject")
		problem := func() string { return strings.Join(rejecting.check(api, "--listen", "work").Problems, "\n") }
		assert.Contains(t, problem(), "has no dead-letter exchange")
		require.NoError(t, node.SetPolicy(ctx, "/", testbroker.Policy{
			Name: "dlx", Pattern: "^work$", Definition: map[string]any{"dead-letter-exchange": "amq.fanout"},
		}))
		assert.Contains(t, problem(), "nothing is bound")
		c.Raw(func(ch *amqp.Channel) error { return ch.QueueBind("work.dlq", "", "amq.fanout", false, nil) })
		assert.Empty(t, problem())
	})

	t.Run("stuck", func(t *testing.T) {
		sender := c.Start("topology.exchanges: [{name: unbound}]")
		for range 40 {
			require.NoError(t, sender.Template().Send(ctx, "unbound", "order", 1, template.Delay(4*time.Second)))
		}
		require.NoError(t, sender.Stop(ctx))
		testapp.Until(t, func() bool {
			row := asJSON[[]queueState](c, "queues", "springhare.delay.unbound", api)[0]
			return row.Stuck > 0 && row.Stuck+row.Parked == 40
		}, "all to be counted")
	})

	t.Run("the shield", func(t *testing.T) {
		require.NoError(t, node.SetPolicy(ctx, "/", testbroker.Policy{
			Name: "tidy", Pattern: `^(?!amq\.)`, Priority: 3, Definition: map[string]any{"message-ttl": 1},
		}))
		report := c.check(api)
		require.NotEmpty(t, report.Problems)
		words, err := exec.CommandContext(ctx, "sh", "-c", `printf '%s\n' `+report.Shield).Output()
		require.NoError(t, err)
		args := strings.Fields(string(words))
		require.Equal(t, "4", args[7])
		require.NoError(t, node.SetPolicy(ctx, args[3], testbroker.Policy{
			ApplyTo: args[5], Priority: 4, Name: args[8], Pattern: args[9], Definition: map[string]any{"overflow": "reject-publish"},
		}))
		assert.Empty(t, c.check(api).Problems)
		for _, queue := range []string{"work.dlq", "ledger.dlq", "work.retry.10s"} {
			policy, err := node.Eval(ctx, `rabbit_policy:name(element(2, rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"`+queue+`">>))))`)
			require.NoError(t, err)
			assert.Contains(t, policy, args[8])
		}
	})

	t.Run("owners", func(t *testing.T) {
		c.Raw(func(ch *amqp.Channel) error {
			for _, tag := range []string{"ledger@first/1", "ledger@second/2"} {
				_, err := ch.Consume("ledger.1-of-2", tag, false, false, false, false, nil)
				require.NoError(t, err)
			}
			testapp.Until(t, func() bool {
				return asJSON[[]queueState](c, "queues", "ledger", api)[0].Partitions[1].Owner == "ledger@first/1"
			}, "the owner to show")
			return nil
		})
	})

	r := c.run("topology", "check", strings.Replace(api, "//", "//guest:hunter2@", 1))
	assert.Contains(t, r.stderr, "401")
	assert.NotContains(t, r.stderr, "hunter2")
}
