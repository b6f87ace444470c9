package faults_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

var acknowledgeModes = []string{"auto", "manual", "none"}

// ackIn settles a message where the mode leaves that to the handler.
func ackIn(mode string, m *number) error {
	if mode == "manual" {
		return m.Ack()
	}
	return nil
}

// Each stop finds eight handlers running and a backlog behind them.
func TestGracefulStopNeitherRepeatsNorDrops(t *testing.T) {
	t.Parallel()
	for _, mode := range acknowledgeModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, work string) {
				const workers = 8
				s := newScenario(t)
				settings := work + fmt.Sprintf("listener.simple: {concurrency: %d, acknowledge-mode: %s, shutdown-timeout: 1m}", workers, mode)
				s.stop(s.Start(work))
				for range 3 {
					s.fill(300)
					gate, stopped := make(chan struct{}), make(chan error, 1)
					app := s.Start(settings, s.worker(func(ctx context.Context, m *number) error {
						if err := hold(ctx, gate); err != nil {
							return err
						}
						time.Sleep(time.Duration(m.Body%workers) * time.Millisecond)
						return ackIn(mode, m)
					}))
					testapp.Until(t, func() bool { return app.Health().Listeners[0].InFlight == workers }, "the workers to be busy")
					handled, held := s.totals().handled, s.held()
					go func() { stopped <- app.Stop(testapp.Context(t)) }()
					testapp.Until(t, func() bool { return app.Health().Listeners[0].State == listener.Stopped }, "the stop to begin")
					close(gate)
					require.NoError(t, testapp.Next(t, stopped))
					sums := s.totals()
					assert.GreaterOrEqual(t, sums.handled, handled+held, "the stop did not finish its window")
					s.awaitQueue("work", sums.confirmed-sums.handled, 0)
				}
				s.Start(settings, s.worker(func(_ context.Context, m *number) error { return ackIn(mode, m) }))
				assert.Zero(t, s.awaitAllHandled().duplicates)
			})
		})
	}
}

func TestStopCutsHandlerShortWithoutParking(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(quorum+"listener.simple: {shutdown-timeout: 10ms, default-requeue-rejected: false}",
		s.worker(func(ctx context.Context, _ *number) error { return hold(ctx, nil) }))
	s.fill(10)
	testapp.Until(t, func() bool { return app.Health().Listeners[0].InFlight == 1 }, "a handler to start")
	s.stop(app)
	s.awaitQueue("work", 10, 0)
	assert.Zero(t, s.Ready("work.dlq"))
}

func TestStopKeepsItsDeadlineWithoutBroker(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*scenario){
		"refused":    func(s *scenario) { s.proxy.Refuse() },
		"black hole": func(s *scenario) { s.proxy.BlackHole() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, gate := newScenario(t), make(chan struct{})
			app := s.Start(classic, s.worker(func(ctx context.Context, _ *number) error {
				return listener.Reject(hold(ctx, gate))
			}))
			s.fill(10)
			testapp.Until(t, func() bool { return app.Health().Listeners[0].InFlight == 1 }, "a handler to start")
			fault(s)
			close(gate)
			t.Log("Stop returned", byDeadline(t, time.Second, app.Stop))
			s.proxy.Heal()
			s.awaitQueue("work", 10, 0)
		})
	}
}

// requireFewParkedNearTheLimit is for calls that were cut short more often than the delivery limit allows.
// Their messages, and the few that waited beside them, are parked before the broker would delete them.
func (s *scenario) requireFewParkedNearTheLimit() {
	s.t.Helper()
	parked := s.awaitNoneLost().parked
	assert.LessOrEqual(s.t, parked, aFew)
	if parked > 0 {
		assert.Positive(s.t, s.Log.Count("delivery limit"), "the log does not say why")
	}
}

