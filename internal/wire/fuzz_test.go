package wire_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/wire"
)

// A whole batch gives its parts back. A damaged one gives an error or other
// parts, and never more than the limit.
func TestDamagedBatches(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for i := range 600 {
		parts := make([][]byte, 1+random.IntN(5))
		for j := range parts {
			parts[j] = bytes.Repeat([]byte{byte(j)}, random.IntN(300))
		}
		m := wire.Pack(amqp.Publishing{}, parts)
		limit := int64(len(m.Body))
		wire.Compress(&m, []string{"none", "gzip", "deflate"}[i%3])
		d := &amqp.Delivery{Headers: m.Headers, ContentEncoding: m.ContentEncoding, Body: m.Body}

		batch, err := wire.Unpack(d, limit)
		require.NoError(t, err)
		require.Equal(t, len(parts), batch.Len())
		for j, part := range parts {
			require.Equal(t, part, batch.Part(j).Body)
		}
		_, err = wire.Unpack(d, limit-1)
		require.ErrorContains(t, err, "max-inbound-message-body-size")

		d.Body[random.IntN(len(d.Body))] ^= 1 << random.IntN(8)
		d.Body = d.Body[:len(d.Body)-random.IntN(2)*random.IntN(len(d.Body))]
		batch, _ = wire.Unpack(d, limit)
		size := 0
		for j := range batch.Len() {
			size += 4 + len(batch.Part(j).Body)
		}
		require.LessOrEqual(t, int64(size), limit)
	}
}

// Whatever is in the headers that Springhare stores, a copy has sane counts and can be published.
func FuzzStoredHeaders(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 300 {
		f.Add(random.Uint64(), int64(random.Uint64())>>random.IntN(64), "\xff text", uint16(random.IntN(6000)))
	}
	f.Fuzz(func(t *testing.T, choices uint64, number int64, text string, length uint16) {
		values := [8]any{nil, number, int32(number), uint8(number), text, bytes.Repeat([]byte("x"), int(length)), []any{amqp.Table{"count": number}}, true}
		d := &amqp.Delivery{Redelivered: true, Headers: amqp.Table{}, Body: []byte("body")}
		for i, name := range []string{
			wire.HeaderAttempts, wire.HeaderRequeues, wire.HeaderExchange, wire.HeaderKey, wire.HeaderDue, wire.HeaderDeadline,
			wire.HeaderUnreadable, wire.HeaderRemoved, wire.HeaderException, wire.HeaderOrderKey, "x-delivery-count", "x-death", "own",
		} {
			d.Headers[name] = values[choices>>(3*i)&7]
		}
		origin := wire.OriginOf(d)
		require.True(t, 0 <= origin.Requeues && origin.Requeues <= origin.Attempts && wire.DeliveryCount(d) >= 0)
		again := wire.OriginOf(&amqp.Delivery{Headers: wire.Returning(d, origin).Headers})
		require.Equal(t, []int{origin.Attempts, origin.Requeues}, []int{again.Attempts, again.Requeues})

		const frameSize = 4096
		parked := wire.Parked(d, wire.Failure{Reason: text, Trace: text}, frameSize)
		require.NoError(t, wire.CheckEncoding("", "work.dlq", &parked))
		require.LessOrEqual(t, wire.HeaderSize(&parked), frameSize)
		require.Equal(t, d.Body, parked.Body)
		require.NoError(t, wire.Unreadable(&amqp.Delivery{Headers: parked.Headers}))
	})
}
