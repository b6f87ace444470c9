package faults_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/testapp"
)

// mostCrashes bounds how often one message may end the process.
const mostCrashes = 6

// exiting returns a handler that ends the process at the messages below n.
func exiting(n int) func(context.Context, service.Message) service.Result {
	return func(_ context.Context, m service.Message) service.Result {
		if m.ID < n {
			return service.Exit
		}
		return service.Succeed
	}
}

func (s *scenario) requireOnlyTheFirstParked(settings string, messages int) {
	s.t.Helper()
	s.fillForChild("work", messages)
	child := s.supervise(settings, service.Spec{}, exiting(1))
	s.awaitNoneLost()
	s.awaitQueue("work", 0, 0)
	s.collectParked()
	assert.Equal(s.t, messages-1, s.totals().handled)
	assert.Equal(s.t, 1, s.totals().parked)
	assert.LessOrEqual(s.t, child.Crashes(), mostCrashes)
}

func TestMessageThatEndsTheProcess(t *testing.T) {
	t.Parallel()
	onEveryQueue(t, func(s *scenario, work string) { s.requireOnlyTheFirstParked(work, 101) })
}

func TestCrashesUnderADeliveryLimitByPolicy(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{20, 50} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.limitDeliveries(limit)
			s.Declare("work", amqp.Table{"x-queue-type": "quorum"})
			s.requireOnlyTheFirstParked("", 1)
			assert.Zero(t, s.totals().duplicates, "it was put away more than once")
		})
	}
}

// Each crash also hands back what the other listener held, and that queue deletes at its delivery limit.
func TestCrashesOverOneQueueSpareAnother(t *testing.T) {
	t.Parallel()
	const crashes = 45
	s := newScenario(t)
	s.Declare("work", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20}) // the default since RabbitMQ 4
	s.Declare("fatal", nil)
	s.fillForChild("work", 1000)
	for range crashes {
		s.Publish("fatal", amqp.Publishing{Body: s.encode(service.Body{ID: -1})})
	}
	var exits record[int]
	s.supervise("", service.Spec{Queues: []string{"work", "fatal"}}, func(ctx context.Context, m service.Message) service.Result {
		if m.Queue == "fatal" {
			if exits.add(m.ID) > crashes {
				return service.Reject
			}
			return service.Exit
		}
		if len(exits.all()) < crashes {
			time.Sleep(20 * time.Millisecond)
		}
		return service.Succeed
	})
	s.awaitAllHandled()
	assert.GreaterOrEqual(t, len(exits.all()), crashes)
}

// A failed message stays at the head of the window during its pause, so the culprit is not among the first.
func TestCrashBehindAFailingMessage(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		const fails, exits = 0, 5
		s := newScenario(t)
		s.stop(s.Start(work))
		s.fillForChild("work", 20)
		child := s.supervise(work+"listener.simple: {prefetch: 10, max-deliveries: 2}", service.Spec{}, func(_ context.Context, m service.Message) service.Result {
			return cmp.Or(map[int]service.Result{fails: service.Fail, exits: service.Exit}[m.ID], service.Succeed)
		})
		testapp.Until(t, func() bool { return s.totals().handled == 18 || child.Crashes() > mostCrashes }, "the good messages")
		require.LessOrEqual(t, child.Crashes(), mostCrashes)
		assert.Equal(t, 2, s.awaitNoneLost().parked)
	})
}

// Batches are made up anew after each crash, so the culprit has other companions each time.
func TestCrashInABatch(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		const messages, exits = 100, 25
		s := newScenario(t)
		s.stop(s.Start(work))
		s.fillForChild("work", messages)
		settings := work + "listener.simple: {concurrency: 3, batch-size: 10, batch-timeout: 10ms}"
		child := s.supervise(settings, service.Spec{Batch: true}, func(_ context.Context, m service.Message) service.Result {
			return cmp.Or(map[int]service.Result{exits: service.Exit}[m.ID], service.Succeed)
		})
		assert.Equal(t, 1, s.awaitNoneLost().parked)
		assert.LessOrEqual(t, child.Crashes(), mostCrashes)
	})
}

// After a crash its failure is stored on a copy, which comes at once, and must not end the process before the original is acked.
func TestCrashAtTheRetryOfALoneMessage(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		s.stop(s.Start(work))
		s.fillForChild("work", 1)
		child := s.supervise(work+shortPauses, service.Spec{}, func(_ context.Context, m service.Message) service.Result {
			return cmp.Or(map[int]service.Result{1: service.Fail}[m.Attempt], service.Exit)
		})
		s.awaitNoneLost()
		s.awaitQueue("work", 0, 0)
		s.collectParked()
		assert.Zero(t, s.totals().duplicates)
		assert.LessOrEqual(t, child.Crashes(), mostCrashes)
	})
}
