package faults_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestTopologyIsReplayed(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(shop, s.worker(nil))
	admin := app.Template().Admin()
	require.NoError(t, admin.Bind(t.Context(), "work", config.Binding{Exchange: "shop", Key: "added"}))
	require.NoError(t, admin.Declare(t.Context(), config.Topology{Queues: []config.Queue{{Name: "kept"}, {Name: "dropped"}}}))
	require.NoError(t, admin.DeleteQueue(t.Context(), "dropped"))

	s.cut(app)
	s.wipeShop()
	s.deleteQueue("kept")
	awaitConfirms := s.sendAsync(app, "shop", "order.new", 10) // which must not overtake the declarations
	s.restore(app)

	awaitConfirms()
	s.sendAsync(app, "shop", "added", 10)()
	s.awaitAllHandled()
	assert.Equal(t, 0, s.Ready("kept"))
	assert.Equal(t, -1, s.Ready("dropped"))
}

func TestFailedReplayIsTriedAgain(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	user := s.vhost
	require.NoError(t, s.admin.AddUser(t.Context(), user, "secret", s.vhost))
	app := s.Start(shop + "password: secret\nusername: " + user)
	s.cut(app)
	s.wipeShop()
	require.NoError(t, s.admin.SetPermissions(t.Context(), user, s.vhost, "^$", ".*", ".*"))
	require.NoError(t, s.proxy.Accept())
	s.awaitLastError(app, "declare")

	require.NoError(t, s.admin.SetPermissions(t.Context(), user, s.vhost, ".*", ".*", ".*"))
	testapp.Until(t, func() bool { return app.Template().Send(t.Context(), "shop", "order.new", 1) == nil }, "the topology to be back")
	s.awaitReady(app)
}

func TestDelayLadderIsReplayed(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic, s.worker(nil))
	s.send(app, 1, template.Delay(time.Second/8))
	s.awaitAllHandled()
	s.cut(app)
	s.Raw(func(ch *amqp.Channel) error {
		return ch.ExchangeDelete("springhare.delay.amq.default.ready", false, false)
	})
	s.restore(app)
	s.send(app, 1, template.Delay(time.Second/8))
	s.awaitAllHandled()
}

func TestAnonymousQueueComesBack(t *testing.T) {
	t.Parallel()
	for _, brokerNotices := range []bool{true, false} {
		s := newScenario(t)
		second, addresses := s.twoAddresses()
		queue := config.AnonymousQueue(config.Binding{Exchange: "amq.fanout"})
		app := s.Build(s.Config(addresses+"requested-heartbeat: 1s"), framework.Topology(config.Topology{Queues: []config.Queue{queue}}))
		s.Run(app, listener.Handle(queue.Name, func(_ context.Context, m *number) error {
			s.handled(m.Body)
			return nil
		}))
		if brokerNotices {
			s.proxy.Refuse()
		} else { // the old connection keeps the queue locked for a while
			s.proxy.BlackHole()
		}
		testapp.Until(t, func() bool { return app.Health().Connections[1].Address == second.Addr() }, "the failover")
		// What is sent while the queue is away, or to its last life, goes with it.
		testapp.Until(t, func() bool {
			_ = app.Template().Send(t.Context(), "amq.fanout", "", s.newID())
			return s.totals().handled > 0
		}, "the queue and its binding to be back")
		s.awaitReady(app)
	}
}

func TestLateAckDoesNotReachNewChannel(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s, seen := newScenario(t), make(chan *number, 16)
		app := s.Start(work+"listener.simple.acknowledge-mode: manual", listener.Handle("work", func(_ context.Context, m *number) error {
			seen <- m
			return nil
		}))
		s.fill(3)
		old := []*number{testapp.Next(t, seen), testapp.Next(t, seen), testapp.Next(t, seen)}
		s.cut(app)
		s.restore(app)
		again := []*number{testapp.Next(t, seen), testapp.Next(t, seen), testapp.Next(t, seen)}

		require.ErrorIs(t, old[0].Ack(), listener.ErrStale)
		require.ErrorIs(t, old[1].Nack(false), listener.ErrStale)
		require.ErrorIs(t, old[2].Nack(true), listener.ErrStale)
		assert.True(t, again[2].Redelivered)
		require.NoError(t, again[2].Ack())
		s.stop(app)
		s.awaitQueue("work", 2, 0)
		assert.LessOrEqual(t, s.Ready("work.dlq"), 0)
	})
}

// Handlers that outlive their channel keep their workers, and the deliveries
// that were waiting behind them never start.
func TestDeadChannelLeavesOnlyItsRunningHandlers(t *testing.T) {
	t.Parallel()
	const workers, messages = 3, 100
	s, gate := newScenario(t), make(chan struct{})
	var running, started atomic.Int32
	app := s.Start(classic+"listener.simple: {concurrency: 3, prefetch: 250}", s.worker(func(ctx context.Context, _ *number) error {
		assert.LessOrEqual(t, running.Add(1), int32(workers))
		defer running.Add(-1)
		started.Add(1)
		return hold(ctx, gate)
	}))
	s.fill(messages)
	testapp.Until(t, func() bool { return started.Load() == workers }, "the workers to be busy")
	for range 2 {
		s.awaitQueue("work", 0, messages)
		s.cut(app)
		s.awaitQueue("work", messages, 0)
		s.restore(app)
	}
	s.awaitQueue("work", 0, messages)
	assert.EqualValues(t, workers, started.Load())

	close(gate)
	s.awaitQueue("work", 0, 0)
	s.stop(app)
	assert.Equal(t, workers, s.awaitAllHandled().duplicates)
}

func TestRequestsThroughOutage(t *testing.T) {
	t.Parallel()
	s, asked := newScenario(t), make(chan struct{}, 1)
	app := s.Start(classic+"template.reply-timeout: 10m", listener.Reply("work", func(_ context.Context, m *number) (int, error) {
		if m.Body == 0 && !m.Redelivered {
			asked <- struct{}{}
			s.proxy.Refuse()
		}
		return m.Body + 1, nil
	}))
	ask := func(n int) (int, error) {
		return template.Request[int](testapp.Context(t), app.Template(), "", "work", n)
	}

	_, err := ask(0)
	require.ErrorIs(t, err, template.ErrDisconnected)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	testapp.Next(t, asked)
	s.cut(app)
	_, err = ask(1)
	require.ErrorIs(t, err, template.ErrDisconnected)
	require.NotErrorIs(t, err, context.DeadlineExceeded)

	s.restore(app)
	answer, err := ask(41)
	require.NoError(t, err)
	assert.Equal(t, 42, answer)
	s.awaitQueue("work", 0, 0) // the request whose asker has gone does not stay
	assert.Empty(t, asked, "a request was resent")
}
