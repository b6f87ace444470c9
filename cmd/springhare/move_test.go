package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

// This follows "Changing a queue" in the manual, with a sender that never stops.
func TestMovingToANewQueueLosesNothingAndKeepsOrder(t *testing.T) {
	t.Parallel()
	queue := func(name, settings string) string {
		return fmt.Sprintf("topology.queues: [{name: %s, %s, bindings: [{exchange: amq.topic, key: 'order.*'}]}]", name, settings)
	}
	for name, change := range map[string]struct {
		from, to, refusal string
		old, new          []string
	}{
		"an argument": {"max-length: 100000", "max-length: 200000", "'200000' but current is '100000'", []string{"work"}, []string{"work.v2"}},
		"the partitions": {
			"partitions: 2", "partitions: 4", "2 partitions in the broker and 4", wire.PartitionQueues("work", 2), wire.PartitionQueues("work.v2", 4),
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, ctx := newTool(t, queue("work.v2", change.to)), testapp.Context(t)
			sender := c.Start(queue("work", change.from)).Template()
			err := c.Build(c.Config(queue("work", change.to))).Start(ctx)
			require.ErrorContains(t, err, change.refusal)
			require.ErrorContains(t, err, "springhare topology move")

			const keys = 5
			var sent atomic.Int64
			var sending sync.WaitGroup
			load, stop := context.WithCancel(ctx)
			defer sending.Wait()
			defer stop()
			sending.Go(func() {
				for i := 0; load.Err() == nil; i++ {
					assert.NoError(t, sender.Send(ctx, "amq.topic", "order.new", i, template.OrderKey(strconv.Itoa(i%keys))))
					sent.Add(1)
				}
			})
			testapp.Until(t, func() bool { return sent.Load() > 20 }, "sends before the move")
			report := asJSON[moveReport](c, "topology", "move", "work", "work.v2")
			assert.Equal(t, 1, report.Unbound)
			assert.Positive(t, report.Left.Ready)
			moved := sent.Load()
			testapp.Until(t, func() bool { return sent.Load() > moved+20 }, "sends after the move")
			stop()
			sending.Wait()

			// The old queue is drained first. Each key's messages must then come in order, some perhaps twice.
			next := [keys]int{0, 1, 2, 3, 4}
			for _, name := range slices.Concat(change.old, change.new) {
				for _, n := range c.drainToMarker(name) {
					require.LessOrEqual(t, n, next[n%keys], "in %s", name)
					require.True(t, n <= int(moved) || slices.Contains(change.new, name), "%d went to the old queue", n)
					next[n%keys] = max(next[n%keys], n+keys)
				}
			}
			assert.EqualValues(t, sent.Load(), slices.Min(next[:]))
		})
	}
}

// drainToMarker empties a queue without relying on its count.
func (c tool) drainToMarker(queue string) (numbers []int) {
	c.Publish(queue, amqp.Publishing{})
	c.Raw(func(ch *amqp.Channel) error {
		deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
		require.NoError(c.t, err)
		for d := testapp.Next(c.t, deliveries); len(d.Body) > 0; d = testapp.Next(c.t, deliveries) {
			n, err := strconv.Atoi(string(d.Body))
			require.NoError(c.t, err)
			numbers = append(numbers, n)
		}
		return nil
	})
	return numbers
}

func TestWhatIsLeftInAnOldQueueCanBeReplayedToTheNew(t *testing.T) {
	c := newTool(t, "topology.queues: [{name: work.v2}]")
	c.Declare("work", nil)
	c.Declare("work.dlq", nil)
	c.Fill("work", 3)
	c.park(2)
	assert.Equal(t, "Moved 0 bindings to work.v2. work has 3 messages waiting, 2 parked and 0 consumers.\n", c.ok("topology", "move", "work", "work.v2"))
	c.ok("parked", "replay", "--from", "work", "--to", "work.v2")
	c.ok("parked", "replay", "work", "--to", "work.v2")
	assert.Equal(t, []int{0, 1, 2, 0, 1}, c.drain("work.v2"))
	assert.Equal(t, queueState{Name: "work", State: stateOK}, asJSON[moveReport](c, "topology", "move", "work", "work.v2").Left)
}

func TestWhatIsLeftInOldPartitionsCanBeReplayedToTheNewQueue(t *testing.T) {
	c := newTool(t, "topology.queues: [{name: work, partitions: 2}, {name: work.v2}]")
	c.ok("topology", "apply")
	c.Fill("work.0-of-2", 2)
	c.Fill("work.1-of-2", 3)
	assert.Equal(t, "Replayed 3 of 5 parked messages to work.v2.\n", c.ok("parked", "replay", "--from", "work", "--to", "work.v2", "--limit", "3"))
	assert.Equal(t, "Replayed 2 of 2 parked messages to work.v2.\n", c.ok("parked", "replay", "--from", "work", "--to", "work.v2"))
	assert.Equal(t, []int{0, 1, 0, 1, 2}, c.drain("work.v2"))
}
