package faults_test

import (
	"context"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

func TestRestartUnderAnAlarm(t *testing.T) {
	node := brokertest.Node(t)
	t.Parallel()
	s := scenarioOn(t, node)
	app := s.Start("topology.queues: [{name: work}]\ntemplate.send-timeout: 5m")
	tmpl := app.Template()
	require.NoError(t, node.SetMemoryAlarm(t.Context()))
	testapp.Until(t, func() bool { // the broker blocks a connection once it has published
		tmpl.SendAsync(t.Context(), "", "work", 1)
		return app.Health().Connections[0].State == framework.Blocked
	}, "health to show the alarm")
	first := tmpl.SendAsync(t.Context(), "amq.fanout", "", 1, template.Mandatory(false))

	require.ErrorIs(t, byDeadline(t, time.Second, func(ctx context.Context) error {
		return tmpl.WithChannel(ctx, func(ch *amqp.Channel) (err error) {
			for err == nil { // until the socket is full
				err = ch.Publish("", "work", false, false, amqp.Publishing{Body: large})
			}
			return err
		})
	}), context.DeadlineExceeded)

	node.Kill()
	require.NoError(t, node.Restart(testapp.Context(t)))
	require.NoError(t, first.Wait(testapp.Context(t)))
	require.NoError(t, tmpl.Send(testapp.Context(t), "", "work", 2))
}
