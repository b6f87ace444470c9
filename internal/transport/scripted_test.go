package transport_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

const delayNotice = "springhare.delay.shop.new"

// onScript returns a transport on a server that has every queue but missing, until that is declared.
func onScript(t *testing.T, missing string) (*scripted.Server, transport.Transport) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{})
	var declared atomic.Bool
	server.On(scripted.QueueDeclare, func(c *scripted.Call) {
		if c.Queue == missing && !c.Passive {
			declared.Store(true)
		}
		if c.Queue == missing && !declared.Load() {
			c.Channel.Close(amqp.NotFound, "NOT_FOUND - no queue '"+missing+"' in vhost '/'")
		} else {
			c.Agree()
		}
	})
	server.On(scripted.Publish, func(c *scripted.Call) {
		if c.Key == missing && !declared.Load() {
			c.Return()
		} else {
			c.Agree()
		}
	})
	return server, startTransport(t, testapp.At(t, server.URL()), "")
}

// pings counts the calls that end a wait for the broker to save a queue.
func pings(server *scripted.Server) int {
	return len(slices.DeleteFunc(server.Calls(scripted.Qos), func(c *scripted.Call) bool { return c.Prefetch > 0 }))
}

func sendDelayed(ctx context.Context, tr transport.Transport, timeout time.Duration) (*publish.Send, error) {
	s := &publish.Send{Exchange: "shop", Key: "order", Mandatory: true, Delay: time.Second, Timeout: timeout}
	if err := tr.Publish(ctx, s); err != nil {
		return s, err
	}
	return s, s.Wait(ctx)
}

func TestCopiesShareOneDeclarationAndOneWaitForANewQueue(t *testing.T) {
	server, tr := onScript(t, "work.retry.1s")
	began := time.Now()
	retryAll(t, tr, 100, amqp.Delivery{}, time.Second)
	assert.Greater(t, time.Since(began), time.Second)
	assert.Len(t, slices.DeleteFunc(server.Calls(scripted.QueueDeclare), func(c *scripted.Call) bool { return c.Passive }), 1)

	waits := pings(server)
	retryAll(t, tr, 100, amqp.Delivery{}, time.Second)
	assert.Equal(t, waits, pings(server), "a saved queue is not waited for")
}

func TestAPreparedReturnWaitsForNoQueue(t *testing.T) {
	server, tr := onScript(t, "work.retry.1s")
	require.NoError(t, tr.PrepareReturn(testapp.Context(t), "work", time.Second))
	waits := pings(server)
	retryAll(t, tr, 1, amqp.Delivery{}, time.Second)
	assert.Equal(t, waits, pings(server))
	assert.Len(t, server.Calls(scripted.Publish), 1)
}

// The queue exists, but another process may have declared it a moment ago.
func TestACopyIsNotSafeIfTheBrokerGoesBeforeItHasSavedTheQueue(t *testing.T) {
	server, tr := onScript(t, "none")
	server.On(scripted.Qos, func(c *scripted.Call) {
		if c.Prefetch == 0 {
			c.Conn.Drop()
		} else {
			c.Agree()
		}
	})
	ctx := testapp.Context(t)
	require.ErrorIs(t, tr.Return(ctx, "work", &amqp.Delivery{}, secondAttempt, time.Second), wire.ErrDisconnected)
	require.ErrorIs(t, tr.Park(ctx, "work", &amqp.Delivery{}, wire.Failure{}), wire.ErrDisconnected)
}

func TestADelayedSendIsRepeatedIfTheBrokerGoesBeforeItHasSavedTheQueue(t *testing.T) {
	server, tr := onScript(t, "none") // so the notice of a new queue is there too
	var dropped atomic.Bool
	server.On(scripted.Qos, func(c *scripted.Call) {
		if c.Prefetch == 0 && !dropped.Swap(true) {
			c.Conn.Drop()
		} else {
			c.Agree()
		}
	})
	_, err := sendDelayed(testapp.Context(t), tr, 0)
	require.NoError(t, err)
	assert.Len(t, server.Calls(scripted.Publish), 2)
}

func TestADelayedSendNeitherDeclaresNorWaitsForOldQueues(t *testing.T) {
	server, tr := onScript(t, delayNotice)
	_, err := sendDelayed(testapp.Context(t), tr, 0)
	require.NoError(t, err)
	assert.Zero(t, pings(server))
	for _, c := range server.Calls(scripted.QueueDeclare, scripted.ExchangeDeclare) {
		// Only declaring a key's exit shows whose it is.
		assert.True(t, c.Passive || strings.Contains(c.Queue, ".exit-"), c.Queue+c.Exchange)
	}
}

var orderExit = fmt.Sprint("springhare.delay.shop.exit-", crc32.ChecksumIEEE([]byte("order"))%16)

func called(server *scripted.Server, method scripted.Method, queue string) bool {
	return slices.ContainsFunc(server.Calls(method), func(c *scripted.Call) bool { return c.Queue == queue })
}

// A queue that the broker has not saved comes back dead, and would swallow its key's messages.
func TestAnExitIsBoundOnlyOnceItIsSaved(t *testing.T) {
	for name, crash := range map[string]bool{"saved": false, "crashed": true} {
		t.Run(name, func(t *testing.T) {
			server, tr := onScript(t, orderExit)
			var dropped atomic.Bool
			server.On(scripted.Qos, func(c *scripted.Call) {
				if crash && c.Prefetch == 0 && !dropped.Swap(true) {
					c.Conn.Drop()
				} else {
					c.Agree()
				}
			})
			server.On(scripted.Get, func(c *scripted.Call) {
				if c.Queue == orderExit {
					c.Conn.Drop()
				} else {
					c.Agree()
				}
			})
			_, err := sendDelayed(testapp.Context(t), tr, 0)
			require.NoError(t, err)
			if crash {
				testapp.Until(t, func() bool { return called(server, scripted.Get, orderExit) }, "the next connection to try it")
				assert.False(t, called(server, scripted.QueueBind, orderExit))
			} else {
				testapp.Until(t, func() bool { return called(server, scripted.QueueBind, orderExit) }, "the binding")
			}
		})
	}
}

