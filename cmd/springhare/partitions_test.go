package main

import (
	"strconv"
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
