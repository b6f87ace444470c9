//go:build faults

package faults_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
)

// One handler outlasts the broker's patience, while the other worker goes on.
func TestConsumerTimeout(t *testing.T) {
	node := brokertest.Node(t, broker.Conf("consumer_timeout = 2000"), broker.Advanced("[{rabbit, [{channel_tick_interval, 250}]}]."))
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s, gate := scenarioOn(t, node), make(chan struct{})
		app := s.Start(work+"listener.simple.concurrency: 2", s.worker(func(ctx context.Context, m *number) error {
			if m.Body == 0 && !m.Redelivered {
				return hold(ctx, gate)
			}
			return nil
		}))
		stop := s.load(app, steadyLoad)
		testapp.Until(t, func() bool { return s.Log.Count("timed out") > 0 }, "the broker to close the channel, and the log to say why")
		s.awaitFlow(100)
		close(gate) // its ack must go nowhere
		s.awaitFlow(100)
		stop()
		assert.Positive(t, s.awaitAllHandled().duplicates)
		s.awaitQueue("work", 0, 0)
		assert.Zero(t, reconnects(app))
		assert.Equal(t, 1, s.Log.Count("not subscribed"))
	})
}
