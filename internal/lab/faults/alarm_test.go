package faults_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// large is a body that no socket buffer holds.
var large = make([]byte, 8<<20)

func memoryAlarm(t *testing.T, node *broker.Node) {
	const backlog, poison = 600, 7 // more than a prefetch window, so that draining needs acks
	const queues = "topology.queues: [{name: work}, {name: large}]\n"
	s, gate := scenarioOn(t, node), make(chan struct{})
	leaving := s.Start(queues)
	staying := s.Start(queues, s.worker(func(ctx context.Context, m *number) error {
		if err := hold(ctx, gate); err != nil || m.Body != poison {
			return err
		}
		return listener.Reject(errBoom)
	}))
	s.send(staying, backlog)
	require.NoError(t, node.SetMemoryAlarm(t.Context()))
	t.Cleanup(func() { assert.NoError(t, node.ClearMemoryAlarm(context.Background())) })

	for _, app := range []*framework.App{leaving, staying} {
		testapp.Until(t, func() bool { // the broker blocks a connection once it has published
			requireTimedOut(t, byDeadline(t, 200*time.Millisecond, func(ctx context.Context) error {
				return app.Template().Send(ctx, "", "large", large)
			}))
			return app.Health().Connections[0].State == framework.Blocked
		}, "health to show the alarm")
		assert.True(t, app.Health().Live)
		assert.False(t, app.Health().Ready)
	}
	err := byDeadline(t, 100*time.Millisecond, func(ctx context.Context) error { return staying.Template().Send(ctx, "", "large", "small") })
	require.ErrorIs(t, err, template.ErrNotSent)
	assert.ErrorContains(t, err, "memory")

	close(gate)
	s.awaitQueue("work", 0, 1) // the poison, which cannot be parked yet
	assert.Equal(t, backlog-1, s.totals().handled)

	abandoned := leaving.Template().SendAsync(t.Context(), "", "large", large)
	require.ErrorContains(t, byDeadline(t, time.Second, leaving.Stop), "without a confirm")
	require.ErrorIs(t, abandoned.Wait(testapp.Context(t)), template.ErrClosed)

	awaitConfirms := s.sendAsync(staying, "", "work", 20)
	require.NoError(t, node.ClearMemoryAlarm(t.Context()))
	awaitConfirms()
	s.awaitReady(staying)
	sums := s.awaitNoneLost()
	assert.Equal(t, 1, sums.parked)
	assert.Zero(t, sums.duplicates)
}

// requireTimedOut requires the error of a send whose time ran out, at whichever step.
func requireTimedOut(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotEqual(t, errors.Is(err, template.ErrNotSent), errors.Is(err, template.ErrUnconfirmed), err)
}
