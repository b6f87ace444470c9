package faults_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestOwnQueueDeleted(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			app := s.Start(strings.Replace(shop, "name: work", "name: work, type: "+kind, 1), s.worker(nil))
			for range 2 {
				s.deleteQueue("work")
				testapp.Until(t, func() bool {
					q, err := app.Template().Admin().Inspect(t.Context(), "work")
					return err == nil && q.Consumers == 1
				}, "the queue to be back")
				s.sendAsync(app, "shop", "order.new", 20)()
				s.awaitAllHandled()
			}
			s.awaitReady(app)
		})
	}
}

func TestForeignQueueDeletedAndRecreated(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.Declare("work", amqp.Table{"x-queue-type": kind})
			app := s.Start("", s.worker(nil))
			s.deleteQueue("work")
			testapp.Until(t, func() bool { return strings.Contains(app.Health().Listeners[0].Problem, "does not exist") }, "health to miss the queue")
			assert.Equal(t, listener.Subscribing, app.Health().Listeners[0].State)
			assert.False(t, app.Health().Ready)
			assert.Equal(t, -1, s.Ready("work"), "another team's queue was declared")

			s.Declare("work", amqp.Table{"x-queue-type": kind, "x-max-length": 1000})
			s.fill(100)
			assert.Zero(t, s.awaitAllHandled().duplicates)
			s.awaitReady(app)
		})
	}
}
