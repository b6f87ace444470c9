package outbox_test

import (
	"bytes"
	"context"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

func sentOnlyIfCommitted(s *stage) {
	r := s.start("template: {message-ids: false, batch-size: 10}")
	require.ErrorIs(s.t, r.inTx(func(ctx context.Context, in tx) error {
		require.NoError(s.t, r.Send(ctx, in, "", s.queue, -1))
		return errBoom
	}), errBoom)
	require.Panics(s.t, func() {
		_ = r.inTx(func(ctx context.Context, in tx) error {
			require.NoError(s.t, r.Send(ctx, in, "", s.queue, -2))
			panic(errBoom)
		})
	})
	for n, commit := range map[int]bool{-3: false, 0: true} {
		in, end := r.begin()
		require.NoError(s.t, r.Send(s.ctx, in, "", s.queue, n))
		end(commit)
	}
	r.commit(s.queue, "", 1, 2, 3)
	r.flush()

	require.Equal(s.t, 4, s.Ready(s.queue), "none is merged into a producer batch")
	ids := map[string]string{}
	for _, d := range s.Take(s.queue, 4) {
		ids[d.MessageId] += string(d.Body)
	}
	assert.Len(s.t, ids, 4)
	assert.NotContains(s.t, ids, "")
	assert.Zero(s.t, s.count("springhare_outbox"))
	assert.EqualValues(s.t, 4, r.health().Sent)
}

func arrivesAsSent(s *stage) {
	type callerKey struct{}
	r := s.open(s)
	r.app = s.Run(s.Build(s.Config("template.compression: gzip"), r.Option(), framework.SendMiddleware(func(next template.Sender) template.Sender {
		return func(ctx context.Context, out *template.Outgoing) error {
			out.Headers["via"] = out.HeaderText("via") + ctx.Value(callerKey{}).(string)
			return next(ctx, out)
		}
	})))
	opts := []template.Option{
		template.MessageID("id\x00\xff"), template.OrderKey("Zoë\x00'\\\xff"), template.CorrelationID("c"), template.ReplyTo("r"),
		template.Type("t"), template.AppID("a"), template.Expiration(time.Hour), template.Timestamp(time.Unix(1e9, 0)),
		template.Header("values", []any{nil, true, int8(-1), uint8(200), int16(-2), int32(3), 1 << 40, float32(1.5), -2.25, "é", []byte{0}}),
		template.Header("nested", map[string]any{"at": time.Unix(5, 0), "price": amqp.Decimal{Scale: 2, Value: 199}, "none": map[string]any{}}),
	}
	body := struct{ Name string }{"Zoë"}
	require.NoError(s.t, r.app.Template().Send(context.WithValue(s.ctx, callerKey{}, "once"), "", s.queue, body, opts...))
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		return r.Send(context.WithValue(ctx, callerKey{}, "once"), in, "", s.queue, body, opts...)
	}))

	both := s.Take(s.queue, 2)
	for i := range both {
		both[i].Acknowledger, both[i].DeliveryTag, both[i].MessageCount = nil, 0, 0
	}
	assert.Equal(s.t, both[0], both[1])
	assert.Equal(s.t, "once", both[1].Headers["via"])
}

func mistakesFailTheCaller(s *stage) {
	r := s.start("template.max-message-size: 1KB")
	assert.ErrorIs(s.t, r.Send(s.ctx, r.pool, "", s.queue, 1), outbox.ErrNotTransaction)
	assert.ErrorIs(s.t, r.Send(s.ctx, nil, "", s.queue, 1), outbox.ErrNotTransaction)
	_, err := r.Cancel(s.ctx, r.pool, "id")
	assert.ErrorIs(s.t, err, outbox.ErrNotTransaction)

	long := strings.Repeat("x", 256)
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		assert.ErrorIs(s.t, r.Send(ctx, in, "", long, 1), template.ErrInvalid)
		assert.ErrorIs(s.t, r.Send(ctx, in, "", s.queue, 1, template.OrderKey(long)), template.ErrInvalid)
		assert.ErrorIs(s.t, r.Send(ctx, in, "", s.queue, 1, template.Header("h", make(chan int))), template.ErrInvalid)
		assert.ErrorIs(s.t, r.Send(ctx, in, "", s.queue, make(chan int)), template.ErrInvalid)
		assert.ErrorIs(s.t, r.Send(ctx, in, "", s.queue, make([]byte, 2000)), template.ErrInvalid)
		return r.Send(ctx, in, "", s.queue, 7, template.OrderKey(long[1:]))
	}))
	r.flush()
	assert.Equal(s.t, 1, s.Ready(s.queue))
}

func largeMessages(s *stage) {
	r := s.start("")
	var bodies [][]byte
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		for i, size := range []int{300_000, 0, 5000, 1} {
			bodies = append(bodies, bytes.Repeat([]byte{byte(i)}, size))
			require.NoError(s.t, r.Send(ctx, in, "", s.queue, bodies[i], template.OrderKey("k")))
		}
		return nil
	}))
	for i, d := range s.Take(s.queue, len(bodies)) {
		assert.True(s.t, bytes.Equal(bodies[i], d.Body), "message %d", i)
	}
}

