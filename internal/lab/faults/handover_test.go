package faults_test

import (
	"context"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/lab/service"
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