// A quorum queue with no dead-letter exchange deletes what comes back to it more than 20 times.
func TestForeignQuorumQueueDeletesNothing(t *testing.T) {
	t.Parallel()
	const rounds = 30
	foreign := func(t *testing.T, messages int) *scenario {
		t.Parallel()
		s := newScenario(t)
		s.Declare("work", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20}) // the default since RabbitMQ 4
		s.fill(messages)
		return s
	}

	for name, settings := range map[string]string{
		"restarts":            "",
		"restarts, unlimited": "listener.simple.max-deliveries: unlimited",
	} {
		t.Run(name, func(t *testing.T) {
			s := foreign(t, 50)
			for range rounds {
				s.topUp()
				gate, stopped := make(chan struct{}), make(chan error, 1)
				app := s.Start(settings, s.worker(func(ctx context.Context, _ *number) error { return hold(ctx, gate) }))
				testapp.Until(t, func() bool { return app.Health().Listeners[0].InFlight == 1 }, "a handler to start")
				go func() { stopped <- app.Stop(testapp.Context(t)) }()
				testapp.Until(t, func() bool { return app.Health().Listeners[0].State == listener.Stopped }, "the stop to begin")
				close(gate)
				require.NoError(t, testapp.Next(t, stopped))
			}
			s.Start(settings, s.worker(nil))
			s.awaitAllHandled()
		})
	}

	t.Run("restarts before any handler", func(t *testing.T) {
		s := foreign(t, 50)
		for range rounds {
			s.stop(s.Start("listener.simple.shutdown-timeout: 1ms", s.worker(func(ctx context.Context, _ *number) error { return hold(ctx, nil) })))
		}
		s.Start("", s.worker(nil))
		s.requireFewParkedNearTheLimit()
	})

	for name, c := range map[string]struct {
		settings string
		fail     func(*number) error
		parked   int
	}{
		"failures, unlimited": {"max-deliveries: unlimited", func(*number) error { return errBoom }, 0},
		"Nack, unlimited":     {"max-deliveries: unlimited, acknowledge-mode: manual", func(m *number) error { return m.Nack(true) }, 0},
		"Nack":                {"acknowledge-mode: manual", func(m *number) error { return m.Nack(true) }, 5},
	} {
		t.Run(name, func(t *testing.T) {
			s := foreign(t, 5)
			var calls [5]atomic.Int32
			s.Start("listener.simple: {requeue-delay: 1ms, max-requeue-delay: 1ms, "+c.settings+"}",
				listener.Handle("work", func(_ context.Context, m *number) error {
					if calls[m.Body].Add(1) <= 2*rounds {
						return c.fail(m)
					}
					s.handled(m.Body)
					return m.Ack()
				}))
			assert.Equal(t, c.parked, s.awaitNoneLost().parked)
		})
	}
}

func TestStopsDuringARetryInPlaceDoNotUseUpTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Declare("work", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 3})
	s.fill(1)
	const settings = "listener.simple.retry: {enabled: true, max-attempts: 100, initial-interval: 300ms, multiplier: 1}"
	for range 5 {
		failures := s.Log.Count("the handler failed")
		app := s.Start(settings, s.worker(failing(1)))
		testapp.Until(t, func() bool { return s.Log.Count("the handler failed") > failures }, "a failure")
		s.stop(app)
	}
	s.Start(settings, s.worker(nil))
	s.awaitAllHandled()
}

// An ordered listener takes all returned messages to sort them, and a quick stop returns them again.
func TestQuickStopsDeleteNoOrderedMessageNearTheLimit(t *testing.T) {
	t.Parallel()
	const backlog = 50
	s := newScenario(t)
	s.Declare("work", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20})
	s.fill(backlog)
	for range 16 {
		s.Raw(func(ch *amqp.Channel) error {
			for range backlog {
				if _, _, err := ch.Get("work", false); err != nil {
					return err
				}
			}
			return nil
		})
		s.AwaitReady("work", backlog)
	}
	s.proxy.SetLatency(30 * time.Millisecond) // so that the stop comes before the last has been taken
	s.stop(s.Start("", s.worker(nil, oneKey())))
	assert.Positive(t, s.Ready("work.dlq"), "it held messages near the limit, and gave them back")
	s.proxy.SetLatency(0)
	s.Start("", s.worker(nil, oneKey()))
	assert.Equal(t, backlog, s.awaitNoneLost().parked)
}

func TestAStopIsNotKeptByATrickleOfFailingMessages(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	sender := s.Start(classic)
	app := s.Start(classic+"listener.simple: {prefetch: 60000, shutdown-timeout: 1h}", s.worker(func(_ context.Context, m *number) error {
		if m.Attempt == 1 {
			return errBoom
		}
		return nil
	}))
	defer s.load(sender, 10*time.Millisecond)()
	s.awaitHandled(10)
	ctx, cancel := context.WithTimeout(t.Context(), 2*testapp.Patience)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- app.Stop(ctx) }()
	assert.NoError(t, testapp.Next(t, stopped))
}