// Whoever declared the exit may have died before binding it, or the broker before saving it.
func TestAnExitThatIsFoundIsBoundIfItAnswers(t *testing.T) {
	for name, answers := range map[string]bool{"alive": true, "dead": false} {
		t.Run(name, func(t *testing.T) {
			server, tr := onScript(t, delayNotice)
			server.On(scripted.Get, func(c *scripted.Call) {
				if c.Queue == orderExit && !answers {
					c.Conn.Drop()
				} else {
					c.Agree()
				}
			})
			_, err := sendDelayed(testapp.Context(t), tr, 0)
			require.NoError(t, err)
			if answers {
				testapp.Until(t, func() bool { return called(server, scripted.QueueBind, orderExit) }, "the binding")
				return
			}
			testapp.Until(t, func() bool { return called(server, scripted.Get, orderExit) }, "the exit to be tried")
			require.NoError(t, tr.Close(testapp.Context(t)))
			assert.False(t, called(server, scripted.QueueBind, orderExit))
			assert.NoError(t, tr.Connections()[0].Err, "the senders keep their connection")
		})
	}
}

func TestADelayedSendHasOneTimeout(t *testing.T) {
	server, tr := onScript(t, delayNotice)
	server.On(scripted.ExchangeDeclare, scripted.Withhold)
	sent := make(chan *publish.Send)
	go func() {
		s, err := sendDelayed(t.Context(), tr, time.Minute)
		assert.NoError(t, err)
		sent <- s
	}()
	check := server.Next(scripted.ExchangeDeclare)
	latest := time.Now().Add(time.Minute)
	server.On(scripted.ExchangeDeclare, nil)
	check.Agree()
	assert.WithinRange(t, testapp.Next(t, sent).Deadline(), time.Now(), latest)
}

func TestReturnDoesNotWaitOutAnAlarm(t *testing.T) {
	server, tr := onScript(t, "none")
	server.Next(scripted.ConnectionOpen).Conn.Block()
	testapp.Until(t, func() bool { return tr.Connections()[0].Blocked }, "the alarm")
	err := tr.Return(testapp.Context(t), "work", &amqp.Delivery{}, secondAttempt, time.Second)
	require.ErrorIs(t, err, wire.ErrNotSent)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestAForwarderSubscribesAgainAfterACancelOrAReconnect(t *testing.T) {
	server, tr := onScript(t, delayNotice)
	_, err := sendDelayed(testapp.Context(t), tr, 0)
	require.NoError(t, err)
	server.Next(scripted.Publish)
	first := server.Next(scripted.Consume)
	cancelled := time.Now()
	first.CancelConsumer()
	server.Next(scripted.Consume).Conn.Drop()
	assert.GreaterOrEqual(t, time.Since(cancelled), time.Second, "the queue may have been in the middle of its deletion")

	due := amqp.Publishing{MessageId: "m", Headers: wire.Delayed(nil, "order", time.Now())}
	tag := server.Next(scripted.Consume).Deliver(scripted.Message{Publishing: due})
	forwarded := server.Next(scripted.Publish)
	assert.Equal(t, []any{"shop", "order", true, "m"}, []any{forwarded.Exchange, forwarded.Key, forwarded.Mandatory, forwarded.Message.MessageId})
	assert.Empty(t, forwarded.Message.Headers)
	assert.Equal(t, tag, server.Next(scripted.Ack).Tag)
}

func TestAnAlarmMakesAForwarderDoubleNothing(t *testing.T) {
	t.Parallel()
	const sendTimeout = 200 * time.Millisecond
	server := scripted.Start(t, scripted.Options{})
	tr := startTransport(t, testapp.At(t, server.URL()), "template.send-timeout: "+sendTimeout.String())
	_, err := sendDelayed(testapp.Context(t), tr, 0)
	require.NoError(t, err)
	server.Next(scripted.Publish)

	consumer := server.Next(scripted.Consume)
	consumer.Conn.Block()
	testapp.Until(t, func() bool { return tr.Connections()[0].Blocked }, "the alarm")
	consumer.Deliver(scripted.Message{Publishing: amqp.Publishing{Headers: wire.Delayed(nil, "order", time.Now())}})
	time.Sleep(3 * sendTimeout)
	assert.Empty(t, server.Calls(scripted.Reject), "the broker would deliver it too")
	consumer.Conn.Unblock()
	server.Next(scripted.Publish)
}

// It is not parallel, since it measures the heap.
func TestAForwarderKeepsLargeBodiesOutOfMemory(t *testing.T) {
	server := scripted.Start(t, scripted.Options{})
	_, err := sendDelayed(testapp.Context(t), startTransport(t, testapp.At(t, server.URL()), ""), 0)
	require.NoError(t, err)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	consumer, before := server.Next(scripted.Consume), heap()
	consumer.Conn.Block() // so nothing is forwarded
	large := amqp.Publishing{Headers: wire.Delayed(nil, "order", time.Now()), Body: make([]byte, 1<<20)}
	for range 64 {
		consumer.Deliver(scripted.Message{Publishing: large})
	}
	assert.Less(t, heap()-before, int64(24<<20))
	consumer.Conn.Drop()
}
