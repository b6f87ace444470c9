package faults_test

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// sized returns one size for the quick run, and another under the build tag faults.
func sized[T any](quick, full T) T {
	if fullRun {
		return full
	}
	return quick
}

// parallelUnlessTimed is t.Parallel for a test that uses within, and so needs the machine to itself in the full run.
func parallelUnlessTimed(t *testing.T) {
	if !fullRun {
		t.Parallel()
	}
}

// within holds fn to a time limit in the full run. The quick one may share a busy machine, and has only testapp.Patience.
func (s *scenario) within(limit time.Duration, fn func()) {
	s.t.Helper()
	began := time.Now()
	fn()
	s.t.Log("took", time.Since(began).Round(time.Millisecond), "of", limit)
	if fullRun {
		assert.Less(s.t, time.Since(began), limit)
	}
}

// onEveryQueue runs a case side by side on classic and quorum queues, Springhare's
// own and someone else's. The queue exists by then, and work is its topology, if any.
func onEveryQueue(t *testing.T, run func(s *scenario, work string)) {
	for kind, work := range map[string]string{"classic": classic, "quorum": quorum} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.stop(s.Start(work))
			run(s, work)
		})
		t.Run("foreign "+kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.Declare("work", amqp.Table{"x-queue-type": kind})
			run(s, "")
		})
	}
}

// limitDeliveries gives "work" a delivery limit by policy, with dead letters going to "dead".
func (s *scenario) limitDeliveries(limit int) {
	s.t.Helper()
	s.Declare("dead", nil)
	s.Raw(func(ch *amqp.Channel) error { return ch.QueueBind("dead", "", "amq.fanout", false, nil) })
	require.NoError(s.t, s.admin.SetPolicy(s.t.Context(), s.vhost, broker.Policy{
		Name: "limit", Pattern: "^work$", Definition: map[string]any{"delivery-limit": limit, "dead-letter-exchange": "amq.fanout"},
	}))
}

// held returns how many messages of "work" are with its consumers.
func (s *scenario) held() int {
	s.t.Helper()
	q, err := s.admin.Queue(s.t.Context(), s.vhost, "work")
	require.NoError(s.t, err)
	return q.Unacked
}

func status(app *framework.App) listener.Status { return app.Health().Listeners[0] }

func (s *scenario) awaitListener(app *framework.App, want listener.State) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return status(app).State == want }, "the listener to be %s", want)
}

func (s *scenario) awaitBusy(app *framework.App, workers int) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return status(app).InFlight == workers }, "%d handlers to be running", workers)
}

// supervise runs a service in a child process, which is started again whenever it crashes.
// It listens to "work" unless spec names queues. What fn lets succeed counts as handled.
func (s *scenario) supervise(settings string, spec service.Spec, fn func(context.Context, service.Message) service.Result) *service.Service {
	s.t.Helper()
	spec.Config = s.YAML(settings)
	if spec.Queues == nil {
		spec.Queues = []string{"work"}
	}
	child, err := service.Start(spec, service.Each(func(ctx context.Context, m service.Message) service.Result {
		result := fn(ctx, m)
		if result == service.Succeed {
			s.handled(m.ID)
		}
		return result
	}), &s.Log)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		child.Close()
		assert.NoError(s.t, child.Err())
	})
	return child
}

// fillForChild puts n new messages in a queue, with the bodies that a child process expects.
func (s *scenario) fillForChild(queue string, n int) {
	s.t.Helper()
	s.fillWith(queue, n, func(id int) []byte { return s.encode(service.Body{ID: id}) })
}

func (s *scenario) encode(body service.Body) []byte {
	text, err := json.Marshal(body)
	require.NoError(s.t, err)
	return text
}

// record is a list that handlers append to.
type record[T any] struct {
	mu     sync.Mutex
	values []T
}

// add appends a value, and returns how many there now are.
func (r *record[T]) add(value T) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, value)
	return len(r.values)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.values[:len(r.values):len(r.values)]
}

// oneKey orders all of a listener's messages.
func oneKey() listener.Option { return listener.OrderBy(func(*number) string { return "all" }) }

// failing returns a handler that fails the messages below n.
func failing(n int) func(context.Context, *number) error {
	return func(_ context.Context, m *number) error {
		if m.Body < n {
			return errBoom
		}
		return nil
	}
}
