package transport_test

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// parking is a transport with one consumer, on a scripted server.
type parking struct {
	t         *testing.T
	ctx       context.Context
	server    *scripted.Server
	transport transport.Transport
	sub       transport.Subscription
	consumer  *scripted.Call
}

func newParking(t *testing.T, frameMax int, bodyLimit int64) *parking {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	p := &parking{t: t, ctx: ctx, server: scripted.Start(t, scripted.Options{FrameMax: frameMax})}
	cfg := config.Default()
	cfg.Addresses, cfg.MaxInboundMessageBodySize = []string{p.server.Addr()}, bodyLimit
	p.transport = transport.New(link.Options{Config: cfg, Log: slog.New(slog.DiscardHandler)}, topology.NewRegistry(true))
	t.Cleanup(func() {
		defer cancel()
		for _, status := range p.transport.Connections() {
			assert.Equal(t, 1, status.Connects, "%s: %v", status.Role, status.Err)
		}
		assert.NoError(t, p.transport.Close(ctx))
	})
	require.NoError(t, p.transport.Start(ctx))
	var err error
	p.sub, err = p.transport.Subscribe(ctx, transport.Consumer{Queue: "work", Name: "work", Window: 1, Settings: new(config.Listener)})
	require.NoError(t, err)
	p.consumer = p.server.Next(scripted.Consume)
	return p
}

func (p *parking) receive(m amqp.Publishing) *amqp.Delivery {
	p.consumer.Deliver(scripted.Message{Publishing: m, Key: "work"})
	for burst := range p.sub.Deliveries() {
		return new(burst[0])
	}
	p.t.Fatal("the connection was lost")
	return nil
}

// park parks a delivery, and returns the copy that the server got.
func (p *parking) park(d *amqp.Delivery) amqp.Publishing {
	require.NoError(p.t, p.transport.Park(p.ctx, "work", d, wire.Failure{Reason: "why", Attempts: 1}))
	return p.server.Next(scripted.Publish).Message
}

func nested(depth int) (value any) {
	for i := range depth {
		if i%2 == 0 {
			value = []any{value}
		} else {
			value = amqp.Table{"n": value}
		}
	}
	return value
}

func manyHeaders(n int) amqp.Table {
	table := amqp.Table{}
	for i := range n {
		table[strconv.Itoa(i)] = true
	}
	return table
}

func TestUnreadableHeadersAreTakenOutAndTheRestIsParked(t *testing.T) {
	t.Parallel()
	p := newParking(t, 0, 1<<20)
	for why, odd := range map[string]amqp.Table{
		`"odd" has more than 8192 elements`: {"odd": make([]any, 8193)},
		`"wide" has more than 8192`:         {"wide": manyHeaders(8193)},
		`"odd" is nested more than 32 deep`: {"odd": nested(33)},
		`"odd" holds a number`:              {"odd": []any{math.NaN()}},
		`"odd" is malformed`:                {"odd": scripted.Raw("?")},
		"more than 8192 headers":            manyHeaders(9000),
		"a frame holds 131072":              {"odd": strings.Repeat("x", 1<<20)},
	} {
		odd["a"] = "kept"
		d := p.receive(amqp.Publishing{Headers: odd, MessageId: "id", ContentType: "text/plain", Body: []byte(why)})
		require.ErrorContains(t, wire.Unreadable(d), why)
		m := p.park(d)
		assert.Equal(t, []any{why, "id", "text/plain"}, []any{string(m.Body), m.MessageId, m.ContentType})
		assert.Contains(t, m.Headers[wire.HeaderException], why)
		assert.NotEmpty(t, m.Headers[wire.HeaderRemoved], why)
		assert.True(t, m.Headers["a"] == "kept" || len(m.Headers) > 8000, why)
		assert.NoError(t, wire.Unreadable(p.receive(m)), "the parked copy can be read")
	}
}

func TestHeadersAtTheClientsLimitsAreRead(t *testing.T) {
	t.Parallel()
	p := newParking(t, 0, 1<<20)
	headers := amqp.Table{"list": make([]any, 8192), "table": manyHeaders(8192), "deep": nested(32), "long": scripted.Raw("L\x00\x00\x00\x00\x00\x00\x00\x07")}
	d := p.receive(amqp.Publishing{Headers: headers})
	headers["long"] = int64(7)
	assert.Equal(t, headers, d.Headers)
}

