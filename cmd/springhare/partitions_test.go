package main

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

func TestPartitionsShareAParkingQueueAndAReplayFindsTheRightOne(t *testing.T) {
	const settings = "topology.queues: [{name: work, partitions: 2}]"
	c := newTool(t, settings)
	c.Start(settings)
	sender, depths := c.Start("").Template(), [2]int{}
	for i := range 7 {
		key := strconv.Itoa(i)
		require.NoError(t, sender.Send(t.Context(), "", "work", i, template.OrderKey(key)))
		depths[wire.Partition(key, 2)]++
	}
	for i, partition := range wire.PartitionQueues("work", 2) {
		c.Raw(func(ch *amqp.Channel) error {
			deliveries, err := ch.Consume(partition, "", false, false, false, false, nil)
			require.NoError(t, err)
			for range depths[i] {
				require.NoError(t, testapp.Next(t, deliveries).Reject(false))
			}
			return nil
		})
	}
	c.AwaitReady("work.dlq", 7)
	rows := asJSON[listing](c, "parked", "list", "work", "--from", "work.dlq").Messages
	require.Len(t, rows, 7)
	assert.Equal(t, "rejected", rows[0].Reason)

	c.ok("parked", "replay", "work")
	c.AwaitReady("work.0-of-2", depths[0])
	c.AwaitReady("work.1-of-2", depths[1])

	api := managementAPI(t, map[string]string{"consumers": `[
		{"consumer_tag": "work@a/1", "active": false, "queue": {"name": "work.0-of-2"}},
		{"consumer_tag": "work@b/2", "active": true, "queue": {"name": "work.0-of-2"}}]`})
	assert.Regexp(t, `OWNER\nwork +7 +0 +0 *\n  work.0-of-2 +3 +0 +work@b/2\n  work.1-of-2 +4 +0 +-\n`, c.ok("queues", "--management", api))
}

func TestWhatAFullPartitionRefusesIsNotReportedAsSent(t *testing.T) {
	c := newTool(t, "")
	tmpl, ctx := c.Start("topology.queues: [{name: work, partitions: 2, max-length: 1}]").Template(), testapp.Context(t)
	testapp.Until(t, func() bool { return errors.Is(tmpl.Send(ctx, "", "work", 0), template.ErrNacked) }, "a full partition")
	assert.Equal(t, exitRefused, c.run("send", "--key", "work", "--body", "1").code)

	c.Declare("springhare.delay.amq.default.dlq", nil)
	for _, queue := range []string{"work", "springhare.delay.amq.default"} {
		c.Publish(queue+".dlq", amqp.Publishing{Headers: amqp.Table{wire.HeaderException: "full", wire.HeaderOriginalKey: "work"}})
		assert.Equal(t, exitRefused, c.run("parked", "replay", queue).code, queue)
		c.AwaitReady(queue+".dlq", 1)
	}

	// A user who may not write to the partitions' exchange sends by the queue's name, where the broker keeps it.
	toolOn(t, c.As("^$", "^amq.default$", ".*"), "").ok("send", "--key", "work", "--body", "1")
	api := managementAPI(t, map[string]string{"queues": `[{"name": "work", "messages_dlx": 1}]`})
	assert.Equal(t, 1, asJSON[[]queueState](c, "queues", "work", "--management", api)[0].Stuck)
}

func TestALongNameThatIsNotASCIIIsNotAskedForItsPartitions(t *testing.T) {
	c, queue := newTool(t, ""), strings.Repeat("é", 120)
	c.Declare(queue, nil)
	c.Declare(queue+".dlq", nil)
	c.Fill(queue+".dlq", 1)
	c.ok("send", "--key", queue, "--body", "1")
	c.ok("parked", "replay", queue)
	assert.Equal(t, 2, asJSON[[]queueState](c, "queues", queue)[0].Ready)
}
