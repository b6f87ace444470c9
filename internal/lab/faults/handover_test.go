package faults_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/listener"
)

func singleActive(kind string) string {
	return "topology.queues: [{name: work, single-active-consumer: true, type: " + kind + "}]\n"
}

func TestOrderThroughRestarts(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		work := singleActive(kind)
		restarts := slices.Repeat([]string{work}, sized(18, 100))
		lowered := append(slices.Repeat([]string{work + "listener.simple.prefetch: 12"}, 17), work+"listener.simple.prefetch: 2")
		for name, settings := range map[string][]string{"defaults": restarts, "prefetch lowered": lowered} {
			t.Run(kind+" "+name, func(t *testing.T) {
				t.Parallel()
				s := newScenario(t)
				s.stop(s.Start(work))
				s.restartOverBacklog(settings, oneKey())
			})
		}
	}
}

// Springhare is not told that the queue has a single active consumer, nor asked for order by key.
func TestOrderWhenTheActiveReplicaStops(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.Declare("work", amqp.Table{"x-queue-type": kind, "x-single-active-consumer": true})
			var order record[int]
			worker := s.worker(func(_ context.Context, m *number) error {
				time.Sleep(2 * time.Millisecond)
				order.add(m.Body)
				return nil
			})
			active := s.Start("", worker)
			for range 3 {
				standby := s.Start("", worker)
				s.fill(300)
				s.awaitHandled(s.totals().handled + 20)
				s.stop(active)
				active = standby
			}
			assert.Zero(t, s.awaitAllHandled().duplicates)
			assertInOrder(t, order.all())
		})
	}
}

// A quorum queue redelivers in the order in which messages came back to it. So a
// listener that takes only some of them, and is killed too, could reorder them.
func TestOrderThroughKillsInARow(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]string{"classic": classic, "quorum": quorum, "single active consumer": singleActive("quorum")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const killAt, kills = 300, 2 // by when the window has grown
			s := newScenario(t)
			s.stop(s.Start(work))
			s.fillForChild("work", 2*killAt)
			var order, exits record[int]
			s.supervise(work, service.Spec{Ordered: true}, func(_ context.Context, m service.Message) service.Result {
				if n := len(exits.all()); n < kills && m.ID == killAt+n {
					exits.add(m.ID)
					return service.Exit
				}
				if !slices.Contains(order.all(), m.ID) { // after a crash it may go back and repeat
					order.add(m.ID)
				}
				return service.Succeed
			})
			s.awaitAllHandled()
			assertInOrder(t, order.all())
		})
	}
}

// One stop hands back a large window, since the handler has slowed down. Later ones must leave it alone.
func TestRestartsDoNotReturnAnOrderedBacklogAgain(t *testing.T) {
	t.Parallel()
	for _, name := range sized([]string{"one replica"}, []string{"one replica", "rolling", "batches"}) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rolling := name == "rolling"
			const backlog, fast, restarts = 2000, 300, 8
			s := newScenario(t)
			s.NeedsVersion4()
			s.Declare("work", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 5, "x-single-active-consumer": rolling})
			s.fill(backlog)
			var order record[int]
			var over atomic.Bool
			handle := func(_ context.Context, m *number) error {
				if order.add(m.Body) > fast && !over.Load() {
					time.Sleep(40 * time.Millisecond)
				}
				return nil
			}
			worker, settings := s.worker(handle, oneKey()), "listener.simple.shutdown-timeout: 3s"
			if name == "batches" { // with one key each has one message, so a stop cannot finish as many as a batch could hold
				settings = "listener.simple: {shutdown-timeout: 5s, batch-size: 200, batch-timeout: 1ms}"
				worker = listener.Batch("work", func(ctx context.Context, batch []*number) error {
					defer s.handled(batch[0].Body)
					return handle(ctx, batch[0])
				}, oneKey())
			}
			app := s.Start(settings, worker)
			s.awaitHandled(fast)
			for range restarts {
				s.awaitHandled(s.totals().handled + 2)
				if old := app; rolling {
					app = s.Start(settings, worker)
					s.stop(old)
				} else {
					s.stop(old)
					app = s.Start(settings, worker)
				}
			}
			over.Store(true)
			assert.Zero(t, s.awaitAllHandled().duplicates)
			assertInOrder(t, order.all())
		})
	}
}
