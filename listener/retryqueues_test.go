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

func TestAFailingMessageWithAnExpirationHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == 1 && m.Attempt == 1 {
			return listener.RetryAfter(errBoom, 2*time.Second)
		}
		return nil
	})
	b.Start(work+"listener.simple.prefetch: 1", l)
	b.Publish("work", amqp.Publishing{Body: []byte("1"), Expiration: "600000"}, amqp.Publishing{Body: []byte("2")})
	first, second, retry := testapp.Next(t, seen), testapp.Next(t, seen), testapp.Next(t, seen)
	assert.Equal(t, []int{1, 2, 1}, []int{first.Body, second.Body, retry.Body})
	assert.Equal(t, first.Expiration, retry.Expiration)
	assert.Empty(t, retry.Headers)
}

func TestTheFirstFailureDeclaresARetryQueueAheadOfItsUse(t *testing.T) {
	t.Parallel()
	b := testapp.New(t)
	l, _ := spy(func(m *number) error {
		if m.Attempt == 1 {
			return errBoom
		}
		return nil
	})
	b.Start(work, l)
	b.Fill("work", 1)
	b.AwaitReady("work.retry.1s", 0)
}
