package faults_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// queue43 plays a quorum queue of RabbitMQ 4.3. At a consumer timeout it takes
// back only the overdue messages, cancels the consumer, leaves the channel
// open, and ignores the acks that come late.
type queue43 struct {
	timeout time.Duration

	mu        sync.Mutex
	ready     []scripted.Message
	prefetch  map[*scripted.Channel]int
	consumers []*consumer43
	parked    []string
	timeouts  int
}

type consumer43 struct {
	*scripted.Call
	prefetch  int
	cancelled bool
	unacked   []unacked43
}

type unacked43 struct {
	scripted.Message
	tag   uint64
	since time.Time
}

// serve43 starts a server whose queue "work" holds the numbers below n.
func serve43(t *testing.T, timeout time.Duration, n int) (*queue43, *testapp.Broker) {
	q := &queue43{timeout: timeout, prefetch: map[*scripted.Channel]int{}}
	for id := range n {
		q.ready = append(q.ready, scripted.Message{Key: "work", Publishing: amqp.Publishing{Body: []byte(strconv.Itoa(id))}})
	}
	server := scripted.Start(t, scripted.Options{Version: "4.3.5"})
	for _, method := range []scripted.Method{
		scripted.Qos, scripted.Consume, scripted.Cancel, scripted.Ack, scripted.Nack, scripted.Reject, scripted.Publish, scripted.ChannelClose,
	} {
		server.On(method, func(c *scripted.Call) { q.step(func() { q.answer(c) }) })
	}
	var clock sync.WaitGroup
	clock.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			q.step(q.expire)
		}
	})
	t.Cleanup(clock.Wait)
	return q, testapp.At(t, server.URL())
}

// step makes a change, and then delivers to the consumers that have room.
func (q *queue43) step(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	for _, c := range q.consumers {
		for !c.cancelled && len(c.unacked) < c.prefetch && len(q.ready) > 0 {
			c.unacked = append(c.unacked, unacked43{q.ready[0], c.Deliver(q.ready[0]), time.Now()})
			q.ready = q.ready[1:]
		}
	}
}

func (q *queue43) answer(call *scripted.Call) {
	switch {
	case call.Method == scripted.Qos:
		q.prefetch[call.Channel] = call.Prefetch
	case call.Method == scripted.Consume && call.Queue == "work":
		q.consumers = append(q.consumers, &consumer43{Call: call, prefetch: q.prefetch[call.Channel]})
	case call.Method == scripted.Publish && call.Key == "work.dlq":
		q.parked = append(q.parked, string(call.Message.Body))
	case call.Method == scripted.Publish && (call.Key == "work" || strings.HasPrefix(call.Key, "work.retry.")):
		q.ready = append(q.ready, scripted.Message{Key: "work", Publishing: call.Message})
	}
	for _, c := range q.consumers {
		if c.Channel != call.Channel {
			continue
		}
		switch call.Method {
		case scripted.Cancel:
			c.cancelled = c.cancelled || c.ConsumerTag == call.ConsumerTag
		case scripted.ChannelClose:
			c.cancelled = true
			q.takeBack(c, true, func(unacked43) bool { return true })
		case scripted.Ack, scripted.Nack, scripted.Reject:
			q.takeBack(c, call.Requeue, func(u unacked43) bool {
				return u.tag == call.Tag || call.Multiple && (u.tag < call.Tag || call.Tag == 0)
			})
		}
	}
	call.Agree()
}

func (q *queue43) expire() {
	for _, c := range q.consumers {
		if q.takeBack(c, true, func(u unacked43) bool { return time.Since(u.since) > q.timeout }) > 0 && !c.cancelled {
			c.cancelled = true
			q.timeouts++
			c.CancelConsumer()
		}
	}
}

// takeBack removes messages from a consumer. Those that are requeued go ahead of all that were never delivered.
func (q *queue43) takeBack(c *consumer43, requeue bool, which func(unacked43) bool) int {
	before := len(c.unacked)
	c.unacked = slices.DeleteFunc(c.unacked, func(u unacked43) bool {
		if which(u) && requeue {
			u.Redelivered = true
			place := slices.IndexFunc(append(slices.Clone(q.ready), scripted.Message{}), func(m scripted.Message) bool { return !m.Redelivered })
			q.ready = slices.Insert(q.ready, place, u.Message)
		}
		return which(u)
	})
	return before - len(c.unacked)
}

// awaitDrained waits until the queue is empty, and returns the parked bodies and the number of timeouts.
func (q *queue43) awaitDrained(t *testing.T) (parked []string, timeouts int) {
	t.Helper()
	testapp.Until(t, func() (drained bool) {
		q.step(func() {
			drained = len(q.ready) == 0 && !slices.ContainsFunc(q.consumers, func(c *consumer43) bool { return len(c.unacked) > 0 })
			parked, timeouts = slices.Clone(q.parked), q.timeouts
		})
		return drained
	}, "the queue to drain")
	return parked, timeouts
}

func TestWindowOutlastsConsumerTimeoutOn43(t *testing.T) {
	t.Parallel()
	const messages = 60
	q, b := serve43(t, 1500*time.Millisecond, messages)
	var calls record[int]
	b.Start("listener.simple.prefetch: 20", listener.Handle("work", func(_ context.Context, m *number) error {
		calls.add(m.Body)
		time.Sleep(100 * time.Millisecond)
		return nil
	}))
	parked, timeouts := q.awaitDrained(t)
	assert.Empty(t, parked)
	assert.Positive(t, timeouts)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(calls.all()))), messages)
	assert.Less(t, len(calls.all()), 2*messages)
}

func TestJobOutlastsConsumerTimeoutOn43(t *testing.T) {
	t.Parallel()
	q, b := serve43(t, time.Second, 5)
	var attempts, handled record[int]
	b.Start("listener.simple.max-deliveries: 3", listener.Handle("work", func(ctx context.Context, m *number) error {
		if m.Body == 0 {
			attempts.add(m.Attempt)
			return hold(ctx, t.Context().Done())
		}
		handled.add(m.Body)
		return nil
	}))
	parked, _ := q.awaitDrained(t)
	assert.Equal(t, []string{"0"}, slices.Compact(parked))
	assert.Equal(t, []int{1, 2, 3}, attempts.all())
	assert.Subset(t, handled.all(), []int{1, 2, 3, 4})
}
