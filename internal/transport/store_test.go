package transport_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

const plainWork = "topology.queues: [{name: work}]\n"

var secondAttempt = wire.Origin{Exchange: "shop", Key: "order", Attempts: 1, Returned: true}

// startTransport starts the transport of a service with the given settings.
func startTransport(t *testing.T, b *testapp.Broker, settings string) transport.Transport {
	cfg := b.Config(settings)
	registry := topology.NewRegistry(cfg.Dynamic)
	require.NoError(t, registry.Add(cfg.Topology))
	tr := transport.New(link.Options{Config: cfg, Log: b.Log.Logger()}, registry)
	t.Cleanup(func() { assert.NoError(t, tr.Close(context.Background())) })
	require.NoError(t, tr.Start(testapp.Context(t)))
	return tr
}

// retryAll returns n copies of d to work at once.
func retryAll(t *testing.T, tr transport.Transport, n int, d amqp.Delivery, delay time.Duration) {
	t.Helper()
	var all errgroup.Group
	ctx := testapp.Context(t)
	for range n {
		all.Go(func() error { return tr.Return(ctx, "work", &d, secondAttempt, delay) })
	}
	require.NoError(t, all.Wait())
}

func TestHighPrioritiesHoldUpNoRetry(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	tr := startTransport(t, b, "topology.queues: [{name: work, max-priority: 9}]")
	const low = 50
	retryAll(t, tr, low, amqp.Delivery{Priority: 4}, 2*time.Second)
	// In a shared queue, each low priority would wait for two of these.
	high := 0
	for tick := time.Tick(time.Second / 2); high == 0 || b.Ready("work.retry.2s") > 0; <-tick {
		retryAll(t, tr, 1, amqp.Delivery{Priority: 5}, 2*time.Second)
		high++
		require.Less(t, high, low)
	}
	b.AwaitReady("work", low+high)
	arrived := b.Take("work", low+high)
	assert.Equal(t, []uint8{5, 4}, []uint8{arrived[0].Priority, arrived[high].Priority})
	assert.Zero(t, b.Ready("work.retry.2s-high"))
}

// The broker itself would try again after three minutes, and 32 at a time.
func TestRetriesJoinAFullQueueAsItDrains(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	b.Policy("^work$", map[string]any{"max-length": 20, "overflow": "reject-publish"})
	tr := startTransport(t, b, plainWork)
	b.Fill("work", 20)
	retryAll(t, tr, 40, amqp.Delivery{Headers: amqp.Table{"mine": "x"}}, time.Second)
	testapp.Until(t, func() bool { return b.Log.Count("a retry waits for room") > 0 }, "the queue to refuse a retry")
	b.Take("work", 20)
	for range 2 {
		for _, d := range b.Take("work", 20) {
			assert.Equal(t, secondAttempt, wire.OriginOf(&d))
			assert.Equal(t, "x", d.Headers["mine"])
		}
	}
}

func TestRetriesArriveAfterTheServiceHasStopped(t *testing.T) {
	t.Parallel()
	b, due := testapp.New(t), time.Now().Add(2*time.Second)
	t.Run("service", func(t *testing.T) {
		retryAll(t, startTransport(t, b, plainWork), 1, amqp.Delivery{}, 2*time.Second)
	})
	assert.Equal(t, secondAttempt, wire.OriginOf(&b.Take("work", 1)[0]))
	assert.False(t, time.Now().Before(due), "early")
}

func TestAForwarderBringsBackTheReadyQueueOfRetries(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	b.Declare("work", nil)
	b.Declare("work.retry.ready", nil)
	require.NoError(t, startTransport(t, b, "").Prepare(testapp.Context(t), topology.Listening{Queue: "work", Settings: &b.Config("").Listener}))
	forwarded := func() {
		b.Publish("work.retry.ready", amqp.Publishing{})
		assert.NotContains(t, b.Take("work", 1)[0].Headers, "x-death", "the broker has moved it")
	}
	forwarded()
	b.Raw(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete("work.retry.ready", false, false, false)
		return err
	})
	b.AwaitReady("work.retry.ready", 0)
	forwarded()
}

func TestRetriesDoWithoutAReadyQueueThatMayNotBeDeclared(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	b.Declare("work", nil)
	retryAll(t, startTransport(t, b.As(`^work\.retry\.1s$`, ".*", ".*"), ""), 1, amqp.Delivery{}, time.Second)
	assert.Equal(t, secondAttempt, wire.OriginOf(&b.Take("work", 1)[0]))
}

