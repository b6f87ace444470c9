package listener_test

import (
	"bytes"
	"context"
	"runtime"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func TestUnreadableMessagesAreParkedAndNothingElseNotices(t *testing.T) {
	t.Parallel()
	var deep any
	for range 35 {
		deep = amqp.Table{"n": deep}
	}
	bad := map[string]amqp.Publishing{
		"more than 8192 elements":       {Headers: amqp.Table{"odd": make([]any, 9000)}, Body: []byte("1")},
		"nested more than 32":           {Headers: amqp.Table{"odd": deep}, Body: []byte("2")},
		"a frame holds":                 {Headers: amqp.Table{"odd": strings.Repeat("x", 130_950)}, Body: []byte("3"), Expiration: "0"},
		"max-inbound-message-body-size": {Headers: amqp.Table{}, Body: bytes.Repeat([]byte("4"), 2<<20)},
	}
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			r := testapp.New(t)
			r.Declare("work", amqp.Table{"x-queue-type": kind})
			r.Declare("before", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work"})
			for why, m := range bad {
				if m.MessageId = why; m.Expiration != "" { // x-death pushes it past the frame size
					r.Publish("before", m)
				} else {
					r.Publish("work", m)
				}
				r.Fill("work", 5)
			}
			offered := make(chan string, len(bad))
			l, seen := spy(succeed[[]byte], listener.Recover(func(_ context.Context, d *listener.Delivery, cause error) error {
				assert.Equal(t, bad[d.MessageID].Body, d.Raw)
				offered <- d.MessageID
				return listener.Reject(cause)
			}))
			app := r.Start("max-inbound-message-body-size: 1MB", l)
			for range 20 {
				assert.Empty(t, testapp.Next(t, seen).MessageID)
			}
			for _, d := range r.Take("work.dlq", len(bad)) {
				assert.True(t, bytes.Equal(bad[d.MessageId].Body, d.Body), d.MessageId)
				assert.Contains(t, d.Headers["x-exception-message"], d.MessageId)
			}
			assert.Len(t, offered, len(bad)-1, "all but the body past the limit")
			for _, c := range app.Health().Connections {
				assert.Zero(t, c.Reconnects)
			}
			require.NoError(t, app.Stop(testapp.Context(t)))
			assert.Empty(t, seen)
			assert.Zero(t, r.Ready("work"))
		})
	}
}

// It is not parallel, since it counts what the whole process allocates.
func TestABodyPastTheLimitIsNotHeldInMemory(t *testing.T) {
	r, body := testapp.New(t), make([]byte, 15<<20)
	r.Declare("work", nil)
	r.Publish("work", amqp.Publishing{Body: body})
	l, _ := spy(succeed[[]byte])
	app := r.Build(r.Config("max-inbound-message-body-size: 1MB"))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.Run(app, l)
	testapp.Until(t, func() bool { return r.Log.Count("gave up on a message") == 1 }, "the message to be parked")
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(body)/3))
	assert.True(t, bytes.Equal(body, r.Take("work.dlq", 1)[0].Body))
}

func TestReceiveParksUnreadableMessages(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	tmpl := r.Start(work + "max-inbound-message-body-size: 1KB").Template()
	for _, m := range []amqp.Publishing{{Headers: amqp.Table{"odd": make([]any, 9000)}, Body: []byte("1")}, {Body: make([]byte, 200_000)}} {
		r.Publish("work", m)
		found, err := template.Receive(testapp.Context(t), tmpl, "work", func(context.Context, *template.Received[[]byte]) error { return errBoom })
		assert.True(t, found)
		assert.ErrorIs(t, err, message.ErrUndecodable)
		assert.True(t, bytes.Equal(m.Body, r.Take("work.dlq", 1)[0].Body))
	}
}

func TestLargeBodiesArriveWhole(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(succeed[[]byte])
	r.Start(work, l)
	for _, size := range []int{16<<10 - 1, 16 << 10, 131_064, 131_065, 1 << 20} {
		body := bytes.Repeat([]byte("0123456"), size/7+1)[:size]
		r.Publish("work", amqp.Publishing{Body: body})
		assert.True(t, bytes.Equal(body, testapp.Next(t, seen).Body), size)
	}
}

func TestInModeNoneAnUnreadableMessageNeedsNoParkingQueue(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Declare("work", nil)
	r.Publish("work", amqp.Publishing{Headers: amqp.Table{"odd": make([]any, 9000)}})
	reader := r.As("^$", "^$", "^work$")
	l, _ := spy(succeed[[]byte])
	app := reader.Start("dynamic: false\nlistener.simple.acknowledge-mode: none", l)
	testapp.Until(t, func() bool { return reader.Log.Count("outcome=rejected") == 1 }, "the message to be rejected")
	assert.True(t, app.Health().Ready)
}
