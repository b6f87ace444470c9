package main

import (
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
)

const quorumWork = "topology.queues: [{name: work, type: quorum}]"

func TestLookingDeletesNothingUnderAPolicy(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]map[string]any{
		"a delivery limit": {"delivery-limit": 5},
		"a limit of 0":     {"delivery-limit": 0},
		"a full queue":     {"delivery-limit": 0, "max-length": 99},
	} {
		t.Run(name, func(t *testing.T) {
			const n = 100
			c := newTool(t, quorumWork)
			c.Policy("^work", policy)
			c.Start(quorumWork)
			c.park(n)
			for range 7 {
				require.Len(t, asJSON[listing](c, "parked", "list", "work").Messages, defaultRows)
			}
			assert.Equal(t, upTo(n, nil), c.drain("work.dlq"))
		})
	}
}

func TestAUserWhoCannotRenewDoesNotLookAtAQuorumQueue(t *testing.T) {
	c := newTool(t, "")
	reader := toolOn(t, c.As("", "", ".*"), "")
	c.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
	c.park(3)
	c.AwaitReady("work.dlq", 3)
	r := reader.run("parked", "list", "work")
	assert.Equal(t, exitRefused, r.code)
	assert.Contains(t, r.stderr, "amq.default")
	assert.Equal(t, upTo(3, nil), c.drain("work.dlq"))

	c.Declare("plain.dlq", nil)
	c.Fill("plain.dlq", 3)
	assert.Len(t, asJSON[listing](reader, "parked", "list", "plain").Messages, 3)
}

func TestAnUnavailableParkingQueueIsAnError(t *testing.T) {
	c := newTool(t, "")
	if !brokertest.AtLeast(t, brokertest.Admin(t), 4, 0) {
		t.Skip("this stops a queue as RabbitMQ 4 does")
	}
	c.Declare("work", nil)
	c.Declare("work.dlq", nil)
	setState := func(state string) {
		_, err := brokertest.Admin(t).Eval(t.Context(), fmt.Sprintf(
			`rabbit_amqqueue:update(rabbit_misc:r(<<%q>>, queue, <<"work.dlq">>), fun(Q) -> amqqueue:set_state(Q, %s) end)`, c.Vhost(), state))
		require.NoError(t, err)
	}
	setState("stopped")
	defer setState("live")
	for _, args := range [][]string{{"parked", "list", "work"}, {"parked", "replay", "work"}, {"parked", "purge", "work", "-y"}, {"queues", "work"}} {
		r := c.run(args...)
		assert.Equal(t, exitUnreachable, r.code, args)
		assert.Contains(t, r.stderr, "unavailable", args)
	}
}

// A quorum queue that has no leader, or is slow, says that it has no messages.
func TestAQuorumQueuesCountOfZeroIsNotBelieved(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{})
	server.On(scripted.Consume, func(c *scripted.Call) {
		c.Channel.Close(amqp.PreconditionFailed, "PRECONDITION_FAILED - invalid arg 'x-stream-offset' for queue of queue type rabbit_quorum_queue")
	})
	c := toolOn(t, testapp.At(t, server.URL()), "")
	server.On(scripted.Get, func(c *scripted.Call) { c.Deliver(scripted.Message{Publishing: parkedNumber(0)}) })
	assert.Contains(t, c.ok("parked", "list", "work"), "Showing 1 of 1")
	assert.Equal(t, "work.dlq", server.Next(scripted.Publish).Key)
	server.Next(scripted.Ack)

	server.On(scripted.Get, func(c *scripted.Call) { c.Conn.Close(amqp.InternalError, "INTERNAL_ERROR - noproc") })
	r := c.run("parked", "list", "work")
	assert.Equal(t, exitUnreachable, r.code)
	assert.Contains(t, r.stderr, "unavailable")
}