func TestHeadersAroundTheFrameSizeAreParked(t *testing.T) {
	t.Parallel()
	const frameSize = 8192
	p := newParking(t, frameSize, 1<<20)
	for size := frameSize - 700; size < frameSize+50; size++ {
		m := amqp.Publishing{Headers: amqp.Table{"big": "", "small": "kept"}, Body: []byte("body")}
		big := strings.Repeat("x", size-wire.HeaderSize(&m))
		m.Headers["big"] = big
		d := p.receive(m)
		require.Equal(t, size > frameSize, wire.Unreadable(d) != nil, size)
		parked := p.park(d)
		require.Equal(t, []any{"body", "kept"}, []any{string(parked.Body), parked.Headers["small"]}, size)
		require.Equal(t, size < frameSize, parked.Headers["big"] == big, size) // the copy adds its delivery mode
	}
}

// randomValue is a header that any client could send, or bytes that none should.
func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(12); {
	case kind == 0:
		raw := scripted.Raw{"AFSxLdfDT?"[random.IntN(10)]}
		for range random.IntN(12) {
			raw = append(raw, "\x00\x00\x00\x01\x02V\xff"[random.IntN(7)])
		}
		return raw
	case kind == 1:
		return nested(28 + random.IntN(8))
	case kind == 2:
		return strings.Repeat("x", random.IntN(6000))
	case kind < 5 && depth < 4:
		return []any{randomValue(random, depth+1), randomValue(random, depth+1)}
	case kind < 7 && depth < 4:
		return amqp.Table{"count": randomValue(random, depth+1), "queue": "work", "reason": "rejected"}
	}
	return []any{
		nil, true, int8(-1), uint8(1), int16(-1), uint16(1), int32(-1), uint32(math.MaxUint32), int64(math.MinInt64), int64(math.MaxInt64),
		float32(1), math.Inf(1), amqp.Decimal{Scale: 255}, time.Unix(-1, 0), []byte("\xff"), "",
	}[random.IntN(16)]
}

func TestAnyDeliveryCanBeParked(t *testing.T) {
	t.Parallel()
	const frameSize = 8192
	p, random := newParking(t, frameSize, 100), rand.New(rand.NewPCG(3, 3))
	names := []string{
		"a", "", "x-death", "x-delivery-count", "CC", wire.HeaderAttempts, wire.HeaderExchange, wire.HeaderKey, wire.HeaderDue,
		wire.HeaderRequeues, wire.HeaderException, wire.HeaderUnreadable, wire.HeaderRemoved, wire.HeaderDeadline,
	}
	for i := range 1500 {
		m := amqp.Publishing{Headers: amqp.Table{}, MessageId: strconv.Itoa(i), Body: bytes.Repeat([]byte{byte(i)}, 1+random.IntN(150))}
		for range random.IntN(8) {
			m.Headers[names[random.IntN(len(names))]] = randomValue(random, 0)
		}
		d := p.receive(m)
		require.GreaterOrEqual(t, wire.OriginOf(d).Attempts, 0)
		parked := p.park(d)
		require.Equal(t, []any{m.MessageId, m.Body}, []any{parked.MessageId, parked.Body})
		require.LessOrEqual(t, wire.HeaderSize(&parked), frameSize)
		p.sub.Settle([]transport.Settlement{{Tag: d.DeliveryTag, Verdict: transport.Ack}})
	}
}

func TestABodyPastTheLimitIsNeverCopiedEmpty(t *testing.T) {
	t.Parallel()
	p, body := newParking(t, 0, 1000), bytes.Repeat([]byte("0123456789"), 50_000)
	d := p.receive(amqp.Publishing{Body: body})
	require.ErrorContains(t, wire.Unreadable(d), "500000 bytes")
	require.Less(t, len(d.Body), 100)
	require.True(t, bytes.Equal(body, p.park(d).Body))

	p.sub.Settle([]transport.Settlement{{Tag: d.DeliveryTag, Verdict: transport.Ack}})
	assert.ErrorIs(t, p.transport.Park(p.ctx, "work", d, wire.Failure{}), wire.ErrNotSent)
	assert.Len(t, p.server.Calls(scripted.Publish), 1)
}