func TestRetryQueuesOfFormat1AreUsedWithNoConfigurePermission(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	b.Declare("work", nil)
	b.Declare("work.retry.1s", amqp.Table{
		"x-queue-type": "quorum", "x-message-ttl": 1000, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work",
		"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
	})
	b.Publish("work.retry.1s", amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{
		"x-springhare-exchange": "shop", "x-springhare-routing-key": "order", "x-springhare-attempts": int64(1),
	}})
	// Neither the queue for a high priority nor the ready queue can be declared.
	tr := startTransport(t, b.As("^$", "^amq\\.default$", "^work$"), plainWork+"dynamic: false")
	retryAll(t, tr, 1, amqp.Delivery{}, time.Second)
	retryAll(t, tr, 1, amqp.Delivery{Priority: 9}, time.Second)
	for _, d := range b.Take("work", 3) {
		assert.Equal(t, secondAttempt, wire.OriginOf(&d))
	}
}

func TestACopyThatCannotBeStoredIsAnError(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		configure, write string
		full             bool
		want             error
	}{
		"no configure permission": {configure: "^$", write: ".*", want: wire.ErrRefused},
		"no write permission":     {configure: ".*", write: "^$", want: wire.ErrRefused},
		"full queues":             {configure: ".*", write: ".*", full: true, want: wire.ErrNacked},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, ctx := testapp.New(t), testapp.Context(t)
			if c.full {
				b.Declare("work.retry.1s", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
				b.Declare("work.dlq", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
			}
			tr := startTransport(t, b.As(c.configure, c.write, ".*"), "")
			err := tr.Return(ctx, "work", &amqp.Delivery{}, secondAttempt, time.Second)
			require.ErrorIs(t, err, c.want)
			require.ErrorContains(t, err, "work.retry.1s")
			require.ErrorIs(t, tr.Park(ctx, "work", &amqp.Delivery{}, wire.Failure{}), c.want)
		})
	}
}

func TestHeadersNearTheFrameSizeAreRetriedOrRefused(t *testing.T) {
	t.Parallel()
	b, ctx := testapp.New(t), testapp.Context(t)
	queue := strings.Repeat("q", 240)
	b.Declare(queue, nil)
	tr, retried := startTransport(t, b, ""), 0
	for spare := 100; spare < 3500; spare += 100 {
		d := amqp.Delivery{Headers: amqp.Table{"big": strings.Repeat("x", tr.FrameSize()-spare)}}
		if err := tr.Return(ctx, queue, &d, secondAttempt, time.Millisecond); err == nil {
			retried++
		} else {
			require.ErrorIs(t, err, wire.ErrInvalid)
		}
	}
	require.Positive(t, retried)
	b.Take(queue, retried) // with a client that fails on a frame that is too large
}

func TestRetryQueuesWithstandPolicies(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]map[string]any{
		"dead-letter":    {"dead-letter-exchange": "amq.fanout", "dead-letter-routing-key": "elsewhere", "dead-letter-strategy": "at-most-once"},
		"drop-head":      {"max-length": 2, "overflow": "drop-head"},
		"delivery-limit": {"delivery-limit": 0},
		"message-ttl":    {"message-ttl": 100},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testapp.New(t)
			b.Policy(`\.retry\.`, policy)
			tr := startTransport(t, b, plainWork)
			retryAll(t, tr, 6, amqp.Delivery{}, 2*time.Second)
			retryAll(t, tr, 6, amqp.Delivery{}, 2*time.Second) // which renews the lease
			b.AwaitReady("work", 12)
		})
	}
}

// The broker looks for expired queues every five seconds.
func TestStoringKeepsARetryQueueFromExpiring(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	b.NeedsVersion4()
	b.Policy(`\.retry\.|^idle$`, map[string]any{"expires": 8000})
	tr, stored := startTransport(t, b, plainWork), 0
	retry := func() {
		retryAll(t, tr, 1, amqp.Delivery{Body: fmt.Append(nil, stored)}, time.Second)
		stored++
	}
	retry()
	b.Declare("idle", amqp.Table{"x-queue-type": "quorum"})
	for tick := time.Tick(time.Second / 5); b.Ready("idle") == 0; <-tick {
		require.Less(t, stored, 300, "the policy has no effect")
		retry()
	}
	b.AwaitReady("work", stored)
}
