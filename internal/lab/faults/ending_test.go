package faults_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestGoodMessagesPassFailingOnes(t *testing.T) {
	parallelUnlessTimed(t)
	for name, c := range map[string]struct {
		settings string
		failing  int
		limit    time.Duration
	}{
		"250":               {"", 250, 15 * time.Second},
		"one at prefetch 1": {"listener.simple.prefetch: 1", 1, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			parallelUnlessTimed(t)
			onEveryQueue(t, func(s *scenario, work string) {
				s.fill(c.failing + 100)
				s.Start(work+c.settings, s.worker(failing(c.failing)))
				s.within(c.limit, func() { s.awaitHandled(100) })
			})
		})
	}
}

func TestOpenBreakerStillParks(t *testing.T) {
	t.Parallel()
	const breaker = "requeue-delay: 1ms, max-requeue-delay: 2ms, breaker: {enabled: true, probe-interval: 10ms}"
	for name, c := range map[string]struct {
		settings string
		options  []listener.Option
	}{
		"prefetch 1": {settings: "prefetch: 1, "},
		"hot key":    {options: []listener.Option{oneKey()}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothQueueTypes(t, func(t *testing.T, work string) {
				s := newScenario(t)
				s.Start(work+"listener.simple: {"+c.settings+breaker+"}", s.worker(failing(1), c.options...))
				s.fill(20)
				assert.Equal(t, totals{confirmed: 20, handled: 19, parked: 1}, s.awaitNoneLost())
			})
		})
	}
}

func TestDeadLetterCircleEnds(t *testing.T) {
	t.Parallel()
	const trips = 4
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			var attempts record[int]
			s.Start(fmt.Sprintf(`topology.queues:
	- {name: work, type: %s, arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: wait}}
	- {name: wait, message-ttl: 100ms, arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: work}}
listener.simple.max-deliveries: %d`, kind, trips),
				s.worker(nil, listener.Use(func(next listener.Handler) listener.Handler {
					return func(ctx context.Context, d *listener.Delivery) error {
						attempts.add(d.Attempt)
						return next(ctx, d)
					}
				})))
			s.Publish("work", amqp.Publishing{Body: []byte("{not JSON")})

			assert.Equal(t, "{not JSON", string(s.Take("work.dlq", 1)[0].Body))
			assert.Equal(t, []int{1, 2, 3, trips}, attempts.all())
			s.awaitQueue("work", 0, 0)
			s.awaitQueue("wait", 0, 0)
		})
	}
}

// A copy of a failed part cannot join a queue that is full.
func TestFullQueueOfProducerBatchesDrains(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			work := "topology.queues: [{name: work, max-length: 10, type: " + kind + "}]\n"
			sender := s.Start(work + "template.batch-size: 10")
			fillUp := func() {
				for refused := false; !refused; {
					pending := map[int]*template.Pending{}
					for range 10 {
						id := s.newID()
						pending[id] = sender.Template().SendAsync(t.Context(), "", "work", id)
					}
					for id, p := range pending {
						err := p.Wait(t.Context())
						s.sent(id, err)
						refused = refused || err != nil
					}
				}
			}
			fillUp()
			var over atomic.Bool
			s.Start(work+"listener.simple.prefetch: 5", s.worker(func(context.Context, *number) error {
				if !over.Load() {
					return errBoom
				}
				return nil
			}))
			for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
				fillUp()
			}
			over.Store(true)
			assert.Zero(t, s.awaitNoneLost().parked)
			s.awaitQueue("work", 0, 0)
		})
	}
}

func TestHeadersThatLeaveNoRoomForARetry(t *testing.T) {
	t.Parallel()
	const frameSize = 131072
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s, rooms := newScenario(t), []int{100, 150, 250, 400, 600, 1000}
		app := s.Start(work+"listener.simple.retry.delays: [50ms, 50ms]", s.worker(failing(len(rooms))))
		for _, room := range rooms {
			id := s.newID()
			s.Publish("work", amqp.Publishing{Body: fmt.Append(nil, id), Headers: amqp.Table{"large": strings.Repeat("h", frameSize-room)}})
			s.sent(id, nil)
		}
		s.fill(10)
		assert.Equal(t, totals{confirmed: 16, handled: 10, parked: len(rooms)}, s.awaitNoneLost())
		assert.Zero(t, reconnects(app))
	})
}

func TestStreamIsRefused(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Declare("work", amqp.Table{"x-queue-type": "stream"})
	app := s.Build(s.Config(""))
	require.NoError(t, app.Listen(s.worker(nil)))
	err := app.Start(testapp.Context(t))
	require.ErrorContains(t, err, "stream")
	assert.ErrorContains(t, err, "work")
}
