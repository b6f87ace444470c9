package listener_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
)

func TestAPolicyMakesNoRetryEarly(t *testing.T) {
	t.Parallel()
	for name, queue := range map[string]string{"plain": "{name: work}", "bounded": "{name: work, max-length: 5}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, calls := testapp.New(t), make(chan time.Time, 10)
			b.Policy(`\.retry\.`, map[string]any{"message-ttl": 1000})
			b.Start("topology.queues: ["+queue+"]\nlistener.simple.retry.delays: [4s]",
				listener.Handle("work", func(_ context.Context, m *listener.Message[int]) error {
					if calls <- time.Now(); m.Attempt == 1 {
						return errors.New("not yet")
					}
					return nil
				}))
			b.Fill("work", 1)
			first := testapp.Next(t, calls)
			assert.GreaterOrEqual(t, testapp.Next(t, calls).Sub(first), 4*time.Second-time.Millisecond)
		})
	}
}

func TestAMessageWithNoRoomForARetrysHeadersIsStillRetriedAndParked(t *testing.T) {
	t.Parallel()
	b, attempts := testapp.New(t), make(chan int, 10)
	b.Start("topology.queues: [{name: work}]\nlistener.simple.retry.delays: [100ms]",
		listener.Handle("work", func(_ context.Context, m *listener.Message[int]) error {
			attempts <- m.Attempt
			return errors.New("never")
		}))
	b.Publish("work", amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"big": strings.Repeat("x", wire.DefaultFrameSize-100)}})
	assert.Equal(t, "1", string(b.Take("work.dlq", 1)[0].Body))
	assert.Equal(t, []int{1, 2}, []int{testapp.Next(t, attempts), testapp.Next(t, attempts)})
}