// deadLetter has the broker dead-letter the numbers below n from a queue into dead.
func (c tool) deadLetter(queue string, n int) {
	before := c.Ready("dead")
	c.Declare(queue, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.Fill(queue, n)
	c.Raw(func(ch *amqp.Channel) error {
		for range n {
			d, _, err := ch.Get(queue, false)
			require.NoError(c.t, err)
			require.NoError(c.t, d.Reject(false))
		}
		return nil
	})
	c.AwaitReady("dead", before+n)
}

func TestThePlatformsOwnDeadLetterQueue(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			c := newTool(t, "")
			assert.Equal(t, exitNotFound, c.run("parked", "list", "--from", "dead").code)
			c.Declare("dead", amqp.Table{"x-queue-type": kind})
			for _, queue := range []string{"invoices", "orders", "refunds", "spam"} {
				c.deadLetter(queue, 10)
			}
			assert.Contains(t, c.ok("parked", "list", "--from", "dead"), "Showing 20 of 40 messages parked in dead.")
			rows := asJSON[listing](c, "parked", "list", "orders", "--from", "dead").Messages
			require.Len(t, rows, 10)
			assert.Equal(t, []string{"orders", "rejected"}, []string{rows[0].FailedIn, rows[0].Reason})

			assert.Equal(t, 10, asJSON[purgeReport](c, "parked", "purge", "spam", "--from", "dead", "--yes").Purged)
			c.ok("parked", "replay", "orders", "--from", "dead")
			assert.Equal(t, upTo(10, nil), c.drain("orders"))
			c.ok("parked", "replay", "refunds", "--from", "dead", "--to", "spam")
			assert.Equal(t, upTo(10, nil), c.drain("spam"))

			c.Fill("dead", 1) // of unknown origin
			r := c.run("parked", "replay", "--from", "dead")
			assert.Contains(t, r.stderr, "do not say which queue")
			assert.Equal(t, upTo(10, nil), c.drain("invoices"))
			assert.Equal(t, []int{0}, c.drain("dead"))
		})
	}
}

func TestPickingOneMessageByID(t *testing.T) {
	onEachParkingQueue(t, func(t *testing.T, c tool) {
		messages := make([]amqp.Publishing, 12)
		for i := range messages {
			if messages[i] = parkedNumber(i); i < 6 {
				messages[i].MessageId = "m" + strconv.Itoa(i)
			}
		}
		c.Publish("work.dlq", messages...)
		assert.Equal(t, "4", asJSON[listing](c, "parked", "list", "work", "--id", "m4").Messages[0].Body)
		digest := asJSON[listing](c, "parked", "list", "work").Messages[9].ID
		c.ok("parked", "replay", "work", "--id", digest)
		c.ok("parked", "purge", "work", "--id", "m2", "--yes")
		assert.Equal(t, exitNotFound, c.run("parked", "replay", "work", "--id", "m").code)
		assert.Equal(t, []int{9}, c.drain("work"))
		assert.Equal(t, upTo(12, func(i int) bool { return i != 2 && i != 9 }), c.drain("work.dlq"))
	})
}

func TestUndeliverableDelayedSends(t *testing.T) {
	c := newTool(t, shop)
	c.Start(shop)
	name := wire.DelayName("shop")
	c.Declare(wire.ParkingQueue(name), amqp.Table{"x-queue-type": "quorum"})
	for i, key := range []string{"mistyped", "order.created"} {
		d := &amqp.Delivery{Exchange: "shop", RoutingKey: key, Body: []byte(strconv.Itoa(i))}
		c.Publish(wire.ParkingQueue(name), wire.Parked(d, wire.Failure{Reason: "unroutable", Attempts: 1}, wire.DefaultFrameSize))
	}
	c.AwaitReady(wire.ParkingQueue(name), 2)
	assert.Regexp(t, `springhare.delay.shop +0 +0 +2`, c.ok("queues"))

	assert.Equal(t, exitNotFound, c.run("parked", "replay", name).code)
	got := c.Take("audit", 1)[0]
	assert.Equal(t, []string{"shop", "order.created", "1"}, []string{got.Exchange, got.RoutingKey, string(got.Body)})
	assert.Empty(t, got.Headers)
	assert.Equal(t, []int{0}, c.drain(wire.ParkingQueue(name)))
}

func TestApplyGoesOnAfterAQueueThat43HangsUpOver(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{Version: "4.3.5"})
	server.On(scripted.QueueDeclare, func(c *scripted.Call) {
		if c.Passive || c.Durable {
			c.Agree()
		} else {
			c.Conn.Close(amqp.InternalError, "INTERNAL_ERROR")
		}
	})
	c := toolOn(t, testapp.At(t, server.URL()), "topology.queues: [{name: cache, durable: false}, {name: work, bindings: [{exchange: shop}]}]")
	r := c.run("topology", "apply")
	assert.Equal(t, exitRefused, r.code)
	assert.Contains(t, r.stderr, `declare queue "cache"`)
	assert.Equal(t, "work", server.Next(scripted.QueueBind).Queue)
}
