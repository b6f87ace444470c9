package faults_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

func TestFullSocket(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic+"requested-heartbeat: 60s\ntemplate.send-timeout: 10m", s.worker(nil))
	s.send(app, 1)
	s.awaitAllHandled()
	s.proxy.SetLatency(time.Hour) // the proxy soon stops reading
	tmpl := app.Template()
	var pending []*template.Pending
	for range 4 {
		pending = append(pending, tmpl.SendAsync(t.Context(), "", "work", large))
	}

	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { return tmpl.Send(ctx, "", "work", large) },
		func(ctx context.Context) error { return tmpl.Send(ctx, "amq.direct", "on a new channel", 1) },
		func(ctx context.Context) error { return tmpl.Send(ctx, "", "work", 1, template.Delay(time.Second)) },
		func(ctx context.Context) error {
			_, err := template.Request[int](ctx, tmpl, "", "work", 1)
			return err
		},
		pending[0].Wait,
	} {
		requireTimedOut(t, byDeadline(t, 100*time.Millisecond, call))
	}
	require.ErrorIs(t, byDeadline(t, 100*time.Millisecond, func(ctx context.Context) error {
		_, err := tmpl.Admin().Inspect(ctx, "work")
		return err
	}), context.DeadlineExceeded)

	require.ErrorContains(t, byDeadline(t, time.Second, app.Stop), "without a confirm")
	for _, p := range pending {
		require.ErrorIs(t, p.Wait(testapp.Context(t)), template.ErrClosed)
	}
}

func TestSendAsyncWindow(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic+"template.max-in-flight: 8", s.worker(nil))
	s.cut(app)
	awaitConfirms := s.sendAsync(app, "", "work", 8)

	id := s.newID()
	err := byDeadline(t, 100*time.Millisecond, func(ctx context.Context) error {
		p := app.Template().SendAsync(ctx, "", "work", id)
		assert.Error(t, ctx.Err(), "SendAsync went past a full window")
		return p.Wait(t.Context())
	})
	require.ErrorIs(t, err, template.ErrNotSent)
	s.sent(id, err)

	s.restore(app)
	awaitConfirms()
	s.send(app, 100)
	assert.Equal(t, 108, s.awaitNoneLost().handled)
}

func TestSendsGivenUpInOutage(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic + "template.send-timeout: 100ms")
	s.cut(app)
	err := app.Template().Send(testapp.Context(t), "", "work", "waited for")
	require.ErrorIs(t, err, template.ErrNotSent)
	require.ErrorIs(t, err, template.ErrDisconnected)
	app.Template().SendAsync(t.Context(), "", "work", "forgotten")
	testapp.Until(t, func() bool { return s.Log.Count("nobody waited") == 1 }, "the forgotten failure to be logged")

	s.restore(app)
	testapp.Until(t, func() bool { return app.Template().Send(t.Context(), "", "work", "later") == nil }, "a send to get through")
	assert.Equal(t, "later", string(s.Take("work", 1)[0].Body), "a send went out after ErrNotSent")
}

func TestStopFlushesSendsAcrossOutage(t *testing.T) {
	t.Parallel()
	s, stopped := newScenario(t), make(chan error, 1)
	app := s.Start(classic)
	s.cut(app)
	awaitConfirms := s.sendAsync(app, "", "work", 50)
	go func() { stopped <- app.Stop(testapp.Context(t)) }()
	testapp.Until(t, func() bool {
		return errors.Is(byDeadline(t, time.Millisecond, func(ctx context.Context) error { return app.Template().Send(ctx, "", "work", 0) }), template.ErrClosed)
	}, "the stop to begin")
	require.NoError(t, s.proxy.Accept())
	require.NoError(t, testapp.Next(t, stopped))
	awaitConfirms()
	assert.Equal(t, 50, s.Ready("work"))
}

// mistake is a send that must fail with want.
type mistake struct {
	exchange, key string
	body          any
	opts          []template.Option
	want          error
}

// requireHarmless makes each mistake in the middle of good sends, none of which may fail.
func (s *scenario) requireHarmless(app *framework.App, mistakes map[string]mistake) {
	s.t.Helper()
	for name, m := range mistakes {
		awaitEarlier := s.sendAsync(app, "", "work", 20)
		culprit := app.Template().SendAsync(s.t.Context(), m.exchange, m.key, m.body, m.opts...)
		awaitLater := s.sendAsync(app, "", "work", 20)
		require.ErrorIs(s.t, culprit.Wait(testapp.Context(s.t)), m.want, name)
		awaitEarlier()
		awaitLater()
	}
	s.awaitAllHandled()
	assert.Zero(s.t, reconnects(app))
}

func header(size int) []template.Option {
	return []template.Option{template.Header("padding", strings.Repeat("x", size))}
}

func TestMistakeHarmsNoOtherSend(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.requireHarmless(s.Start(classic, s.worker(nil)), map[string]mistake{
		"missing exchange": {exchange: "nowhere", want: template.ErrNoExchange},
		"unroutable":       {key: "nowhere", want: template.ErrUnroutable},
		"long key":         {key: strings.Repeat("k", 256), want: template.ErrInvalid},
		"large header":     {key: "work", opts: header(200_000), want: template.ErrInvalid},
		"large body":       {key: "work", body: make([]byte, 16<<20+1), want: template.ErrInvalid},
		"foreign user id":  {key: "work", opts: []template.Option{template.UserID("another")}, want: template.ErrRefused},
	})
	assert.Zero(t, s.totals().duplicates)
}

func TestReturnsWithRepeatedIDsAcrossReset(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic)
	pending := make([]*template.Pending, 400)
	for i := range pending {
		if i == len(pending)/2 {
			s.proxy.Reset()
		}
		pending[i] = app.Template().SendAsync(t.Context(), "", []string{"work", "nowhere"}[i%2], "same", template.MessageID("same"))
	}
	for i, p := range pending {
		require.ErrorIs(t, p.Wait(testapp.Context(t)), []error{nil, template.ErrUnroutable}[i%2], i)
	}
}

// sendToExchanges sends once to each of n exchanges, all at once. Every tenth exists and leads to "work".
func (s *scenario) sendToExchanges(app *framework.App, n int) {
	s.t.Helper()
	s.Raw(func(ch *amqp.Channel) error {
		for i := 0; i < n; i += 10 {
			require.NoError(s.t, ch.ExchangeDeclare(fmt.Sprint("x", i), "fanout", true, false, false, false, nil))
			require.NoError(s.t, ch.QueueBind("work", "", fmt.Sprint("x", i), false, nil))
		}
		return nil
	})
	pending, ids := make([]*template.Pending, n), make([]int, n)
	for i := range pending {
		ids[i] = s.newID()
		pending[i] = app.Template().SendAsync(s.t.Context(), fmt.Sprint("x", i), "", ids[i])
	}
	ctx := testapp.Context(s.t)
	for i, p := range pending {
		if i%10 == 0 {
			require.NoError(s.t, p.Wait(ctx))
			s.sent(ids[i], nil)
		} else {
			require.ErrorIs(s.t, p.Wait(ctx), template.ErrNoExchange)
		}
	}
	s.awaitAllHandled()
	assert.Zero(s.t, reconnects(app))
}

// A delayed send first asks the broker about its destination, and each of
// these does so on a connection that has only just been reset.
func TestDelayedSendWaitsOutReset(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	for range 20 {
		app := s.Start(classic)
		s.proxy.Reset()
		s.send(app, 1, template.Delay(time.Second/8))
		s.stop(app)
	}
	s.Start(classic, s.worker(nil))
	s.awaitAllHandled()
}
