package faults_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
)

func TestReset(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		app := s.Start(work, s.worker(taking(time.Millisecond)))
		stop := s.load(app, fastLoad)
		for range 3 {
			s.awaitFlow(50)
			s.proxy.Reset()
		}
		s.awaitFlow(50)
		stop()
		s.awaitAllHandled()
		assert.Positive(t, reconnects(app))
	})
}

func TestBlackHole(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(quorum+"requested-heartbeat: 1s", s.worker(taking(time.Millisecond)))
	stop := s.load(app, fastLoad)
	s.awaitFlow(50)
	s.proxy.BlackHole()
	s.awaitState(app, framework.Reconnecting)
	s.proxy.Heal()
	s.awaitFlow(50)
	stop()
	s.awaitAllHandled()
}

func TestHealthThroughOutage(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic, s.worker(nil))
	require.True(t, app.Health().Ready)

	s.cut(app)
	down := app.Health()
	assert.True(t, down.Live)
	assert.False(t, down.Ready)
	assert.NotEmpty(t, down.Listeners[0].Problem)
	require.Len(t, down.Connections, 2)
	for _, c := range down.Connections {
		assert.Empty(t, c.Address)
	}

	s.restore(app)
	for _, c := range app.Health().Connections {
		assert.Equal(t, s.proxy.Addr(), c.Address)
		assert.Equal(t, 1, c.Reconnects)
		assert.NotEmpty(t, c.LastError)
	}
}

// The connection is lost a little later in each recovery: in the handshake,
// among the declarations, while subscribing and while resending.
func TestLostAgainDuringRecovery(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(shop, s.worker(nil))
	s.cut(app)
	s.wipeShop()
	awaitConfirms := s.sendAsync(app, "shop", "order.new", 100)

	s.proxy.SetLatency(2 * time.Millisecond)
	require.NoError(t, s.proxy.Accept())
	for step := range 10 {
		testapp.Until(t, func() bool { return s.proxy.Connections() > 0 }, "a dial")
		time.Sleep(time.Duration(step) * 8 * time.Millisecond)
		s.proxy.Reset()
		time.Sleep(time.Millisecond)
	}
	awaitConfirms()
	s.awaitReady(app)
	s.awaitAllHandled()
}

const shop = `topology:
	exchanges: [{name: shop, type: topic}]
	queues: [{name: work, bindings: [{exchange: shop, key: "order.*"}]}]
`

// wipeShop makes the broker look like one that has never seen the application.
func (s *scenario) wipeShop() {
	s.deleteQueue("work")
	s.Raw(func(ch *amqp.Channel) error { return ch.ExchangeDelete("shop", false, false) })
}

// twoAddresses returns a second proxy, and the setting that lists it after the scenario's.
func (s *scenario) twoAddresses() (*proxy.Proxy, string) {
	second, _ := proxy.For(s.t, s.direct)
	return second, "addresses: " + s.proxy.Addr() + "," + second.Addr() + "\n"
}

// reconnect resets the proxies, and returns where the application's first connection comes up next.
func (s *scenario) reconnect(app *framework.App, proxies ...*proxy.Proxy) (address string) {
	s.t.Helper()
	before := app.Health().Connections[0]
	for _, p := range proxies {
		if p.Addr() == before.Address {
			p.Reset()
		}
	}
	testapp.Until(s.t, func() bool {
		now := app.Health().Connections[0]
		address = now.Address
		return now.Reconnects > before.Reconnects && now.State == framework.Up
	}, "a new connection")
	return address
}

func TestFailover(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	second, addresses := s.twoAddresses()
	app := s.Start(quorum+addresses, s.worker(taking(time.Millisecond)))
	stop := s.load(app, fastLoad)
	for _, step := range []struct{ dies, lives *proxy.Proxy }{{s.proxy, second}, {second, s.proxy}} {
		s.awaitFlow(50)
		require.NoError(t, step.lives.Accept())
		step.dies.Refuse()
		testapp.Until(t, func() bool {
			both := app.Health().Connections
			return both[0].Address == step.lives.Addr() && both[1].Address == step.lives.Addr()
		}, "both connections to move")
	}
	s.awaitFlow(50)
	stop()
	s.awaitAllHandled()
}

func TestFailoverPastBlackHole(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	second, addresses := s.twoAddresses()
	s.proxy.BlackHole()
	app := s.Start(classic+addresses+"connection-timeout: 0", s.worker(nil)) // so that no timeout comes to the rescue
	for _, c := range app.Health().Connections {
		assert.Equal(t, second.Addr(), c.Address)
	}
	s.send(app, 10)
	s.awaitAllHandled()
	testapp.Until(t, func() bool { return s.proxy.Connections() == 0 }, "the silent dials to be dropped")
}

func TestAddressShuffleMode(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string][]int{"none": {0, 0, 0}, "inorder": {0, 1, 0}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			second, addresses := s.twoAddresses()
			proxies := []*proxy.Proxy{s.proxy, second}
			app := s.Start(addresses + "address-shuffle-mode: " + mode)
			assert.Equal(t, proxies[want[0]].Addr(), app.Health().Connections[0].Address)
			for _, next := range want[1:] {
				assert.Equal(t, proxies[next].Addr(), s.reconnect(app, proxies...))
			}
		})
	}
	t.Run("random", func(t *testing.T) {
		t.Parallel()
		s, used := newScenario(t), map[string]bool{}
		_, addresses := s.twoAddresses()
		testapp.Until(t, func() bool {
			app := s.Start(addresses + "address-shuffle-mode: random")
			defer s.stop(app)
			used[app.Health().Connections[0].Address] = true
			return len(used) == 2
		}, "both addresses to come first")
	})
}
