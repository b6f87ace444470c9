package template_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestWhatClosesAConnectionIsRefusedBeforehand(t *testing.T) {
	t.Parallel()
	type celsius float64
	app, ctx := testapp.New(t).Start(work), testapp.Context(t)
	for _, option := range []template.Option{
		template.Header("n", math.NaN()), template.Header("n", float32(math.Inf(1))),
		template.Header("n", map[string][]celsius{"low": {celsius(math.Inf(-1))}}), template.Header("x-stream-filter-value", 4),
	} {
		assert.ErrorIs(t, app.Template().Send(ctx, "", "work", 1, option), template.ErrInvalid)
	}
	assert.NoError(t, app.Template().Send(ctx, "", "work", 1, template.Header("n", math.MaxFloat64)))
	assert.Zero(t, app.Health().Connections[0].Reconnects)
}

// A stream cannot store a decimal, and the broker closes the connection over it.
// Any other queue can, so the template cannot know beforehand.
func TestASendThatKeepsClosingTheConnectionFailsAlone(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	r.Declare("events", amqp.Table{"x-queue-type": "stream"})
	tmpl := r.Start(work).Template()
	var good []*template.Pending
	var bad *template.Pending
	for i := range 40 {
		if good = append(good, tmpl.SendAsync(ctx, "", "work", i)); i == 20 {
			bad = tmpl.SendAsync(ctx, "", "events", i, template.Header("price", amqp.Decimal{Scale: 2, Value: 199}))
		}
	}
	assert.ErrorIs(t, bad.Wait(ctx), template.ErrRefused)
	for _, p := range good {
		assert.NoError(t, p.Wait(ctx))
	}
}

// stuckWriter holds every write until it is released.
type stuckWriter struct {
	stuck, released chan struct{}
	once            sync.Once
}

func (w *stuckWriter) Write(p []byte) (int, error) {
	w.once.Do(func() { close(w.stuck) })
	<-w.released
	return len(p), nil
}

func TestAStuckLogHoldsUpNoReturn(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	w := &stuckWriter{stuck: make(chan struct{}), released: make(chan struct{})}
	defer close(w.released)
	log := slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelError}))
	tmpl := r.Run(r.Build(r.Config(work), framework.Logger(log))).Template()
	tmpl.SendAsync(ctx, "", "forgotten", 1)
	testapp.Next(t, w.stuck)
	for range 3 {
		tmpl.SendAsync(ctx, "", "forgotten", 1)
		require.ErrorIs(t, tmpl.Send(ctx, "", "nowhere", 1), template.ErrUnroutable)
	}
}

func TestWithChannelReturnsByItsContext(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		publish, closing func(*scripted.Call)
	}{
		"no confirm":       {publish: scripted.Withhold},
		"an alarm":         {publish: func(c *scripted.Call) { c.Conn.Block() }, closing: scripted.Withhold},
		"no answer at all": {publish: scripted.Withhold, closing: scripted.Withhold},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := scripted.Start(t, scripted.Options{})
			tmpl := testapp.At(t, server.URL()).Start("").Template()
			ctx, cancel := context.WithCancel(t.Context())
			server.On(scripted.ChannelClose, c.closing)
			server.On(scripted.Publish, c.publish)
			result := make(chan error, 1)
			go func() {
				result <- tmpl.WithChannel(ctx, func(ch *amqp.Channel) error {
					assert.NoError(t, ch.Confirm(false))
					confirm, err := ch.PublishWithDeferredConfirm("", "work", false, false, amqp.Publishing{})
					if err == nil && !confirm.Wait() {
						err = amqp.ErrClosed
					}
					return err
				})
			}()
			server.Next(scripted.Publish)
			cancel()
			assert.ErrorIs(t, testapp.Next(t, result), context.Canceled)

			server.On(scripted.ChannelClose, nil)
			assert.NoError(t, tmpl.WithChannel(testapp.Context(t), func(ch *amqp.Channel) error { return ch.Qos(1, 0, false) }))
		})
	}
}

func TestARequestExpiresWhenItsCallerStopsWaiting(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	tmpl := r.Start(work + "template.reply-timeout: 300ms").Template()
	_, err := template.Request[int](testapp.Context(t), tmpl, "", "work", "cancelled")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	r.AwaitReady("work", 0)

	server := scripted.Start(t, scripted.Options{})
	server.On(scripted.Publish, (*scripted.Call).Return)
	tmpl = testapp.At(t, server.URL()).Start("template.reply-timeout: 1h").Template()
	for want, ask := range map[string]func(){
		`^3600000$`:    func() { _, err = template.Request[int](t.Context(), tmpl, "", "work", 1) },
		`^[3-6]\d{4}$`: func() { _, err = template.Request[int](testapp.Context(t), tmpl, "", "work", 1) },
		`^7200000$`: func() {
			_, err = template.Request[int](t.Context(), tmpl, "", "work", 1, template.Expiration(2*time.Hour))
		},
	} {
		ask()
		require.ErrorIs(t, err, template.ErrUnroutable)
		assert.Regexp(t, want, server.Next(scripted.Publish).Message.Expiration)
	}
}

