package faults_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// firstAttempts returns a handler that takes a millisecond, and fails the case at any attempt but a first.
func (s *scenario) firstAttempts() func(context.Context, *number) error {
	var reported atomic.Bool
	return func(_ context.Context, m *number) error {
		if m.Attempt != 1 && !reported.Swap(true) {
			s.t.Errorf("message %d is at attempt %d, and has never failed", m.Body, m.Attempt)
		}
		time.Sleep(time.Millisecond)
		return nil
	}
}

// topUp keeps a backlog of 200 messages.
func (s *scenario) topUp() {
	s.t.Helper()
	sums := s.totals()
	s.fill(200 - (sums.confirmed - sums.handled))
}

func TestPausesSpendNoAttempt(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	var outageEnds atomic.Pointer[time.Time]
	healthy := s.firstAttempts()
	app := s.Start(quorum+"listener.simple.auto-startup: false", s.worker(func(ctx context.Context, m *number) error {
		switch end := outageEnds.Load(); {
		case end == nil:
			return healthy(ctx, m)
		case time.Now().Before(*end):
			return errBoom
		}
		return nil
	}))
	for range 14 {
		s.topUp()
		handled := s.totals().handled
		require.NoError(t, app.Resume(t.Context(), "work"))
		s.awaitHandled(handled + 1)
		require.NoError(t, app.Pause(t.Context(), "work"))
	}
	s.topUp()
	outageEnds.Store(new(time.Now().Add(100 * time.Millisecond)))
	require.NoError(t, app.Resume(t.Context(), "work"))
	assert.Zero(t, s.awaitAllHandled().duplicates)
}

// restartOverBacklog starts and stops a service once for each of settings, and then lets one finish the backlog.
// No attempt may be spent, and nothing parked, repeated or out of order.
func (s *scenario) restartOverBacklog(settings []string, opts ...listener.Option) {
	s.t.Helper()
	var order record[int]
	healthy := s.firstAttempts()
	worker := s.worker(func(ctx context.Context, m *number) error {
		order.add(m.Body)
		return healthy(ctx, m)
	}, opts...)
	for _, each := range settings {
		s.topUp()
		handled := s.totals().handled
		app := s.Start(each, worker)
		s.awaitHandled(handled + 3)
		s.stop(app)
	}
	s.Start(settings[len(settings)-1], worker)
	assert.Zero(s.t, s.awaitAllHandled().duplicates)
	assertInOrder(s.t, order.all())
}

func assertInOrder(t *testing.T, ids []int) {
	t.Helper()
	for i, id := range ids {
		if id != i {
			t.Errorf("out of order from place %d: %v", i, ids[max(i-2, 0):min(i+6, len(ids))])
			return
		}
	}
}

func TestRestartsOverABacklog(t *testing.T) {
	t.Parallel()
	restarts := sized(7, 100)
	onEveryQueue(t, func(s *scenario, work string) { s.restartOverBacklog(slices.Repeat([]string{work}, restarts)) })
	for name, settings := range map[string]string{"delivery limit 5": quorum, "delivery limit 5, prefetch 50": quorum + "listener.simple.prefetch: 50"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.limitDeliveries(5)
			s.stop(s.Start(quorum))
			s.restartOverBacklog(slices.Repeat([]string{settings}, restarts))
		})
	}
}

func TestResizingSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	const period = 2000
	s.stop(s.Start(quorum))
	s.fill(period * sized(2, 8))
	var highest atomic.Int32
	s.Start(quorum+"listener.simple.prefetch: auto", s.worker(func(_ context.Context, m *number) error {
		highest.Store(max(highest.Load(), int32(m.Attempt)))
		if place := m.Body % period; place >= period/2 && place < period/2+40 {
			time.Sleep(30 * time.Millisecond)
		}
		return nil
	}))
	assert.Zero(t, s.awaitAllHandled().duplicates)
	assert.EqualValues(t, 1, highest.Load())
}

