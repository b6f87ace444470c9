package template_test

import (
	"context"
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func TestReceive(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	app := r.Start(work + "template: {default-receive-queue: work, compression: deflate}")
	tmpl := app.Template()
	var got []order
	keep := func(_ context.Context, m *template.Received[order]) error {
		got = append(got, m.Body)
		return nil
	}
	for _, wait := range []time.Duration{0, 20 * time.Millisecond} {
		found, err := template.Receive(ctx, tmpl, "", keep, template.WaitUpTo(wait))
		require.NoError(t, err)
		assert.False(t, found)
	}

	sent := make(chan error, 1)
	timer := time.AfterFunc(20*time.Millisecond, func() { sent <- tmpl.Send(ctx, "", "work", order{1}) })
	defer timer.Stop()
	found, err := template.Receive(ctx, tmpl, "", keep, template.WaitUpTo(-1))
	require.NoError(t, errors.Join(err, testapp.Next(t, sent)))
	assert.True(t, found)
	assert.Equal(t, []order{{1}}, got)

	r.Publish("work", amqp.Publishing{Body: []byte("junk")})
	_, err = template.Receive(ctx, tmpl, "", keep)
	assert.ErrorIs(t, err, message.ErrUndecodable)
	r.AwaitReady("work.dlq", 1)

	_, err = template.Receive(ctx, tmpl, "missing", keep)
	assert.ErrorIs(t, err, template.ErrNoQueue)
	require.NoError(t, app.Stop(ctx))
	assert.Zero(t, r.Ready("work"))
}

func TestReceiveUnpacksAProducerBatch(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	tmpl, busy := r.Start(work).Template(), errors.New("busy")
	r.Publish("work", wire.Pack(amqp.Publishing{}, [][]byte{[]byte("1"), []byte("2"), []byte("?"), []byte("3")}))
	var got []int
	_, err := template.Receive(testapp.Context(t), tmpl, "work", func(_ context.Context, m *template.Received[int]) error {
		if got = append(got, m.Body); m.Body == 2 {
			return busy
		}
		return nil
	})
	assert.ErrorIs(t, err, busy)
	assert.Equal(t, []int{1, 2, 3}, got)
	assert.Equal(t, []string{"2", "?"}, []string{string(r.Take("work", 1)[0].Body), string(r.Take("work.dlq", 1)[0].Body)})
}

func TestAReceiveThatFailsLosesNothing(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	r.Declare("work", amqp.Table{"x-queue-type": "quorum"})
	r.Fill("work", 1)
	tmpl, busy := r.Start("template.receive-timeout: -1\nlistener.simple.max-deliveries: 30").Template(), errors.New("busy")

	assert.Panics(t, func() {
		_, _ = template.Receive(ctx, tmpl, "work", func(context.Context, *template.Received[int]) error { panic(busy) })
	})
	for range 30 { // past the broker's delivery limit
		found, err := template.Receive(ctx, tmpl, "work", func(_ context.Context, m *template.Received[int]) error {
			assert.True(t, m.Redelivered)
			return busy
		})
		require.ErrorIs(t, err, busy)
		require.True(t, found)
	}
	assert.Equal(t, int64(30), r.Take("work.dlq", 1)[0].Headers["x-springhare-parked-attempts"])
	r.AwaitReady("work", 0)
}

func TestRequestsThatGetNoReply(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start(work + "template: {reply-timeout: -1, mandatory: false}").Template()
	_, err := template.Request[int](ctx, tmpl, "", "nowhere", 1)
	assert.ErrorIs(t, err, template.ErrUnroutable)
	_, err = template.Request[int](ctx, tmpl, "missing", "work", 1)
	assert.ErrorIs(t, err, template.ErrNoExchange)

	open, cancel := context.WithCancel(ctx)
	failure := make(chan error)
	go func() {
		_, err := template.Request[int](open, tmpl, "", "work", 1, template.CorrelationID("one"))
		failure <- err
	}()
	r.AwaitReady("work", 1)
	cancel()
	assert.ErrorIs(t, testapp.Next(t, failure), context.Canceled)

	_, err = template.Request[int](ctx, r.Start("template.reply-timeout: 50ms").Template(), "", "work", 1)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
