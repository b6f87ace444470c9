//go:build faults

package faults_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
)

func TestCluster(t *testing.T) {
	nodes := brokertest.Cluster(t, 3)
	// begin declares the queue on the first node, which then leads it, and loads it through these addresses.
	begin := func(t *testing.T, work string, addresses []string) (*scenario, *framework.App, func()) {
		s := scenarioOn(t, nodes[0])
		s.stop(s.Start(work))
		app := s.Start(work+"addresses: "+strings.Join(addresses, ","), s.worker(taking(time.Millisecond)))
		stop := s.load(app, steadyLoad)
		s.awaitFlow(500)
		return s, app, stop
	}
	kill := func(s *scenario, node *broker.Node) {
		node.Kill()
		began := time.Now()
		s.awaitFlow(20)
		s.t.Log("20 more messages were through after", time.Since(began).Round(time.Millisecond))
		s.awaitFlow(500)
		require.NoError(s.t, node.Restart(s.t.Context()))
		s.awaitFlow(200)
	}
	leaderLast := slices.Clone(nodes.Addrs())
	slices.Reverse(leaderLast)

	t.Run("connected node killed", func(t *testing.T) {
		s, app, stop := begin(t, quorum, leaderLast)
		kill(s, nodes[2])
		stop()
		s.awaitAllHandled()
		assert.Equal(t, 2, reconnects(app))
	})
	t.Run("leader killed", func(t *testing.T) {
		s, app, stop := begin(t, quorum, leaderLast)
		leader, err := nodes.Leader(t.Context(), s.vhost, "work")
		require.NoError(t, err)
		require.Same(t, nodes[0], leader)
		kill(s, leader)
		stop()
		s.awaitAllHandled()
		assert.Zero(t, reconnects(app))
	})
	t.Run("rolling restart", func(t *testing.T) {
		s, _, stop := begin(t, quorum, nodes.Addrs())
		for _, node := range nodes {
			require.NoError(t, node.Shutdown(testapp.Context(t)))
			s.awaitFlow(200)
			require.NoError(t, node.Restart(t.Context()))
			s.awaitFlow(200)
		}
		stop()
		s.awaitAllHandled()
	})
	// A classic queue has no replica, so sends fail while its node is away. None may be confirmed and lost.
	t.Run("home of a classic queue killed", func(t *testing.T) {
		s, app, stop := begin(t, classic, leaderLast)
		nodes[0].Kill()
		testapp.Until(t, func() bool { return !app.Health().Ready }, "the listener to miss its queue")
		require.NoError(t, nodes[0].Restart(t.Context()))
		s.awaitFlow(500)
		stop()
		assert.Zero(t, s.awaitNoneLost().parked)
	})
}