func TestRequeuesUseUpNoDelays(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]listener.Option{"unordered": nil, "ordered": {oneKey()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, work string) {
				const requeues, delays = 3, 2
				s := newScenario(t)
				var calls record[int]
				s.Start(work+"listener.simple: {requeue-delay: 1ms, retry.delays: [20ms, 40ms]}", s.worker(func(_ context.Context, m *number) error {
					if calls.add(m.Attempt) <= requeues {
						return listener.Requeue(errBoom)
					}
					return errBoom
				}, opts...))
				s.fill(1)
				assert.Equal(t, 1, s.awaitNoneLost().parked)
				assert.Len(t, calls.all(), requeues+delays+1)
			})
		})
	}
}

func TestEachAttemptGetsTheMessageAsItCame(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	var seen record[string]
	unwrap := func(next listener.Handler) listener.Handler {
		return func(ctx context.Context, d *listener.Delivery) error {
			seen.add(string(d.Raw) + " " + d.Type + " " + d.Headers["layer"].(string))
			d.Raw, d.Type, d.Headers["layer"] = d.Raw[len("wrapped:"):], "changed", "inner"
			return next(ctx, d)
		}
	}
	s.Start(classic+"listener.simple.retry: {enabled: true, initial-interval: 1ms}", s.worker(failing(1), listener.Use(unwrap)))
	s.Publish("work", amqp.Publishing{Body: []byte("wrapped:0"), Type: "sent", Headers: map[string]any{"layer": "outer"}})

	parked := s.Take("work.dlq", 1)[0]
	assert.Equal(t, slices.Repeat([]string{"wrapped:0 sent outer"}, 3), seen.all())
	assert.Equal(t, "wrapped:0", string(parked.Body))
	assert.Equal(t, "outer", parked.Headers["layer"])
}

func TestPausesHaveJitter(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"requeue":  "requeue-delay: 300ms",
		"in place": "retry: {enabled: true, initial-interval: 300ms}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const messages = 12
			s := newScenario(t)
			var failedAt sync.Map
			var pauses record[time.Duration]
			s.Start(classic+"listener.simple: {concurrency: 12, prefetch: 1, "+settings+"}", s.worker(func(_ context.Context, m *number) error {
				first, again := failedAt.LoadOrStore(m.Body, time.Now())
				if !again {
					return errBoom
				}
				pauses.add(time.Since(first.(time.Time)))
				return nil
			}))
			// A busy machine can make all of one round's pauses end together.
			for round := range 5 {
				s.fill(messages)
				s.awaitAllHandled()
				if latest := pauses.all()[round*messages:]; slices.Max(latest)-slices.Min(latest) > 25*time.Millisecond {
					return
				}
			}
			t.Error("the pauses are all alike:", pauses.all())
		})
	}
}

func TestRetryAfterSetsOneWait(t *testing.T) {
	t.Parallel()
	const wait = 1500 * time.Millisecond
	for name, c := range map[string]struct {
		settings string
		options  []listener.Option
	}{
		"requeue":  {settings: "requeue-delay: 10m, max-requeue-delay: 10m"},
		"in place": {settings: "retry: {enabled: true, initial-interval: 10m, max-interval: 10m}"},
		"delays":   {settings: "retry.delays: [10m, 10m]"},
		"ordered":  {"requeue-delay: 10m, max-requeue-delay: 10m", []listener.Option{oneKey()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, calls := newScenario(t), make(chan time.Time, 8)
			s.Start(classic+"listener.simple: {"+c.settings+"}", s.worker(func(_ context.Context, m *number) error {
				if calls <- time.Now(); m.Attempt == 1 {
					return listener.RetryAfter(errBoom, wait)
				}
				return errBoom
			}, c.options...))
			s.fill(1)
			first := testapp.Next(t, calls)
			assert.GreaterOrEqual(t, testapp.Next(t, calls).Sub(first), wait-time.Millisecond)
			select {
			case <-calls:
				t.Error("the wait also replaced that of the next, ordinary failure")
			case <-time.After(wait + time.Second/2):
			}
		})
	}
}
