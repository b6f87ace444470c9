package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
)

func TestReplayStartsAfreshInThatQueueAlone(t *testing.T) {
	c := newTool(t, shop)
	parkThreeWays(t, c)
	assert.Equal(t, "Replayed 3 of 3 parked messages to work.\n", c.ok("parked", "replay", "work"))

	seen := make(chan string, 3)
	c.Start("dynamic: false", listener.Handle("work", func(_ context.Context, m *listener.Message[string]) error {
		assert.Equal(t, 1, m.Attempt)
		assert.Equal(t, map[string]any{"tenant": "acme"}, m.Headers)
		assert.Equal(t, "shop", m.Exchange)
		seen <- m.Body + " " + m.RoutingKey
		return nil
	}))
	for _, want := range []string{"first order.springhare", "second order.spring", "third order.broker"} {
		assert.Equal(t, want, testapp.Next(t, seen))
	}
	assert.Equal(t, 2, c.Ready("audit"), "it has the two sends, and no replay")
	assert.Zero(t, c.Ready("work.dlq"))
}

func TestReplayByReasonAndCount(t *testing.T) {
	onEachParkingQueue(t, func(t *testing.T, c tool) {
		const n = 400 // enough single acks for a quorum queue to hold some back
		c.park(n)
		replay := func(args ...string) int {
			return asJSON[replayReport](c, append([]string{"parked", "replay", "work"}, args...)...).Replayed
		}
		assert.Equal(t, 2, replay("--limit", "2"))
		assert.Equal(t, 3, replay("--limit", "3", "--reason", "timeout"))
		assert.Equal(t, 130, replay("--reason", "TIMEOUT"))
		wanted := func(i int) bool { return i < 2 || i%3 == 0 }
		assert.Equal(t, upTo(n, wanted), c.drain("work"))
		assert.Equal(t, upTo(n, func(i int) bool { return !wanted(i) }), c.drain("work.dlq"))
	})
}

func TestReplayToAMissingOrFullQueueLosesNothing(t *testing.T) {
	c := newTool(t, "topology.queues: [{name: work}]")
	c.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2})
	c.park(20)
	assert.Equal(t, exitNotFound, c.run("parked", "replay", "work").code)
	assert.Equal(t, exitNotFound, c.run("parked", "replay", "work", "--dry-run").code)
	require.Equal(t, -1, c.Ready("work"))

	c.Declare("work", amqp.Table{"x-max-length": 5, "x-overflow": "reject-publish"})
	for range 5 {
		r := c.run("parked", "replay", "work")
		require.Equal(t, exitRefused, r.code, r.stderr)
	}
	replayed := c.drain("work")
	assert.Len(t, replayed, 5)
	assert.ElementsMatch(t, upTo(20, nil), append(replayed, c.drain("work.dlq")...))
}

func TestReplayEndsThoughMessagesAreParkedAgain(t *testing.T) {
	const settings, n = "topology.queues: [{name: work}]", 200
	c := newTool(t, settings)
	var calls atomic.Int32
	c.Start(settings, listener.Handle("work", func(context.Context, *listener.Message[int]) error {
		calls.Add(1)
		return listener.Reject(errors.New("still broken"))
	}))
	c.Declare("work.dlq", nil)
	c.park(n)
	assert.Equal(t, n, asJSON[replayReport](c, "parked", "replay", "work").Replayed)
	c.AwaitReady("work.dlq", n)
	assert.EqualValues(t, n, calls.Load())
}

// midway starts a replay of n messages over a slow link, and returns once some have arrived.
func midway(t *testing.T, c tool, n int) (*exec.Cmd, *proxy.Proxy) {
	c.park(n)
	link, url := proxy.For(t, c.URL)
	link.SetLatency(20 * time.Millisecond)
	replay := toolOn(t, testapp.At(t, url), "dynamic: false").process("parked", "replay", "work")
	replay.Stdout, replay.Stderr = new(strings.Builder), new(strings.Builder)
	require.NoError(t, replay.Start())
	testapp.Until(t, func() bool { return c.Ready("work") > 8 }, "the replay to be under way")
	return replay, link
}

func TestReplayCutShortLosesNothing(t *testing.T) {
	t.Parallel()
	const n = 1500
	for name, cut := range map[string]struct {
		do     func(*os.Process, *proxy.Proxy) error
		status int
	}{
		"kill -9":         {func(p *os.Process, _ *proxy.Proxy) error { return p.Kill() }, -1},
		"lost connection": {func(_ *os.Process, link *proxy.Proxy) error { link.Refuse(); return nil }, exitUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTool(t, "dynamic: false")
			c.Declare("work", nil)
			c.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum"})
			replay, link := midway(t, c, n)
			require.NoError(t, cut.do(replay.Process, link))
			require.Error(t, replay.Wait())
			assert.Equal(t, cut.status, replay.ProcessState.ExitCode(), replay.Stderr)

			require.Less(t, c.Ready("work"), n)
			var all []int
			testapp.Until(t, func() bool { // what the process held takes a moment to come back
				c.ok("parked", "replay", "work")
				all = slices.Compact(slices.Sorted(slices.Values(append(all, c.drain("work")...))))
				return len(all) == n
			}, "every message")
		})
	}
}

func TestInterruptedReplayRepeatsNothing(t *testing.T) {
	const n = 1500
	c := newTool(t, "dynamic: false")
	c.Declare("work", nil)
	c.Declare("work.dlq", nil)
	replay, _ := midway(t, c, n)
	require.NoError(t, replay.Process.Signal(os.Interrupt))
	require.Error(t, replay.Wait())
	assert.Equal(t, exitInterrupted, replay.ProcessState.ExitCode())
	replayed, left := c.drain("work"), c.drain("work.dlq")
	assert.NotEmpty(t, left)
	assert.Equal(t, upTo(n, nil), append(replayed, left...))
	assert.Contains(t, replay.Stdout.(*strings.Builder).String(), fmt.Sprintf("Replayed %d of %d", len(replayed), n))
}

func TestAReplayedRequestHasNoDeadline(t *testing.T) {
	c := newTool(t, "topology.queues: [{name: work, type: quorum}]")
	c.ok("topology", "apply")
	c.Publish("work", amqp.Publishing{Expiration: "0", Headers: amqp.Table{wire.HeaderDeadline: int64(1)}})
	c.AwaitReady("work.dlq", 1)
	c.ok("parked", "replay", "work")
	assert.NotContains(t, c.Take("work", 1)[0].Headers, wire.HeaderDeadline, "a listener would drop it")
}
