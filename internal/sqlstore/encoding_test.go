package sqlstore

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/wire"
)

// formatOne is a row as the first release with an outbox stores it. Every later one reads it.
const formatOne = "\x01\x08shop\x02k\x04id\x04ct\x04ce\x02c\x02r\x029\x02t\x02u\x02a\x01\x02\x03\x0a" +
	"\x02\x02hA\x1cVt\x02b\x01B\x04s\x06I\x08l\x0af\x00d\x00D\x0e\x02T\x0cS\x02sx\x02xF\x02\x02nV" + "body"

var sample = &wire.Envelope{Exchange: "shop", Key: "k", Mandatory: true, Publishing: amqp.Publishing{
	MessageId: "id", ContentType: "ct", ContentEncoding: "ce", CorrelationId: "c", ReplyTo: "r", Expiration: "9",
	Type: "t", UserId: "u", AppId: "a", DeliveryMode: 2, Priority: 3, Timestamp: time.Unix(5, 0), Body: []byte("body"),
	Headers: amqp.Table{"h": []any{
		nil, true, int8(-1), uint8(2), int16(3), int32(4), int64(5), float32(0), 0.0,
		amqp.Decimal{Value: 7, Scale: 2}, time.Unix(6, 0), "s", []byte("x"), amqp.Table{"n": nil},
	}},
}}

func TestFormatOne(t *testing.T) {
	require.Equal(t, formatOne, string(Encode(sample)))
	got, err := Decode([]byte(formatOne))
	require.NoError(t, err)
	require.Equal(t, sample, got)
}

func TestAReplyKeepsItsRequester(t *testing.T) {
	reply := *sample
	reply.Requester = "shop/k"
	stored := strings.Replace(formatOne, "\x01\x02\x03\x0a", "\x03\x02\x03\x0a\x0cshop/k", 1)
	require.Equal(t, stored, string(Encode(&reply)))
	got, err := Decode([]byte(stored))
	require.NoError(t, err)
	require.Equal(t, &reply, got)
}

func TestACutRowIsRefused(t *testing.T) {
	for n := range len(formatOne) - len("body") {
		_, err := Decode([]byte(formatOne[:n]))
		require.Error(t, err, "%d bytes", n)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(formatOne))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if m, err := Decode(stored); err == nil {
			require.NoError(t, m.Publishing.Headers.Validate())
		}
	})
}
