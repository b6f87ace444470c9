package scripted_test

import (
	"bytes"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/springhare/springhare/internal/broker/scripted"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func connect(t *testing.T) (*scripted.Server, *amqp.Connection, *amqp.Channel) {
	server := scripted.Start(t, scripted.Options{Version: "4.3.5"})
	conn, err := amqp.Dial(server.URL())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	require.NoError(t, err)
	return server, conn, ch
}

var sample = amqp.Publishing{
	MessageId: "m", Priority: 3, Timestamp: time.Unix(1700000000, 0), Body: bytes.Repeat([]byte("x"), 300_000),
	Headers: amqp.Table{"n": int64(1), "list": []any{"a", nil, amqp.Table{"f": 1.5}}, "bytes": []byte{1}},
}

func TestConsuming(t *testing.T) {
	server, conn, ch := connect(t)
	require.Equal(t, "4.3.5", conn.Properties["version"])
	_, err := ch.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	require.NoError(t, err)
	require.Equal(t, "quorum", server.Next(scripted.QueueDeclare).Args["x-queue-type"])
	require.NoError(t, ch.Qos(7, 0, false))
	require.Equal(t, 7, server.Next(scripted.Qos).Prefetch)

	deliveries, err := ch.Consume("q", "", false, false, false, false, nil)
	require.NoError(t, err)
	consumer := server.Next(scripted.Consume)
	tag := consumer.Deliver(scripted.Message{Publishing: sample, Redelivered: true})
	d := <-deliveries
	require.True(t, d.Redelivered)
	require.Equal(t, sample.Headers, d.Headers)
	require.Equal(t, sample.Body, d.Body)

	consumer.CancelConsumer()
	_, open := <-deliveries
	require.False(t, open)
	require.NoError(t, d.Nack(false, true))
	nack := server.Next(scripted.Nack)
	require.Equal(t, tag, nack.Tag)
	require.True(t, nack.Requeue)
}

func TestPublishing(t *testing.T) {
	server, conn, ch := connect(t)
	require.NoError(t, ch.Confirm(false))
	server.On(scripted.Publish, scripted.Withhold)
	confirm, err := ch.PublishWithDeferredConfirm("shop", "key", true, false, sample)
	require.NoError(t, err)
	publish := server.Next(scripted.Publish)
	require.Equal(t, sample, publish.Message)
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	publish.Return()
	require.Equal(t, "key", (<-returns).RoutingKey)
	require.True(t, confirm.Wait())

	blocks := conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	publish.Conn.Block()
	publish.Conn.Unblock()
	require.True(t, (<-blocks).Active)
	require.False(t, (<-blocks).Active)

	channelCloses, connCloses := ch.NotifyClose(make(chan *amqp.Error, 1)), conn.NotifyClose(make(chan *amqp.Error, 1))
	publish.Channel.Close(amqp.NotFound, "NOT_FOUND")
	require.Equal(t, amqp.NotFound, (<-channelCloses).Code)
	publish.Conn.Close(amqp.InternalError, "INTERNAL_ERROR")
	require.Equal(t, amqp.InternalError, (<-connCloses).Code)
}

func TestACallIsListedOnceItIsAnswered(t *testing.T) {
	server, _, ch := connect(t)
	finish := make(chan struct{})
	defer close(finish)
	server.On(scripted.Qos, func(c *scripted.Call) {
		c.Agree()
		<-finish
	})
	require.NoError(t, ch.Qos(1, 0, false))
	require.Len(t, server.Calls(scripted.Qos), 1)
}
