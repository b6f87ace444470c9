package main

import (
	"bytes"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/wire"
)

// The broker dead-letters a message as it is, so a parking queue may hold anything.
func TestUnreadableMessagesAreListedAndReplayed(t *testing.T) {
	t.Parallel()
	for name, arguments := range map[string]amqp.Table{"classic": nil, "quorum": {"x-queue-type": "quorum"}} {
		t.Run(name, func(t *testing.T) {
			c := newTool(t, "max-inbound-message-body-size: 1KB")
			c.Declare("work", nil)
			c.Declare("work.dlq", arguments)
			large, nearFrame := bytes.Repeat([]byte("0123456789"), 30_000), strings.Repeat("x", wire.DefaultFrameSize-100)
			messages := []amqp.Publishing{
				{Body: []byte("list"), Headers: amqp.Table{"list": make([]any, 9000), "tenant": "acme"}},
				{Body: large},
				{Body: []byte("near the frame size"), Headers: amqp.Table{"big": nearFrame}},
			}
			c.Publish("work.dlq", messages...)

			var ids []string
			for range 3 {
				rows := asJSON[listing](c, "parked", "list", "work").Messages
				require.Len(t, rows, 3)
				assert.Equal(t, []any{"list", len(large), ""}, []any{rows[0].Body, rows[1].Size, rows[1].Body})
				ids = append(ids, rows[1].ID)
			}
			assert.Equal(t, ids[0], ids[2])
			assert.Contains(t, c.ok("parked", "list", "work"), "bytes)")

			c.ok("parked", "replay", "work")
			replayed := c.Take("work", 3) // with a bare client, which can now read them
			for i, d := range replayed {
				assert.True(t, bytes.Equal(messages[i].Body, d.Body), i)
				assert.NoError(t, wire.Unreadable(&d))
			}
			assert.Equal(t, "acme", replayed[0].Headers["tenant"])
			assert.True(t, replayed[2].Headers["big"] == nearFrame)
			c.AwaitReady("work.dlq", 0)
		})
	}
}
