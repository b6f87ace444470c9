package faults_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// shortPauses lets a message spend its 15 deliveries in less than the minutes that the defaults take.
const shortPauses = "listener.simple: {requeue-delay: 1ms, max-requeue-delay: 2ms}\n"

func TestBadMessagesAmongGoodOnes(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		const fails, panics, verbose = 10, 20, 30
		s := newScenario(t)
		var calls atomic.Int32
		app := s.Start(work+shortPauses, s.worker(func(_ context.Context, m *number) error {
			switch m.Body {
			case fails:
				calls.Add(1)
				return errBoom
			case panics:
				panic("out of cheese")
			case verbose:
				return errors.New(strings.Repeat("é", 150_000))
			}
			return nil
		}))
		s.send(app, 50)
		require.NoError(t, app.Template().Send(t.Context(), "", "work", []byte("{not JSON")))
		s.send(app, 50)

		reasons := map[string]string{}
		for _, d := range s.Take("work.dlq", 4) {
			reasons[string(d.Body)], _ = d.Headers["x-exception-message"].(string)
		}
		assert.Contains(t, reasons["10"], "boom")
		assert.Contains(t, reasons["20"], "out of cheese")
		assert.True(t, strings.HasPrefix(reasons["30"], "ééé") && utf8.ValidString(reasons["30"]))
		assert.NotEmpty(t, reasons["{not JSON"])
		s.awaitQueue("work", 0, 0)
		assert.EqualValues(t, 15, calls.Load())
		assert.Equal(t, []int{fails, panics, verbose}, s.find(confirmed), "only these were not handled")
		assert.Zero(t, s.totals().duplicates)
		assert.Zero(t, reconnects(app))
		assert.Less(t, len(s.Log.String()), 300_000, "the long error went into the log whole")
	})
}

func TestFailingMessageIsPacedByDefault(t *testing.T) {
	t.Parallel()
	s, calls := newScenario(t), make(chan time.Time, 16)
	app := s.Start(classic, s.worker(func(_ context.Context, m *number) error {
		if m.Body == 0 && m.Attempt <= 3 {
			calls <- time.Now()
			return errBoom
		}
		return nil
	}))
	s.send(app, 100)
	first, second, third := testapp.Next(t, calls), testapp.Next(t, calls), testapp.Next(t, calls)
	assert.GreaterOrEqual(t, second.Sub(first), 200*time.Millisecond)
	assert.GreaterOrEqual(t, third.Sub(second), 400*time.Millisecond)
	s.awaitAllHandled()
}

func rejectEveryTenth(_ context.Context, m *number) error {
	if m.Body%10 == 0 {
		return listener.Reject(errBoom)
	}
	return nil
}

func TestParkingQueueCannotBeDeclared(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	user := s.vhost
	require.NoError(t, s.admin.AddUser(t.Context(), user, "secret"))
	require.NoError(t, s.admin.SetPermissions(t.Context(), user, s.vhost, "^work$", ".*", ".*"))
	settings := classic + "password: secret\nusername: " + user
	refused := s.Build(s.Config(settings))
	require.NoError(t, refused.Listen(s.worker(rejectEveryTenth)))
	require.ErrorContains(t, refused.Start(testapp.Context(t)), "work.dlq")

	// The queue can still go missing after the start.
	s.Declare("work.dlq", nil)
	app := s.Start(settings, s.worker(rejectEveryTenth))
	s.deleteQueue("work.dlq")
	s.send(app, 50)
	testapp.Until(t, func() bool { return strings.Contains(status(app).Problem, "work.dlq") }, "health to name the queue")
	assert.False(t, app.Health().Ready)
	s.awaitQueue("work", 0, 5)

	s.Declare("work.dlq", nil)
	assert.Equal(t, totals{confirmed: 50, handled: 45, parked: 5}, s.awaitNoneLost())
	s.awaitReady(app)
	s.awaitQueue("work", 0, 0)
}

func TestParkingQueueIsFull(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Declare("work.dlq", amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	app := s.Start(classic, s.worker(rejectEveryTenth))
	s.send(app, 40)
	testapp.Until(t, func() bool { return !app.Health().Ready }, "parking to fail")
	assert.Equal(t, 4, s.awaitNoneLost().parked) // which makes room
	s.awaitReady(app)
}

func TestParkingQueueDeletedInUse(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		app := s.Start(work, s.worker(rejectEveryTenth))
		for round := 1; round <= 3; round++ {
			s.send(app, 50)
			assert.Equal(t, 5*round, s.awaitNoneLost().parked)
			s.awaitQueue("work", 0, 0)
			s.deleteQueue("work.dlq")
		}
	})
}

func TestRetryQueueDeletedInUse(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic+"listener.simple.retry.delays: [50ms]", s.worker(func(_ context.Context, m *number) error {
		if m.Attempt == 1 {
			return errBoom
		}
		return nil
	}))
	for range 2 {
		s.send(app, 10)
		s.awaitAllHandled()
		s.deleteQueue("work.retry.50ms")
	}
}