func TestABatchAndAReceiveHaveTheDeadlineOfTheirRequests(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	soon := time.UnixMilli(time.Now().Add(time.Hour).UnixMilli())
	request := func(deadline time.Time) amqp.Publishing {
		return amqp.Publishing{Body: []byte("1"), Expiration: "7200000", Headers: amqp.Table{wire.HeaderDeadline: deadline.UnixMilli()}}
	}
	deadlines := make(chan time.Time, 3)
	tell := func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return nil
	}
	app := r.Start(work + "listener.simple: {batch-size: 2, batch-timeout: 1m}")
	r.Publish("work", request(soon), request(soon.Add(time.Minute)), request(soon), request(soon), amqp.Publishing{Body: []byte("1")})
	_, err := template.Receive(t.Context(), app.Template(), "work", func(ctx context.Context, _ *template.Received[int]) error { return tell(ctx) })
	require.NoError(t, err)
	require.NoError(t, app.Listen(listener.Batch("work", func(ctx context.Context, _ []*listener.Message[int]) error { return tell(ctx) })))
	for _, want := range []time.Time{soon, soon.Add(time.Minute), {}} {
		assert.Equal(t, want, testapp.Next(t, deadlines))
	}
	require.NoError(t, app.Stop(ctx))
}

// blockedWriter takes nothing until it is closed.
type blockedWriter chan struct{}

