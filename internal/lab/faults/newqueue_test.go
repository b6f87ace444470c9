//go:build faults

package faults_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// A broker that is killed within a second of declaring a quorum queue comes back
// with that queue empty. Declaring another saves the first, so each case has a crash of its own.
func TestCrashJustAfterAQueueIsDeclared(t *testing.T) {
	node := brokertest.Node(t)
	restart := func(t *testing.T) {
		node.Crash()
		require.NoError(t, node.Restart(t.Context()))
	}

	t.Run("retry queue", func(t *testing.T) {
		const n = 100
		b := scenarioOn(t, node).Broker
		b.Declare("work", nil)
		messages := make([]amqp.Publishing, n)
		for i := range messages {
			messages[i] = amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte{byte(i)}}
		}
		b.Publish("work", messages...)
		var (
			failed, crashed atomic.Bool
			handled         sync.Map
			count           atomic.Int64
		)
		b.Start("listener.simple: {prefetch: 100, retry.delays: [2s]}", listener.Handle("work", func(_ context.Context, m *listener.Message[[]byte]) error {
			if !crashed.Load() {
				failed.Store(true)
				return errors.New("not yet")
			}
			if _, again := handled.LoadOrStore(m.Body[0], true); !again {
				count.Add(1)
			}
			return nil
		}))
		testapp.Until(t, failed.Load, "the first failure")
		time.Sleep(100 * time.Millisecond)
		crashed.Store(true)
		restart(t)
		testapp.Until(t, func() bool { return count.Load() == n }, "all to be handled")
	})

	t.Run("parking queue", func(t *testing.T) {
		b := scenarioOn(t, node).Broker
		calls := make(chan struct{}, 10)
		app := b.Start("topology.queues: [{name: work, type: quorum}]", listener.Handle("work", func(context.Context, *listener.Message[int]) error {
			calls <- struct{}{}
			return listener.Reject(errors.New("never"))
		}))
		b.Raw(func(ch *amqp.Channel) error {
			_, err := ch.QueueDelete("work.dlq", false, false, false)
			return err
		})
		require.NoError(t, app.Template().Send(t.Context(), "", "work", 1))
		testapp.Next(t, calls)
		testapp.Until(t, func() bool {
			q, err := node.Queue(t.Context(), b.Vhost(), "work")
			return err == nil && q.Ready+q.Unacked == 0
		}, "the original to go")
		restart(t)
		testapp.Until(t, func() bool { return b.Ready("work.dlq") > 0 }, "the parked copy")
	})

	t.Run("delay queue", func(t *testing.T) {
		b := scenarioOn(t, node).Broker
		tmpl := b.Start("topology.queues: [{name: work}]").Template()
		require.NoError(t, tmpl.Send(t.Context(), "", "work", 1, template.Delay(4*time.Second)))
		restart(t)
		b.Take("work", 1)
	})
}
