package template_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func receiveNumber(ctx context.Context, tmpl *template.Template, queue string) error {
	_, err := template.Receive(ctx, tmpl, queue, func(context.Context, *template.Received[int]) error { return nil })
	return err
}

func TestAMistakenCallCostsNoConnection(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	r.Declare("events", amqp.Table{"x-queue-type": "stream"})
	app := r.Start(work)
	tmpl, admin := app.Template(), app.Template().Admin()
	const latin1 = "caf\xe9"
	huge := map[string]any{"note": strings.Repeat("x", 200_000)}

	assert.ErrorContains(t, receiveNumber(ctx, tmpl, "events"), "stream")
	_, err := admin.Purge(ctx, "events")
	assert.ErrorContains(t, err, "stream")
	assert.ErrorContains(t, receiveNumber(ctx, tmpl, strings.Repeat("é", 120)), "not ASCII")
	for _, err := range []error{
		receiveNumber(ctx, tmpl, latin1),
		admin.DeleteQueue(ctx, latin1),
		admin.Declare(ctx, config.Topology{Queues: []config.Queue{{Name: latin1}}}),
		admin.Bind(ctx, "work", config.Binding{Exchange: "amq.topic", Key: latin1}),
		tmpl.Send(ctx, latin1, "key", 1, template.Delay(time.Second)),
		tmpl.Send(ctx, "", latin1, 1, template.Delay(time.Second)),
	} {
		assert.ErrorContains(t, err, "valid UTF-8")
	}
	assert.ErrorContains(t, admin.Declare(ctx, config.Topology{Queues: []config.Queue{{Name: "big", Arguments: huge}}}), "the limit is")
	assert.ErrorContains(t, admin.Bind(ctx, "work", config.Binding{Exchange: "amq.headers", Arguments: huge}), "the limit is")

	require.NoError(t, tmpl.Send(ctx, "", "work", 1, template.MessageID(latin1), template.Header(latin1, 1), template.OrderKey(latin1)))
	require.NoError(t, receiveNumber(ctx, tmpl, "work"))
	for _, c := range app.Health().Connections {
		assert.Zero(t, c.Reconnects, c.Role)
	}
}

// To the broker, "" is the queue that was last declared on a channel.
func TestAnEmptyNameTouchesNoQueue(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	admin := r.Start(work).Template().Admin()
	r.Fill("work", 1)
	for _, call := range []func() error{
		func() error { return admin.Bind(ctx, "", config.Binding{Exchange: "amq.fanout"}) },
		func() error { _, err := admin.Purge(ctx, ""); return err },
		func() error { return admin.DeleteQueue(ctx, "") },
	} {
		_, err := admin.Inspect(ctx, "work")
		require.NoError(t, err)
		assert.ErrorContains(t, call(), "empty")
	}
	assert.Equal(t, 1, r.Ready("work"))
}

func TestReceiveReturnsByItsContextAndStillParks(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{})
	server.On(scripted.Get, func(c *scripted.Call) { c.Deliver(scripted.Message{Publishing: amqp.Publishing{Body: []byte("junk")}}) })
	server.On(scripted.Publish, scripted.Withhold)
	tmpl := testapp.At(t, server.URL()).Start("template.send-timeout: 1h").Template()
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- receiveNumber(ctx, tmpl, "work") }()
	parking := server.Next(scripted.Publish)

	cancel()
	err := testapp.Next(t, result)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, message.ErrUndecodable)
	parking.Agree()
	server.Next(scripted.Ack)
}

func TestAStopWaitsForWhatReceiveLeftToPark(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work)
	r.Fill("work", 1)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := template.Receive(ctx, app.Template(), "work", func(ctx context.Context, _ *template.Received[int]) error {
		cancel()
		return listener.Reject(ctx.Err())
	})
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Equal(t, []int{0, 1}, []int{r.Ready("work"), r.Ready("work.dlq")})
}

func TestTheReplyingSideCannotRedirectAReply(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	stamp := framework.SendMiddleware(func(next template.Sender) template.Sender {
		return func(ctx context.Context, out *template.Outgoing) error {
			out.CorrelationID = "another"
			return next(ctx, out)
		}
	})
	r.Run(r.Build(r.Config(work), stamp), listener.Reply("work", func(_ context.Context, m *listener.Message[int]) (int, error) {
		if m.Body == 0 {
			return 0, listener.Reject(errors.New("no"))
		}
		m.ReplyWith(template.CorrelationID("another"))
		return m.Body, nil
	}))
	tmpl := r.Start("template.reply-timeout: 20s").Template()
	reply, err := template.Request[int](ctx, tmpl, "", "work", 7)
	assert.NoError(t, err)
	assert.Equal(t, 7, reply)
	_, err = template.Request[int](ctx, tmpl, "", "work", 0)
	assert.ErrorAs(t, err, new(*template.RemoteError))
}

func TestReceivesLeaveAChannelForParking(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start(work + "requested-channel-max: 3\ntemplate.send-timeout: 1h").Template()
	const pollers = 6
	r.Publish("work", slices.Repeat([]amqp.Publishing{{Body: []byte("junk")}}, pollers)...)
	var polling sync.WaitGroup
	for range pollers {
		polling.Go(func() { assert.ErrorIs(t, receiveNumber(ctx, tmpl, "work"), message.ErrUndecodable) })
	}
	polling.Wait()
	assert.Equal(t, pollers, r.Ready("work.dlq"))
}
