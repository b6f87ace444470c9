package haretest_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/listener"
)

func TestAListenerOfAParkingQueueGetsWhatIsParked(t *testing.T) {
	kit := haretest.New(t, haretest.Routing())
	app := haretest.Start(t, config.Default(), kit.Option())
	var reason string
	require.NoError(t, app.Listen(
		listener.Handle("in", func(context.Context, *order) error { return listener.Reject(errDown) }),
		listener.Handle("in.dlq", func(_ context.Context, m *order) error {
			reason = m.HeaderText("x-exception-message")
			return nil
		})))
	require.NoError(t, app.Template().Send(t.Context(), "", "in", Order{1}))
	assert.Len(t, kit.Run(), 2)
	assert.Equal(t, errDown.Error(), reason)
}

func TestLongTimeoutsCanBeTestedInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kit, _ := start(t, "listener.simple.handler-timeout: 1m", listener.Handle("in", func(ctx context.Context, _ *order) error {
			<-ctx.Done()
			return ctx.Err()
		}))
		result := kit.Deliver("in", Order{1})
		assert.Equal(t, listener.Parked, result.Outcome)
		assert.ErrorIs(t, result.Err, context.DeadlineExceeded)
	})
}
