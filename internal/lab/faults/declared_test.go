//go:build faults

package faults_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
)

// RabbitMQ confirms sends to a new quorum queue before it has saved that the
// queue exists. Node.Kill has that saved first, so this case kills the process itself.
func TestBrokerKilledJustAfterTheFirstRetry(t *testing.T) {
	node := brokertest.Node(t)
	s := scenarioOn(t, node)
	var killed atomic.Bool
	s.Start(classic+"listener.simple.retry.delays: [3s]", s.worker(func(context.Context, *number) error {
		if !killed.Load() {
			return errBoom
		}
		return nil
	}))
	process, err := os.FindProcess(node.PID())
	require.NoError(t, err)
	s.fill(100)
	testapp.Until(t, func() bool { return s.Ready("work.retry.3s") > 0 }, "the first retry")
	time.Sleep(100 * time.Millisecond)
	require.NoError(t, process.Kill())
	killed.Store(true)

	testapp.Until(t, func() bool { return node.PID() == 0 }, "the node to be gone")
	require.NoError(t, node.Restart(t.Context()))
	s.awaitAllHandled()
}