func delayAndCancel(s *stage) {
	const delay = 300 * time.Millisecond
	r := s.start("")
	cancel := func(id string, outcome error) (found bool) {
		require.ErrorIs(s.t, r.inTx(func(ctx context.Context, in tx) (err error) {
			found, err = r.Cancel(ctx, in, id)
			require.NoError(s.t, err)
			return outcome
		}), outcome)
		return found
	}
	sent := time.Now()
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		require.NoError(s.t, r.Send(ctx, in, "", s.queue, 1, template.MessageID("far"), template.Delay(365*24*time.Hour), template.Expiration(time.Hour)))
		return r.Send(ctx, in, "", s.queue, 2, template.MessageID("near"), template.Delay(delay))
	}))
	assert.Equal(s.t, []int{2}, s.take(s.queue, 1))
	assert.GreaterOrEqual(s.t, time.Since(sent), delay)
	r.awaitHealth("one delayed message", func(h framework.OutboxHealth) bool { return h.Delayed == 1 && h.Backlog == 0 })

	assert.False(s.t, cancel("near", nil), "it has left")
	assert.False(s.t, cancel("FAR", nil))
	assert.True(s.t, cancel("far", errBoom))
	assert.True(s.t, cancel("far", nil), "the cancel before was rolled back")
	assert.Zero(s.t, s.count("springhare_delayed"))
	assert.Zero(s.t, s.Ready(s.queue))
}

func openCancel(s *stage) {
	s.needConcurrentWriters()
	writer := s.start("")
	writer.stop() // so that nothing comes due before the cancel
	require.NoError(s.t, writer.inTx(func(ctx context.Context, in tx) error {
		require.NoError(s.t, writer.Send(ctx, in, "", s.queue, 1, template.MessageID("a"), template.Delay(time.Millisecond)))
		return writer.Send(ctx, in, "", s.queue, 2, template.MessageID("z"), template.Delay(time.Millisecond))
	}))
	in, end := writer.begin()
	found, err := writer.Cancel(s.ctx, in, "a")
	require.NoError(s.t, err)
	require.True(s.t, found)

	s.start("")
	assert.Equal(s.t, []int{2}, s.take(s.queue, 1))
	end(false)
	assert.Equal(s.t, []int{1}, s.take(s.queue, 1))
}

func brokerOutage(s *stage) {
	var link *proxy.Proxy
	link, s.URL = proxy.For(s.t, s.URL)
	link.Refuse()
	r := s.start("")
	r.listen(r.handle(record))
	r.commit(s.queue, "k", 0, 1)
	r.awaitHealth("the backlog", func(h framework.OutboxHealth) bool { return h.Backlog == 2 && h.Age > 0 })
	assert.True(s.t, r.app.Health().Ready)

	require.NoError(s.t, link.Accept())
	s.awaitCount("effects", 2)
	link.Refuse()
	testapp.Until(s.t, func() bool { return r.app.Health().Connections[0].State != framework.Up }, "the connection to be lost")
	r.commit(s.queue, "k", 2)
	assert.True(s.t, r.app.Health().Ready)

	require.NoError(s.t, link.Accept())
	s.awaitCount("effects", 3)
	r.awaitHealth("no backlog", func(h framework.OutboxHealth) bool { return h.Backlog == 0 && h.Age == 0 && h.Problem == "" })
	assert.Equal(s.t, upTo(3), s.effects())
}

func dueInOutage(s *stage) {
	var link *proxy.Proxy
	link, s.URL = proxy.For(s.t, s.URL)
	link.Refuse()
	r := s.start("")
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		return r.Send(ctx, in, "", s.queue, 0, template.OrderKey("k"), template.Delay(time.Millisecond))
	}))
	s.awaitCount("springhare_delayed", 0)
	r.commit(s.queue, "k", 1)
	require.NoError(s.t, link.Accept())
	assert.Equal(s.t, upTo(2), s.take(s.queue, 2))
}

func wakeUps(s *stage) {
	noPolling := outbox.PollInterval(time.Hour)
	leader := s.start("", noPolling).awaitRelaying()
	s.awaitCount("springhare_lease WHERE wake_queue <> ''", 1)
	follower := s.start("", noPolling)
	testapp.Until(s.t, func() bool { // a hint is dropped until the follower has read the lease
		follower.commit(s.queue, "", 0)
		return s.Ready(s.queue) > 0
	}, "the follower to wake the leader")
	leader.flush()
	s.Take(s.queue, s.Ready(s.queue))

	for _, r := range []*replica{leader, follower} {
		r.commit(s.queue, "", 1)
		s.Take(s.queue, 1)
		in, end := r.begin()
		require.NoError(s.t, r.Send(s.ctx, in, "", s.queue, 2))
		end(true)
		s.Take(s.queue, 1)
	}
	assert.Zero(s.t, follower.health().Sent)
}
