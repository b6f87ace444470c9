package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/cmd/springhare/internal/parked"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
)

const shop = `topology:
	exchanges: [{name: shop, type: topic}]
	queues:
		- name: work
			bindings: [{exchange: shop, key: "order.*"}]
			arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: work.dlq}
		- {name: audit, bindings: [{exchange: shop, key: "order.*"}]}
`

// parkThreeWays has Springhare, Spring and the broker each park a message sent to shop with a key of their name.
func parkThreeWays(t *testing.T, c tool) {
	c.ok("topology", "apply")
	app := c.Start("dynamic: false", listener.Handle("work", func(context.Context, *listener.Message[string]) error {
		return listener.Reject(errors.New("out of stock"))
	}))
	c.ok("send", "-e", "shop", "-k", "order.springhare", "-b", "first", "-H", "tenant=acme")
	c.AwaitReady("work.dlq", 1)
	require.NoError(t, app.Stop(t.Context()))

	c.Publish("work.dlq", amqp.Publishing{Body: []byte("second"), Timestamp: time.Now().Add(-3 * time.Hour), Headers: amqp.Table{
		"x-exception-message": nil, "x-exception-stacktrace": "java.lang.NullPointerException\n\tat Shop.order", "tenant": "acme",
		"x-original-exchange": "shop", "x-original-routingKey": "order.spring",
	}})

	c.ok("send", "-e", "shop", "-k", "order.broker", "-b", "third", "-H", "tenant=acme")
	c.Raw(func(ch *amqp.Channel) error {
		d, _, err := ch.Get("work", false)
		require.NoError(t, err)
		return d.Reject(false)
	})
	c.AwaitReady("work.dlq", 3)
}

func TestListReadsEachWayOfParking(t *testing.T) {
	c := newTool(t, shop)
	parkThreeWays(t, c)

	var records []parked.Record
	for _, m := range asJSON[listing](c, "parked", "list", "work").Messages {
		if m.By != parked.BySpring {
			assert.WithinDuration(t, time.Now(), m.At, time.Hour)
		}
		m.At = time.Time{}
		records = append(records, m.Record)
	}
	assert.Equal(t, []parked.Record{
		{By: "springhare", Reason: "out of stock", Attempts: 1, Exchange: "shop", Key: "order.springhare"},
		{By: "spring", Reason: "java.lang.NullPointerException", Exchange: "shop", Key: "order.spring"},
		{By: "broker", Reason: "rejected", Attempts: 1, Exchange: "shop", Key: "order.broker"},
	}, records)

	table := c.ok("parked", "list", "work", "-n", "2")
	assert.Regexp(t, `\ds +1 +springhare +order.springhare +out of stock +first +\S+\n<3h +- +spring `, table)
	assert.Contains(t, table, "Showing 2 of 3 messages parked from work. Raise --limit")
}

func TestLookingKeepsEveryMessageInOrder(t *testing.T) {
	look := func(t *testing.T, c tool) {
		const n = 30
		c.park(n)
		for i := range 12 {
			switch i % 4 {
			case 0, 1:
				limit := 1 + i*7%11
				got := asJSON[listing](c, "parked", "list", "work", "-n", strconv.Itoa(limit))
				require.Equal(t, n, got.Parked)
				require.Len(t, got.Messages, limit)
				for i, m := range got.Messages {
					require.Equal(t, strconv.Itoa(i), m.Body)
					require.Equal(t, 3, m.Attempts)
				}
			case 2:
				require.Equal(t, n/3, asJSON[replayReport](c, "parked", "replay", "work", "--dry-run", "--reason", "timeout").Selected)
			case 3:
				require.Zero(t, asJSON[replayReport](c, "parked", "replay", "work", "--reason", "no such reason").Replayed)
			}
		}
		assert.Equal(t, upTo(n, nil), c.drain("work.dlq"))
		assert.Zero(t, c.Ready("work"))
	}
	onEachParkingQueue(t, look)
	t.Run("foreign quorum beside the service's quorum queue", func(t *testing.T) {
		c := newTool(t, "topology.queues: [{name: work, type: quorum}]")
		c.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum"})
		c.ok("topology", "apply")
		look(t, c)
	})
}

func TestRenewalUnderALowLimitKeepsHistoryAndPriorities(t *testing.T) {
	c := newTool(t, "dynamic: false")
	c.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2})
	const n = 60
	messages := make([]amqp.Publishing, n)
	for i := range messages {
		messages[i] = amqp.Publishing{Body: []byte(strconv.Itoa(i)), Priority: uint8(i % 2 * 9), Headers: amqp.Table{
			"x-death": []any{amqp.Table{"queue": "work", "reason": "expired", "exchange": "shop", "routing-keys": []any{"k"}}},
		}}
	}
	c.Publish("work.dlq", messages...)
	for range 6 {
		seen := map[string]bool{}
		for _, m := range asJSON[listing](c, "parked", "list", "work", "-n", "100").Messages {
			require.Equal(t, parked.Record{By: "broker", Reason: "expired", Exchange: "shop", Key: "k"}, m.Record)
			seen[m.Body] = true
		}
		require.Len(t, seen, n)
	}
	assert.ElementsMatch(t, upTo(n, nil), c.drain("work.dlq"))
}

func TestListCapsRowsAndBodies(t *testing.T) {
	c := newTool(t, "dynamic: false")
	c.Declare("work.dlq", nil)
	long := amqp.Publishing{Body: []byte(strings.Repeat("é", maxBody))}
	wire.Compress(&long, "gzip")
	c.Publish("work.dlq", long, amqp.Publishing{Body: []byte{0xff, 0}})
	c.park(defaultRows)

	got := asJSON[listing](c, "parked", "list", "work").Messages
	require.Len(t, got, defaultRows)
	assert.True(t, got[0].Truncated)
	assert.Equal(t, 2*maxBody, got[0].Size)
	assert.LessOrEqual(t, len(got[0].Body), maxBody)
	assert.Contains(t, got[0].Body, "ééé")
	assert.Equal(t, []byte{0xff, 0}, got[1].Binary)
}

func TestMessagesAndNamesCannotDriveTheTerminal(t *testing.T) {
	c := newTool(t, "dynamic: false")
	const queue = "q\x1b[2J\u009b"
	c.Declare(queue, nil)
	c.Declare(queue+".dlq", nil)
	c.Publish(queue+".dlq", amqp.Publishing{Body: []byte(awkward), MessageId: awkward, Headers: amqp.Table{
		wire.HeaderException: awkward + "\x9b", wire.HeaderOriginalKey: awkward, awkward: []any{awkward, time.Unix(1<<40, 0)},
	}})
	assert.Equal(t, awkward, asJSON[listing](c, "parked", "list", queue).Messages[0].Body)
	assert.Equal(t, 4, strings.Count(c.ok("parked", "list", queue), "\n"))

	for _, args := range [][]string{
		{"parked", "list", queue}, {"parked", "replay", queue, "--dry-run"}, {"queues", queue, queue + "2"},
		{"send", "-k", queue, "-b", "x", "--message-id", awkward}, {"send", "-e", queue, "-b", "x"}, {"--" + queue},
		{"parked", "purge", queue, "--yes"},
	} {
		for _, r := range []result{c.run(args...), c.run(append(args, "--json")...)} {
			assert.NotEmpty(t, r.stdout+r.stderr)
			assertHarmless(t, r.stdout+r.stderr)
		}
	}
}
