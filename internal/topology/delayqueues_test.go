package topology_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/topology"
)

// follow routes a message through t as the broker would, and returns the queues
// that hold it, up to the first whose dead letters leave t.
func follow(t config.Topology, exchange string, headers amqp.Table) (way []config.Queue) {
	matches := func(q config.Queue) bool {
		for name, value := range q.Bindings[0].Arguments {
			if headers[name] != value {
				return false
			}
		}
		return q.Bindings[0].Exchange == exchange
	}
	for {
		e := slices.IndexFunc(t.Exchanges, func(e config.Exchange) bool { return e.Name == exchange })
		if e < 0 {
			return way
		}
		next := t.Exchanges[e].Arguments["alternate-exchange"]
		for _, q := range t.Queues {
			if len(q.Bindings) > 0 && matches(q) {
				way, next = append(way, q), q.Arguments["x-dead-letter-exchange"]
			}
		}
		exchange, _ = next.(string)
	}
}

func TestAnyDelayWaitsItsWholeSecondsAndEndsInItsReadyQueue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, exchange := range []string{"", "shop", strings.Repeat("x", 255)} {
		all := topology.Holding{Delayed: []string{exchange}, HighPriorities: true}.Needs()
		for range 200 {
			delay := topology.MaxDelay - time.Duration(random.Int64N(int64(topology.MaxDelay)))
			delay >>= random.IntN(24)
			route := topology.DelayRoute{Exchange: exchange, High: random.IntN(2) == 0, Optional: random.IntN(2) == 0}.After(delay)
			headers := amqp.Table{}
			entry := route.Steer(headers)
			way := follow(route.Topology(), entry, headers)
			require.Equal(t, way, follow(all.Topology, entry, headers), "other routes' queues make no difference")
			require.Contains(t, all.Write, entry)

			ready, exit, waited := way[len(way)-2], way[len(way)-1], time.Duration(0)
			for _, q := range way[:len(way)-2] {
				waited += q.MessageTTL
				require.Equal(t, route.High, strings.HasSuffix(q.Name, "-high"))
			}
			require.Equal(t, delay.Truncate(time.Second), waited)
			require.Greater(t, waited+ready.MessageTTL, delay, "the broker's fallback is not early")
			require.Equal(t, []any{route.ReadyQueue(), exchange}, []any{ready.Name, exit.Arguments["x-dead-letter-exchange"]})
			require.Equal(t, route.Optional, exit.Arguments["x-dead-letter-strategy"] == "at-most-once")
			require.Equal(t, route.Optional, topology.DelayRoute{}.Of(headers).Optional)
			require.Contains(t, all.Read, ready.Name)

			parked := amqp.Table{}
			way = follow(route.Topology(), route.SteerToParking(parked), parked)
			require.Equal(t, []string{topology.DelayParkingQueue(exchange)}, queueNames(way))
		}
	}
}

func queueNames(queues []config.Queue) (names []string) {
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}

func TestAnExchangeNeeds26QueuesUnlessPrioritiesAreHigh(t *testing.T) {
	assert.Len(t, topology.Holding{Delayed: []string{"shop"}}.Needs().Topology.Queues, 26)
	assert.Len(t, topology.Holding{Delayed: []string{"shop"}, HighPriorities: true}.Needs().Topology.Queues, 49)
}

// These names and arguments are a stored format.
func TestHoldingQueuesAreAsDocumented(t *testing.T) {
	holding := func(ttl int64, next string, more ...any) map[string]any {
		args := map[string]any{
			"x-queue-type": "quorum", "x-message-ttl": ttl, "x-dead-letter-exchange": next,
			"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		}
		for pair := range slices.Chunk(more, 2) {
			args[pair[0].(string)] = pair[1]
		}
		return args
	}
	const limit, key, most = "x-delivery-limit", "x-dead-letter-routing-key", 1<<31 - 1
	got := map[string]map[string]any{}
	for _, q := range slices.Concat(
		topology.DelayRoute{Exchange: "shop", High: true, Optional: true}.After(2 * time.Second).Topology().Queues[1:],
		[]config.Queue{topology.RetryReadyQueue("work")},
		[]config.Queue{topology.RetryQueue("work", 90*time.Second, false), topology.RetryQueue("work", time.Hour, true)},
	) {
		got[q.Name] = topology.Arguments(q, true)
	}
	assert.Equal(t, map[string]map[string]any{
		"springhare.delay.shop.wait-2s-high":  holding(2000, "springhare.delay.shop.wait-1s", limit, most),
		"springhare.delay.shop.ready-high":    holding(5000, "springhare.delay.shop.by-key", limit, most),
		"springhare.delay.shop.exit-optional": holding(1, "shop", limit, most, "x-dead-letter-strategy", "at-most-once"),
		"work.retry.ready":                    holding(5000, "", key, "work"),
		"work.retry.90s":                      holding(90_000, "", key, "work.retry.ready"),
		"work.retry.1h-high":                  holding(3_600_000, "", key, "work.retry.ready"),
	}, got)
}

func TestRetriesNeedAQueueForEachDelay(t *testing.T) {
	registry := topology.NewRegistry(true)
	require.NoError(t, registry.Add(config.Topology{Queues: []config.Queue{{Name: "a", Bindings: []config.Binding{{Exchange: "shop"}}}}}))
	assert.Equal(t, []string{"", "shop"}, registry.DelayTargets())

	needs := topology.Holding{Retries: map[string][]time.Duration{"a": {time.Second, time.Hour}}}.Needs()
	assert.Equal(t, []string{"a.retry.10s", "a.retry.1h", "a.retry.1s", "a.retry.5m", "a.retry.ready"}, queueNames(needs.Topology.Queues))
	assert.Equal(t, []string{"amq.default"}, needs.Write)
}
