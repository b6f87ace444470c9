//go:build faults

package faults_test

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// impatientNode returns a node with a short consumer timeout, which it looks for more often than once a minute.
func impatientNode(t *testing.T, timeout time.Duration) *broker.Node {
	return brokertest.Node(t, broker.Conf(fmt.Sprint("consumer_timeout = ", timeout.Milliseconds())),
		broker.Advanced("[{rabbit, [{channel_tick_interval, 100}]}]."))
}

// scenarioWithTimeouts skips the case on a queue that has no consumer timeout.
func scenarioWithTimeouts(t *testing.T, node *broker.Node, work string) *scenario {
	all, err := node.ClassicQueuesTimeOut(t.Context())
	require.NoError(t, err)
	if work == classic && !all {
		t.Skip("from RabbitMQ 4.3, only quorum queues have a consumer timeout")
	}
	return scenarioOn(t, node)
}

var timedOut = regexp.MustCompile("timed out|consumer timeout|cancelled the consumer")

// One handler outlasts the broker's patience, while the other worker goes on.
func TestConsumerTimeout(t *testing.T) {
	node := impatientNode(t, 2*time.Second)
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s, gate := scenarioWithTimeouts(t, node, work), make(chan struct{})
		app := s.Start(work+"listener.simple.concurrency: 2", s.worker(func(ctx context.Context, m *number) error {
			if m.Body == 0 && !m.Redelivered {
				return hold(ctx, gate)
			}
			return nil
		}))
		stop := s.load(app, steadyLoad)
		testapp.Until(t, func() bool { return timedOut.MatchString(s.Log.String()) }, "the broker to take the message back, and the log to say why")
		s.awaitFlow(100)
		close(gate) // its ack must go nowhere
		s.awaitFlow(100)
		stop()
		s.awaitAllHandled()
		s.awaitQueue("work", 0, 0)
		assert.Zero(t, reconnects(app))
		assert.LessOrEqual(t, s.Log.Count("not subscribed"), 1)
	})
}

func TestConsumerTimeoutEndsAMessage(t *testing.T) {
	node := impatientNode(t, time.Second)
	for name, run := range map[string]func(s *scenario, work string){
		"a job that heeds its context":   func(s *scenario, work string) { jobOutlastsTimeout(s, work, true) },
		"a job that ignores its context": func(s *scenario, work string) { jobOutlastsTimeout(s, work, false) },
		"a window that takes too long":   windowOutlastsTimeout,
		"an ordered retry's delay":       orderedDelayOutlastsTimeout,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, work string) { run(scenarioWithTimeouts(t, node, work), work) })
		})
	}
}

func jobOutlastsTimeout(s *scenario, work string, heeds bool) {
	var attempts record[int]
	var contexts record[error]
	s.Start(work+"listener.simple.max-deliveries: 3", listener.Handle("work", func(ctx context.Context, m *number) error {
		if m.Body > 0 {
			s.handled(m.Body)
			return nil
		}
		attempts.add(m.Attempt)
		defer func() { contexts.add(ctx.Err()) }()
		if heeds {
			return hold(ctx, s.t.Context().Done())
		}
		time.Sleep(1800 * time.Millisecond)
		return nil
	}))
	s.fill(10)
	sums := s.awaitNoneLost()
	assert.Equal(s.t, []int{9, 1}, []int{sums.handled, sums.parked})
	assert.Equal(s.t, []int{1, 2, 3}, attempts.all())
	assert.NotContains(s.t, contexts.all(), nil, "a context outlived its delivery")
	s.awaitQueue("work", 0, 0)
}

func windowOutlastsTimeout(s *scenario, work string) {
	s.Start(work+"listener.simple.prefetch: 20", s.worker(taking(100*time.Millisecond)))
	s.fill(60)
	assert.Less(s.t, s.awaitAllHandled().duplicates, 60)
	s.awaitQueue("work", 0, 0)
}

func orderedDelayOutlastsTimeout(s *scenario, work string) {
	var attempts, order record[int]
	s.Start(work+"listener.simple.retry.delays: [100ms, 2500ms, 2500ms]", s.worker(func(_ context.Context, m *number) error {
		if m.Body == 0 {
			assert.Empty(s.t, order.all(), "a later message went ahead")
			attempts.add(m.Attempt)
			return errBoom
		}
		order.add(m.Body - 1)
		return nil
	}, oneKey()))
	s.fill(10)
	assert.Equal(s.t, totals{confirmed: 10, handled: 9, parked: 1}, s.awaitNoneLost())
	assertInOrder(s.t, order.all())
	assert.Equal(s.t, []int{1, 2, 3, 4}, attempts.all())
}

// Under the default of 15 attempts, its timeouts would bring the messages behind it to the delivery limit.
func TestAHangingOrderedMessageIsParkedAlone(t *testing.T) {
	s := scenarioWithTimeouts(t, impatientNode(t, time.Second), quorum)
	s.stop(s.Start(quorum))
	s.fill(40)
	s.Start(quorum+shortPauses, s.worker(func(ctx context.Context, m *number) error {
		if m.Body == 20 {
			return hold(ctx, nil)
		}
		return nil
	}, oneKey()))
	assert.Equal(t, 1, s.awaitNoneLost().parked)
}
