package wire_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/wire"
)

// The literals in this file are what brokers hold. A change to one needs a migration.

func TestStoredNames(t *testing.T) {
	assert.Equal(t, "orders.dlq", wire.ParkingQueue("orders"))
	for delay, want := range map[time.Duration]string{
		1500 * time.Millisecond: "orders.retry.1500ms", 90 * time.Second: "orders.retry.90s",
		5 * time.Minute: "orders.retry.5m", 48 * time.Hour: "orders.retry.48h",
	} {
		assert.Equal(t, want, wire.RetryQueue("orders", delay))
	}
	assert.Equal(t, "springhare.delay.shop.due", wire.DelayStage("shop", "due"))

	long := strings.Repeat("é", 127)
	assert.Regexp(t, `^é{117}~[0-9a-f]{16}\.dlq$`, wire.ParkingQueue(long))
	assert.NotEqual(t, wire.ParkingQueue(long), wire.ParkingQueue(long+"x"))
}

func TestStoredHeaders(t *testing.T) {
	d := amqp.Delivery{
		Exchange: "shop", RoutingKey: "order.new", UserId: "other", Expiration: "5", DeliveryMode: amqp.Transient, MessageId: "m",
		Headers: amqp.Table{"mine": "kept", "CC": []any{"x"}, "x-death": []any{}, "x-first-death-queue": "q", "x-delivery-count": int64(3)},
	}
	origin := wire.OriginOf(&d)
	origin.Attempts = 2
	returning := wire.Returning(&d, origin)
	assert.Equal(t, amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: "m", Headers: amqp.Table{
		"mine": "kept", "x-springhare-exchange": "shop", "x-springhare-routing-key": "order.new", "x-springhare-attempts": int64(2),
		"x-springhare-expiration": "5",
	}}, returning)

	back := amqp.Delivery{RoutingKey: "orders", Headers: returning.Headers}
	assert.Equal(t, wire.Origin{Exchange: "shop", Key: "order.new", Attempts: 2, Expiration: "5", Returned: true}, wire.OriginOf(&back))
	parked := wire.Parked(&back, wire.Failure{Reason: "why", Trace: "where", Attempts: 3}, wire.DefaultFrameSize).Headers
	assert.IsType(t, time.Time{}, parked["x-springhare-parked-at"])
	delete(parked, "x-springhare-parked-at")
	assert.Equal(t, amqp.Table{
		"mine": "kept", "x-original-exchange": "shop", "x-original-routingKey": "order.new",
		"x-exception-message": "why", "x-exception-stacktrace": "where", "x-springhare-parked-attempts": int64(3),
	}, parked)
}

func FuzzUnpack(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01a\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x00\x00\x01a\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, body []byte) {
		batch, err := wire.Unpack(&amqp.Delivery{Body: body}, 1<<20)
		parts := make([][]byte, batch.Len())
		for i := range parts {
			parts[i] = batch.Part(i).Body
		}
		again := string(wire.Pack(amqp.Publishing{}, parts).Body)
		require.True(t, strings.HasPrefix(string(body), again))
		require.Equal(t, err == nil, len(body) > 0 && len(again) == len(body))
	})
}

func FuzzClip(f *testing.F) {
	f.Add("héllo\xff wörld", uint8(7))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		clipped := wire.Clip(text, int(limit))
		require.True(t, utf8.ValidString(clipped))
		require.LessOrEqual(t, len(clipped), int(limit))
	})
}

func TestABatchInAnotherCompressionIsNotJustCalledShort(t *testing.T) {
	_, err := wire.Unpack(&amqp.Delivery{ContentEncoding: "zip, UTF-8", Body: []byte("PK\x03\x04")}, 1000)
	assert.ErrorContains(t, err, `"zip, UTF-8"`)
}
