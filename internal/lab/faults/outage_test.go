//go:build faults

package faults_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
)

// steadyLoad is an interval of load that makes 240 sends a second, more than a handler of 5 ms can take.
const steadyLoad = time.Second / 60

// measureOutage runs 3,000 messages under the default settings, with one outage. It
// calls strike, and then reopen, which returns when the port was open again.
func measureOutage(s *scenario, work string, strike func(*framework.App), reopen func() time.Time) (recovery time.Duration, sums totals) {
	var first atomic.Pointer[time.Time]
	app := s.Start(work, s.worker(func(context.Context, *number) error {
		first.CompareAndSwap(nil, new(time.Now()))
		time.Sleep(5 * time.Millisecond)
		return nil
	}))
	stop := s.load(app, steadyLoad)
	s.awaitFlow(800)
	strike(app)
	s.awaitState(app, framework.Reconnecting)
	testapp.Until(s.t, func() bool { return app.Health().Listeners[0].InFlight == 0 }, "the handler to run dry")
	first.Store(nil)
	open := reopen()
	testapp.Until(s.t, func() bool { return s.totals().confirmed >= 3000 && first.Load() != nil }, "the remaining sends")
	stop()
	s.awaitNoneLost()
	s.awaitQueue("work", 0, 0)
	recovery, sums = first.Load().Sub(open), s.totals()
	s.t.Logf("first delivery %s after the port opened, %d duplicates, %d failed sends", recovery.Round(time.Millisecond), sums.duplicates, sums.failed)
	assert.Zero(s.t, sums.parked)
	return recovery, sums
}

func TestRecoveryFromKill(t *testing.T) {
	node := brokertest.Node(t)
	for name, work := range map[string]string{"classic": classic, "quorum": quorum} {
		t.Run(name, func(t *testing.T) {
			recovery, sums := measureOutage(scenarioOn(t, node), work, func(*framework.App) { node.Kill() }, func() time.Time {
				booted := make(chan error, 1)
				go func() { booted <- node.Restart(t.Context()) }()
				open := awaitPort(t, node.Addr())
				require.NoError(t, testapp.Next(t, booted))
				return open
			})
			assert.Less(t, recovery, time.Second)
			assert.Zero(t, sums.failed)
		})
	}
}

func awaitPort(t *testing.T, address string) time.Time {
	for ctx := testapp.Context(t); ; time.Sleep(5 * time.Millisecond) {
		require.NoError(t, ctx.Err())
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			_ = conn.Close()
			return time.Now()
		}
	}
}

func TestRecoveryFromCut(t *testing.T) {
	for _, c := range []struct {
		outage, promise time.Duration
		failedSends     int // each sender's first outlasts send-timeout
	}{{2 * time.Second, time.Second, 0}, {35 * time.Second, 5 * time.Second, 4}} {
		t.Run(c.outage.String(), func(t *testing.T) {
			onBothQueueTypes(t, func(t *testing.T, work string) {
				s := newScenario(t)
				recovery, sums := measureOutage(s, work, func(*framework.App) {
					s.proxy.BlackHole()
					time.Sleep(time.Second / 2)
					s.proxy.Refuse()
					s.proxy.Heal()
				}, func() time.Time {
					time.Sleep(c.outage)
					require.NoError(t, s.proxy.Accept())
					return time.Now()
				})
				assert.Less(t, recovery, c.promise)
				assert.Equal(t, c.failedSends, sums.failed)
			})
		})
	}
}

func TestRecoveryFromBlackHole(t *testing.T) {
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		recovery, sums := measureOutage(s, work, func(app *framework.App) {
			s.proxy.BlackHole()
			began := time.Now()
			s.awaitState(app, framework.Reconnecting)
			t.Log("noticed after", time.Since(began).Round(time.Millisecond))
			assert.Less(t, time.Since(began), 20*time.Second, "two heartbeats")
		}, func() time.Time {
			s.proxy.Heal()
			return time.Now()
		})
		assert.Less(t, recovery, time.Second)
		assert.Zero(t, sums.failed)
	})
}

// A lost connection spends the delivery limit too.
func TestForeignQuorumQueueThroughThirtyResets(t *testing.T) {
	s, gate := newScenario(t), make(chan struct{})
	s.Declare("work", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20})
	s.fill(200)
	app := s.Start("", s.worker(func(ctx context.Context, _ *number) error { return hold(ctx, gate) }))
	for range 30 {
		s.cut(app)
		s.restore(app)
	}
	close(gate)
	s.requireFewParkedNearTheLimit()
}
