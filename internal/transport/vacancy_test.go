package transport_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/transport"
)

// After a long outage a quorum queue first has no leader, and then still has the lost consumer.
func TestASuccessorWaitsForAQuorumQueueToRecover(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{})
	answers := [][2]int{{0, 0}, {0, 0}, {5, 1}, {9, 0}} // messages and consumers
	var asked atomic.Int32
	server.On(scripted.QueueDeclare, func(c *scripted.Call) {
		if !c.Passive || c.Queue != "work" {
			c.Agree()
			return
		}
		answer := answers[min(int(asked.Add(1)), len(answers))-1]
		c.Declared(answer[0], answer[1])
	})
	tr, ctx := startTransport(t, testapp.At(t, server.URL()), "topology.queues: [{name: work, type: quorum}]"), testapp.Context(t)
	_, err := tr.Connect(ctx)
	require.NoError(t, err)
	asked.Store(0)

	sub, err := tr.Subscribe(ctx, transport.Consumer{Queue: "work", Window: 1, Settings: new(config.Listener), Succeeds: time.Now().Add(-time.Hour)})
	require.NoError(t, err)
	defer sub.Close(ctx)
	assert.EqualValues(t, len(answers), asked.Load())
}
