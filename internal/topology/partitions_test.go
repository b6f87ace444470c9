package topology_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

func partitioned(count int) string {
	return fmt.Sprintf("topology.queues: [{name: work, partitions: %d, bindings: [{exchange: amq.topic, key: 'order.*'}]}]\n", count)
}

func TestEveryWayInKeepsAKeyInOnePartitionAndInOrder(t *testing.T) {
	for name, way := range map[string]struct{ settings, exchange, key string }{
		"a binding":                  {"", "amq.topic", "order.created"},
		"its name":                   {partitioned(4), "", "work"},
		"its name, with no topology": {"", "", "work"},
	} {
		t.Run(name, func(t *testing.T) {
			b, ctx := newBroker(t), testapp.Context(t)
			b.Start(partitioned(4))
			sender, want := b.Start(way.settings).Template(), make([][]string, 4)
			var sends []*template.Pending
			for i := range 300 {
				key, partition := "customer-"+strconv.Itoa(i%13), 0
				var opts []template.Option
				if i%10 > 0 { // the others have no key
					opts, partition = append(opts, template.OrderKey(key)), wire.Partition(key, 4)
				}
				sends = append(sends, sender.SendAsync(ctx, way.exchange, way.key, i, opts...))
				want[partition] = append(want[partition], strconv.Itoa(i))
			}
			for _, send := range sends {
				require.NoError(t, send.Wait(ctx))
			}
			for i, queue := range wire.PartitionQueues("work", 4) {
				var got []string
				b.AwaitReady(queue, len(want[i]))
				b.Raw(func(ch *amqp.Channel) error { // a queue with a single active consumer allows no get
					deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
					for err == nil && len(got) < len(want[i]) {
						d := testapp.Next(t, deliveries)
						got = append(got, string(d.Body))
						assert.Equal(t, way.key, d.RoutingKey)
					}
					return err
				})
				assert.Equal(t, want[i], got)
			}
		})
	}
}

func TestAnotherCountIsRefused(t *testing.T) {
	b := newBroker(t)
	b.Start(partitioned(4))
	err := b.Build(b.Config(partitioned(2))).Start(testapp.Context(t))
	require.ErrorContains(t, err, "4 partitions in the broker and 2 in the topology")
	assert.Equal(t, -1, b.Ready("work.0-of-2"))

	for settings, want := range map[string]string{"dynamic: false\n" + partitioned(8): "and 8 in", "": "and 0 in"} {
		_, _, err := prepare(t, b, settings)
		require.ErrorContains(t, err, want)
		assert.False(t, topology.Pending(err))
	}
	traits, _, err := prepare(t, b, "dynamic: false\n"+partitioned(4))
	require.NoError(t, err)
	assert.Equal(t, topology.Traits{Quorum: true, SingleActive: true}, traits)
}

func TestAPlainQueueDoesNotBecomePartitioned(t *testing.T) {
	b := newBroker(t)
	b.Declare("work", quorum)
	require.ErrorContains(t, b.Build(b.Config(partitioned(2))).Start(testapp.Context(t)), "0 partitions in the broker and 2")
	assert.Equal(t, -1, b.Ready("work.0-of-2"))
}

func TestAdminTakesAPartitionedQueueAsOne(t *testing.T) {
	b, ctx := newBroker(t), testapp.Context(t)
	tmpl := b.Start(partitioned(2)).Template()
	admin := tmpl.Admin()
	require.NoError(t, admin.Bind(ctx, "work", config.Binding{Exchange: "amq.fanout"}))
	for i := range 8 {
		require.NoError(t, tmpl.Send(ctx, "amq.fanout", "", i, template.OrderKey(strconv.Itoa(i))))
	}
	testapp.Until(t, func() bool { return b.Ready("work.0-of-2") == 4 && b.Ready("work.1-of-2") == 4 }, "both partitions to fill")
	testapp.Until(t, func() bool {
		info, err := admin.Inspect(ctx, "work")
		return err == nil && info.Ready == 8
	}, "the sum")
	purged, err := admin.Purge(ctx, "work")
	require.NoError(t, err)
	assert.Equal(t, 8, purged)

	require.NoError(t, admin.DeleteQueue(ctx, "work"))
	assert.Equal(t, -1, b.Ready("work.1-of-2"))
	b.Start(partitioned(4))
}

func TestWhatIsDeletedOfAPartitionedQueueComesBack(t *testing.T) {
	b := newBroker(t)
	registry, s := topology.NewRegistry(true), connect(t, b)
	require.NoError(t, registry.Add(b.Config(partitioned(2)).Topology))
	require.NoError(t, registry.Shared().Declare(t.Context(), s))
	b.Raw(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete("work.0-of-2", false, false, false)
		return errors.Join(err, ch.ExchangeDelete("work.partitions", false, false))
	})
	require.NoError(t, registry.Queue("work.0-of-2").Declare(t.Context(), s))
	require.NoError(t, b.Start("").Template().Send(t.Context(), "amq.topic", "order.new", 1))
	b.AwaitReady("work.0-of-2", 1)
}
