package faults_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

// TestBrokenNode has the quick cases that harm a whole node take turns on one.
func TestBrokenNode(t *testing.T) {
	node := brokertest.Node(t) // before the other cases compete for the cores
	t.Parallel()
	t.Run("memory alarm", func(t *testing.T) { memoryAlarm(t, node) })
	t.Run("kill", func(t *testing.T) { brokerKill(t, node) })
}

// brokerKill kills the node once, with messages in every place where they can wait.
func brokerKill(t *testing.T, node *broker.Node) {
	const held = 20
	retried, delayed := scenarioOn(t, node), scenarioOn(t, node)
	retrying := retried.Start(classic+"listener.simple.retry.delays: [2s]", retried.worker(func(_ context.Context, m *number) error {
		if m.Attempt == 1 {
			return errBoom
		}
		return nil
	}))
	delaying := delayed.Start(classic, delayed.worker(nil))

	var loaded []*scenario
	var stops []func()
	for _, work := range []string{classic, quorum} {
		s := scenarioOn(t, node)
		loaded, stops = append(loaded, s), append(stops, s.load(s.Start(work, s.worker(taking(time.Millisecond))), fastLoad))
		s.awaitFlow(50)
	}
	delayed.send(delaying, held, template.Delay(2*time.Second))
	retried.send(retrying, held)
	testapp.Until(t, func() bool { return retried.Ready("work.retry.2s")+retried.totals().handled >= held }, "the failures to wait in the broker")

	require.NoError(t, node.Restart(t.Context()))

	for i, s := range loaded {
		s.awaitFlow(50)
		stops[i]()
		assert.Zero(t, s.awaitNoneLost().parked)
	}
	retried.awaitAllHandled()
	delayed.awaitAllHandled()
}

func TestConsumingProcessKilled(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		s.stop(s.Start(work))
		child := s.supervise(work+"listener.simple.concurrency: 4", service.Spec{}, func(_ context.Context, m service.Message) service.Result {
			time.Sleep(time.Duration(m.ID%5) * time.Millisecond) // so that they finish out of order
			return service.Succeed
		})
		for round := range 3 {
			s.fillForChild("work", 200)
			s.awaitHandled(200*round + 50)
			child.Kill()
		}
		s.awaitAllHandled()
	})
}
