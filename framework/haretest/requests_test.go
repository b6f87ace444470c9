package haretest_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestARequestOvertakesNoEarlierSend(t *testing.T) {
	onBoth(t, "template.reply-timeout: 1m\ntopology.queues: [{name: ledger}]", func(t *testing.T, app *framework.App, _ func()) {
		var balance atomic.Int64
		require.NoError(t, app.Listen(listener.Reply("ledger", func(_ context.Context, m *listener.Message[int64]) (int64, error) {
			if m.ReplyTo == "" {
				return balance.Add(m.Body), listener.ErrSkipReply
			}
			return balance.Load(), nil
		}, listener.OrderByKey())))
		require.NoError(t, app.Template().Send(t.Context(), "", "ledger", 5, template.OrderKey("a")))
		got, err := template.Request[int](t.Context(), app.Template(), "", "ledger", 0, template.OrderKey("a"))
		require.NoError(t, err)
		assert.Equal(t, 5, got)
	})
}

func TestALateListenerGetsNoAbandonedRequest(t *testing.T) {
	onBoth(t, "template.reply-timeout: 50ms\ntopology.queues: [{name: in}]", func(t *testing.T, app *framework.App, run func()) {
		_, err := template.Request[int](t.Context(), app.Template(), "", "in", 1)
		require.Error(t, err)
		bodies := make(chan int, 2)
		time.Sleep(10 * time.Millisecond) // a lifetime is rounded up
		require.NoError(t, app.Template().Send(t.Context(), "", "in", 2))
		require.NoError(t, app.Listen(listener.Handle("in", func(_ context.Context, m *listener.Message[int]) error {
			bodies <- m.Body
			return nil
		})))
		run()
		assert.Equal(t, 2, testapp.Next(t, bodies))
	})
}

func TestARequestsRetriesEndWithItsLifetimeOnTheKitsClock(t *testing.T) {
	const settings = "template.reply-timeout: 1m\nlistener.simple.retry.delays: [1h, 1h]"
	for lifetime, want := range map[time.Duration]int{0: 1, 90 * time.Minute: 2, 3 * time.Hour: 3} {
		kit := haretest.New(t, haretest.Routing())
		app := haretest.Start(t, load(t, settings), kit.Option())
		calls := 0
		require.NoError(t, app.Listen(listener.Reply("in", func(context.Context, *listener.Message[int]) (int, error) {
			calls++
			return 0, errDown
		})))
		var opts []template.Option
		if lifetime > 0 {
			opts = append(opts, template.Expiration(lifetime))
		}
		_, err := template.Request[int](t.Context(), app.Template(), "", "in", 1, opts...)
		require.ErrorIs(t, err, template.ErrNoReply)
		kit.Run()
		assert.Equal(t, want, calls, "with a lifetime of %s", lifetime)
	}
}