func (w blockedWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestALogThatBlocksHoldsUpNoStartReconnectOrStop(t *testing.T) {
	t.Parallel()
	server, writer, ctx := scripted.Start(t, scripted.Options{}), make(blockedWriter), testapp.Context(t)
	defer close(writer)
	r := testapp.At(t, server.URL())
	app := r.Build(r.Config(""), framework.Logger(slog.New(slog.NewTextHandler(writer, nil))))
	require.NoError(t, app.Start(ctx))
	server.Next(scripted.ConnectionOpen).Conn.Drop()
	server.Next(scripted.ConnectionOpen)
	require.NoError(t, app.Template().Send(ctx, "shop", "key", 1))

	stopped := make(chan error, 1)
	go func() { stopped <- app.Stop(context.Background()) }() // as Run does
	require.NoError(t, testapp.Next(t, stopped))
}

// limitedTo returns a vhost as a user sees it whose connections may have that many channels in all.
func limitedTo(t *testing.T, channels int) *testapp.Broker {
	url, admin, ctx := brokertest.Vhost(t), brokertest.Admin(t), testapp.Context(t)
	uri, err := amqp.ParseURI(url)
	require.NoError(t, err)
	uri.Username = "limited-" + uri.Vhost
	require.NoError(t, admin.AddUser(ctx, uri.Username, uri.Password, uri.Vhost))
	_, err = admin.Eval(ctx, fmt.Sprintf(`ok = rabbit_auth_backend_internal:set_user_limits(<<%q>>, #{<<"max-channels">> => %d}, <<"test">>)`, uri.Username, channels))
	require.NoError(t, err)
	r := testapp.At(t, url)
	r.URL = uri.String()
	return r
}

func TestSendersLeaveListenersTheirShareOfAUsersChannels(t *testing.T) {
	t.Parallel()
	r, ctx := limitedTo(t, 6), testapp.Context(t)
	app := r.Start("topology.queues: [{name: work}]")
	for _, exchange := range []string{"", "amq.direct", "amq.topic", "amq.fanout", "amq.headers"} {
		require.NoError(t, app.Template().Send(ctx, exchange, "work", 1, template.Mandatory(false)))
	}
	require.NoError(t, app.Listen(listener.Handle("work", func(context.Context, *listener.Message[int]) error {
		return listener.Reject(errors.New("no"))
	})))
	r.Take("work.dlq", 1)
}

func TestAServiceThatHasPassedAUsersLimitLeavesRoomForAReplica(t *testing.T) {
	t.Parallel()
	r, ctx := limitedTo(t, 12), testapp.Context(t)
	first := r.Start("").Template()
	for range 2 {
		for i := range 14 {
			name := fmt.Sprint("exchange", i)
			r.Raw(func(ch *amqp.Channel) error {
				return ch.ExchangeDeclare(name, "direct", true, false, false, false, nil)
			})
			require.NoError(t, first.Send(ctx, name, "key", 1, template.Mandatory(false)))
		}
	}
	r.Start("topology.queues: [{name: work}]", listener.Handle("work", func(context.Context, *listener.Message[int]) error {
		return listener.Reject(errors.New("no"))
	}))
	r.Fill("work", 1)
	r.Take("work.dlq", 1)
}

func TestForwardersGiveTheirChannelsToListeners(t *testing.T) {
	t.Parallel()
	r, ctx := limitedTo(t, 7), testapp.Context(t)
	app := r.Start("topology.queues: [{name: a}, {name: b}, {name: c}, {name: d}, {name: e}]")
	var senders sync.WaitGroup
	for _, exchange := range []string{"amq.direct", "amq.topic", "amq.fanout"} {
		senders.Go(func() { assert.NoError(t, app.Template().Send(ctx, exchange, "key", 1, template.Delay(time.Hour))) })
	}
	senders.Wait()
	require.NoError(t, app.Listen(listener.Handle("a", func(context.Context, *listener.Message[int]) error {
		return listener.Reject(errors.New("no"))
	}, listener.AlsoFrom("b", "c", "d", "e"))))
	for _, queue := range []string{"a", "b", "c", "d", "e"} {
		r.Fill(queue, 1)
		r.Take(queue+".dlq", 1)
	}
}

func TestAStartIsRefusedThatWouldLeaveNoChannelForParking(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Build(r.Config("requested-channel-max: 2\ntopology.queues: [{name: a}, {name: b}]"))
	require.NoError(t, app.Listen(listener.Handle("a", func(context.Context, *listener.Message[int]) error { return nil }, listener.AlsoFrom("b"))))
	assert.ErrorContains(t, app.Start(testapp.Context(t)), "a connection may have 2 channels")
}

func TestAUsersLimitOnChannelsIsWorkedWithin(t *testing.T) {
	t.Parallel()
	tmpl, ctx := limitedTo(t, 3).Start("").Template(), testapp.Context(t)
	var senders sync.WaitGroup
	for _, exchange := range []string{"", "amq.direct", "amq.topic", "amq.fanout", "amq.headers", "amq.match"} {
		senders.Go(func() {
			for range 5 {
				assert.NoError(t, tmpl.Send(ctx, exchange, "key", 1, template.Mandatory(false)))
			}
		})
	}
	senders.Wait()
}

func TestEveryKindOfCallWorksWithinALimitOnChannels(t *testing.T) {
	t.Parallel()
	const topology = "template.reply-timeout: 1m\ntopology.queues: [{name: work, bindings: [{exchange: amq.fanout}, {exchange: amq.direct}]}, {name: polled}]\n"
	exchanges := []string{"amq.fanout", "amq.direct", "amq.topic", "amq.headers", "amq.match"}
	for name, r := range map[string]*testapp.Broker{"": limitedTo(t, 5), "requested-channel-max: 2": testapp.New(t)} {
		t.Run(cmp.Or(name, "for the user"), func(t *testing.T) {
			t.Parallel()
			ctx := testapp.Context(t)
			tmpl := r.Start(topology+name, listener.Reply("work", func(_ context.Context, m *listener.Message[int]) (int, error) { return m.Body, nil })).Template()
			for _, exchange := range exchanges { // which passes the limit
				require.NoError(t, tmpl.WithChannel(ctx, func(*amqp.Channel) error {
					return tmpl.Send(ctx, exchange, "nowhere", nil, template.Mandatory(false))
				}))
			}
			_, err := tmpl.Admin().Inspect(ctx, "work")
			require.NoError(t, err)
			_, err = template.Receive(ctx, tmpl, "polled", func(context.Context, *template.Received[int]) error { return nil })
			require.NoError(t, err)

			var askers sync.WaitGroup // their replies need a channel too
			for i := range 6 {
				askers.Go(func() {
					testapp.Until(t, func() bool { // the broker counts channels with a delay, and may close the connection once more
						reply, err := template.Request[int](ctx, tmpl, exchanges[i%2], "", i)
						return !errors.Is(err, template.ErrDisconnected) && assert.NoError(t, err) && assert.Equal(t, i, reply)
					}, "a reply")
				})
			}
			askers.Wait()
		})
	}
}

func TestHealthTellsOfConfirmsThatStopped(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{})
	server.On(scripted.Publish, scripted.Withhold)
	app := testapp.At(t, server.URL()).Start("template.send-timeout: 1s")
	require.ErrorIs(t, app.Template().Send(t.Context(), "shop", "key", 1), context.DeadlineExceeded)
	testapp.Until(t, func() bool { return app.Health().Connections[0].Stalls == 1 }, "the stall in health")
	assert.Contains(t, app.Health().Connections[0].LastError, "channel was replaced")
}
