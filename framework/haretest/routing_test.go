package haretest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// onBoth runs a test on a kit that routes and on a broker. Its run lets the kit's messages move.
func onBoth(t *testing.T, settings string, test func(t *testing.T, app *framework.App, run func())) {
	t.Run("kit", func(t *testing.T) {
		kit := haretest.New(t, haretest.Routing())
		test(t, haretest.Start(t, load(t, settings), kit.Option()), func() { kit.Run() })
	})
	t.Run("broker", func(t *testing.T) {
		test(t, haretest.Start(t, load(t, settings), haretest.Broker(t).Option()), func() {})
	})
}

func TestKitAndBrokerRouteAlike(t *testing.T) {
	const settings = `topology:
  exchanges:
  - {name: d, arguments: {alternate-exchange: f}}
  - {name: t, type: topic, bindings: [{exchange: d, key: a.b}, {exchange: t, key: a.b}]}
  - {name: f, type: fanout}
  - {name: h, type: headers}
  queues:
  - {name: exact, bindings: [{exchange: d, key: k}, {exchange: amq.direct, key: k}]}
  - {name: star, bindings: [{exchange: t, key: "a.*"}, {exchange: t, key: "*.b"}]}
  - {name: hash, bindings: [{exchange: t, key: "a.#.z"}, {exchange: amq.topic, key: "#"}]}
  - {name: rest, bindings: [{exchange: f, key: ignored}]}
  - {name: all, bindings: [{exchange: h, arguments: {n: 1, s: x, x-own: y}}]}
  - {name: any, bindings: [{exchange: h, arguments: {x-match: any, n: 1, s: x}}]}`
	n, s := template.Header("n", int16(1)), template.Header("s", "x")
	onBoth(t, settings, func(t *testing.T, app *framework.App, _ func()) {
		for _, c := range []struct {
			exchange, key string
			opts          []template.Option
			want          string
		}{
			{"", "exact", nil, "[exact]"},
			{"", "none", nil, "unroutable"},
			{"", "none", []template.Option{template.Mandatory(false)}, "[]"},
			{"none", "k", nil, "no exchange"},
			{"d", "k", nil, "[exact]"},
			{"d", "other", nil, "[rest]"},
			{"d", "a.b", nil, "[star]"},
			{"d", "k", []template.Option{template.Header("CC", []string{"a.b"})}, "[exact star]"},
			{"amq.direct", "k", nil, "[exact]"},
			{"amq.topic", "", nil, "[hash]"},
			{"t", "a.z", nil, "[star hash]"},
			{"t", "a.b.c.z", nil, "[hash]"},
			{"t", "a.", nil, "[star]"},
			{"t", "a", nil, "unroutable"},
			{"h", "", []template.Option{n, s}, "[all any]"},
			{"h", "", []template.Option{n}, "[any]"},
			{"h", "", []template.Option{template.Header("n", "1")}, "unroutable"},
		} {
			err := app.Template().Send(t.Context(), c.exchange, c.key, 1, c.opts...)
			var reached []string
			for _, queue := range []string{"exact", "star", "hash", "rest", "all", "any"} {
				_, err := template.Receive(t.Context(), app.Template(), queue, func(context.Context, *template.Received[int]) error {
					reached = append(reached, queue)
					return nil
				})
				require.NoError(t, err)
			}
			got := fmt.Sprint(reached)
			switch {
			case errors.Is(err, template.ErrUnroutable):
				got = "unroutable"
			case errors.Is(err, template.ErrNoExchange):
				got = "no exchange"
			default:
				require.NoError(t, err)
			}
			assert.Equal(t, c.want, got, "%s with key %q", c.exchange, c.key)
		}
	})
}

// Each step causes the next, so the order does not depend on the broker's timing.
func TestAFlowRunsAlikeOnKitAndBroker(t *testing.T) {
	const settings = `template.reply-timeout: 1m
listener.named: [{name: orders, retry.delays: [20ms]}]
topology:
  exchanges: [{name: shop, type: topic}]
  queues:
  - {name: orders, bindings: [{exchange: shop, key: order.*}]}
  - {name: prices}
  - {name: waiting, message-ttl: 20ms, arguments: {x-dead-letter-exchange: shop, x-dead-letter-routing-key: late}}
  - {name: late, bindings: [{exchange: shop, key: late}], arguments: {x-dead-letter-exchange: amq.fanout}}
  - {name: dead, bindings: [{exchange: amq.fanout}]}`
	onBoth(t, settings, func(t *testing.T, app *framework.App, run func()) {
		steps, tmpl := make(chan string, 10), app.Template()
		note := func(m *listener.Message[int]) {
			steps <- fmt.Sprintf("%s %s/%s body %d attempt %d", m.Queue, m.Exchange, m.RoutingKey, m.Body, m.Attempt)
		}
		require.NoError(t, app.Listen(
			listener.Handle("orders", func(ctx context.Context, m *listener.Message[int]) error {
				if note(m); m.Attempt == 1 {
					return errDown
				}
				price, err := template.Request[int](ctx, tmpl, "", "prices", m.Body)
				return errors.Join(err, tmpl.Send(ctx, "", "waiting", price))
			}),
			listener.Reply("prices", func(_ context.Context, m *listener.Message[int]) (int, error) { note(m); return 2 * m.Body, nil }),
			listener.Handle("late", func(_ context.Context, m *listener.Message[int]) error { note(m); return listener.Reject(errDown) }),
			listener.Handle("dead", func(_ context.Context, m *listener.Message[int]) error { note(m); return nil })))

		require.NoError(t, tmpl.Send(t.Context(), "shop", "order.placed", 21, template.Delay(time.Millisecond)))
		run()
		for _, want := range []string{
			"orders shop/order.placed body 21 attempt 1", "orders shop/order.placed body 21 attempt 2", "prices /prices body 21 attempt 1",
			"late shop/late body 42 attempt 1", "dead amq.fanout/late body 42 attempt 1",
		} {
			assert.Equal(t, want, testapp.Next(t, steps))
		}
	})
}

func TestDelaysKeepTheirOrderOnTheKitsClock(t *testing.T) {
	kit := haretest.New(t, haretest.Routing())
	app := haretest.Start(t, load(t, "listener.simple.retry.delays: [2h]"), kit.Option())
	var seen []string
	require.NoError(t, app.Listen(listener.Handle("in", func(_ context.Context, m *listener.Message[string]) error {
		if seen = append(seen, m.Body); m.Body == "fails" {
			return errDown
		}
		return nil
	})))
	for body, delay := range map[string]time.Duration{"fails": 0, "1h": time.Hour, "3h": 3 * time.Hour} {
		require.NoError(t, app.Template().Send(t.Context(), "", "in", body, template.Delay(delay)))
	}
	assert.Empty(t, seen, "nothing moves before a run")

	results := kit.RunFor(59 * time.Minute)
	require.Len(t, results, 1)
	assert.Equal(t, haretest.Unsettled, results[0].Outcome)
	require.Len(t, kit.RunFor(time.Minute), 1)

	results = kit.Run()
	assert.Equal(t, []string{"fails", "1h", "fails", "3h"}, seen)
	require.Len(t, results, 2)
	assert.Equal(t, outcomes{delayed, parked}, results[0].Outcomes())
	assert.Equal(t, []any{"in", 3 * time.Hour}, []any{results[1].Queue, results[1].Arrived})
	assert.Empty(t, kit.Run())
}

func TestADeadLetterCircleEndsOnTheKit(t *testing.T) {
	kit := haretest.New(t, haretest.Routing())
	app := haretest.Start(t, load(t, `listener.simple.max-deliveries: 3
topology.queues:
- {name: in, arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: wait}}
- {name: wait, message-ttl: 1h, arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: in}}`), kit.Option())
	require.NoError(t, app.Listen(listener.Handle("in", func(context.Context, *order) error { return listener.Reject(errDown) })))
	require.NoError(t, app.Template().Send(t.Context(), "", "in", Order{}))
	var ends outcomes
	for _, result := range kit.Run() {
		ends = append(ends, result.Outcome)
	}
	assert.Equal(t, outcomes{rejected, rejected, parked}, ends)
}

func TestAnEndlessRunFailsTheTest(t *testing.T) {
	assert.Contains(t, fatal(t, func(t testing.TB) { haretest.New(t).Run() }), "haretest.Routing()")
	assert.Contains(t, fatal(t, func(t testing.TB) {
		kit := haretest.New(t, haretest.Routing())
		app := haretest.Start(t, load(t, ""), kit.Option())
		tick := func(ctx context.Context, _ *order) error {
			return app.Template().Send(ctx, "", "in", Order{}, template.Delay(time.Minute))
		}
		require.NoError(t, app.Listen(listener.Handle("in", tick)))
		require.NoError(t, tick(t.Context(), nil))
		assert.Len(t, kit.RunFor(time.Hour), 60)
		kit.Run()
	}), "use RunFor")
}

func TestAPartitionedQueueIsRoutedAlike(t *testing.T) {
	onBoth(t, "topology.queues: [{name: ledger, partitions: 2, bindings: [{exchange: amq.topic, key: '#'}]}]", func(t *testing.T, app *framework.App, run func()) {
		keys := make(chan string, 1)
		require.NoError(t, app.Listen(listener.Handle("ledger", func(_ context.Context, m *order) error {
			keys <- m.Queue + " " + m.OrderKey
			return nil
		})))
		require.NoError(t, app.Template().Send(t.Context(), "amq.topic", "k", Order{}, template.OrderKey("a")))
		run()
		assert.Equal(t, "ledger a", testapp.Next(t, keys))

		_, err := template.Receive(t.Context(), app.Template(), "ledger", func(context.Context, *template.Received[Order]) error { return nil })
		assert.ErrorContains(t, err, "only a listener")
	})
}

func TestASendToAPartitionedQueuesNameKeepsItsAddress(t *testing.T) {
	onBoth(t, "topology.queues: [{name: ledger, partitions: 2}]", func(t *testing.T, app *framework.App, run func()) {
		addresses := make(chan string, 2)
		require.NoError(t, app.Listen(
			listener.Handle("ledger", func(_ context.Context, m *order) error {
				addresses <- m.Exchange + "/" + m.RoutingKey
				return listener.Reject(errDown)
			}),
			listener.Handle("ledger.dlq", func(_ context.Context, m *order) error {
				addresses <- m.HeaderText("x-original-exchange") + "/" + m.HeaderText("x-original-routingKey")
				return nil
			})))
		require.NoError(t, app.Template().Send(t.Context(), "", "ledger", Order{}, template.OrderKey("a")))
		run()
		assert.Equal(t, []string{"/ledger", "/ledger"}, []string{testapp.Next(t, addresses), testapp.Next(t, addresses)})
	})
}

func TestParkingQueuesExistAlike(t *testing.T) {
	const settings = "topology.queues: [{name: ledger, partitions: 2}, {name: quorum, type: quorum}, {name: classic}]"
	onBoth(t, settings, func(t *testing.T, app *framework.App, run func()) {
		tmpl := app.Template()
		require.NoError(t, tmpl.Send(t.Context(), "", "quorum.dlq", 1))
		require.NoError(t, tmpl.Send(t.Context(), "", "ledger.dlq", 2))
		require.ErrorIs(t, tmpl.Send(t.Context(), "", "classic.dlq", 0), template.ErrUnroutable)

		require.NoError(t, tmpl.Send(t.Context(), "", "ledger", 3, template.Expiration(time.Millisecond)))
		require.NoError(t, app.Listen(listener.Handle("classic", func(context.Context, *listener.Message[int]) error { return listener.Reject(errDown) })))
		require.NoError(t, tmpl.Send(t.Context(), "", "classic", 4))
		run()
		require.Eventually(t, func() bool { return tmpl.Send(t.Context(), "", "classic.dlq", 5) == nil }, time.Minute, 10*time.Millisecond)

		bodies := make(chan int, 5)
		require.NoError(t, app.Listen(listener.Handle("quorum.dlq", func(_ context.Context, m *listener.Message[int]) error {
			bodies <- m.Body
			return nil
		}, listener.AlsoFrom("ledger.dlq", "classic.dlq"))))
		run()
		var got []int
		for range cap(bodies) {
			got = append(got, testapp.Next(t, bodies))
		}
		assert.ElementsMatch(t, []int{1, 2, 3, 4, 5}, got)
	})
}

func TestADelayedSendToNoQueueEndsAlike(t *testing.T) {
	onBoth(t, "", func(t *testing.T, app *framework.App, run func()) {
		require.ErrorIs(t, app.Template().Send(t.Context(), "", "none", 1, template.Delay(time.Millisecond)), template.ErrUnroutable)
		require.NoError(t, app.Template().Send(t.Context(), "", "none", 1, template.Delay(time.Millisecond), template.Mandatory(false)))
		run()
	})
}

func TestARoutedRequestHasTheRetriesThatItsCallerWaitsFor(t *testing.T) {
	const settings = "template.reply-timeout: 1m\nlistener.simple.retry.delays: [40s, 40s]"
	app := haretest.Start(t, load(t, settings), haretest.New(t, haretest.Routing()).Option())
	require.NoError(t, app.Listen(listener.Reply("in", func(_ context.Context, m *listener.Message[int]) (int, error) {
		if m.Attempt < m.Body {
			return 0, errDown
		}
		return m.Attempt, nil
	})))
	attempt, err := template.Request[int](t.Context(), app.Template(), "", "in", 2)
	require.NoError(t, err)
	assert.Equal(t, 2, attempt)
	_, err = template.Request[int](t.Context(), app.Template(), "", "in", 3)
	assert.ErrorIs(t, err, template.ErrNoReply)
}

func TestARoutedRequesterHearsOfAFailureThatIsSlowToSend(t *testing.T) {
	slow := framework.SendMiddleware(func(next template.Sender) template.Sender {
		return func(ctx context.Context, out *template.Outgoing) error {
			time.Sleep(5 * time.Millisecond)
			return next(ctx, out)
		}
	})
	for _, mode := range []config.AcknowledgeMode{config.AcknowledgeAuto, config.AcknowledgeNone} {
		cfg := config.Default()
		cfg.Topology.Queues, cfg.Listener.AcknowledgeMode = []config.Queue{{Name: "quotes"}}, mode
		app := haretest.Start(t, cfg, haretest.New(t, haretest.Routing()).Option(), slow)
		require.NoError(t, app.Listen(listener.Reply("quotes", func(context.Context, *listener.Message[int]) (int, error) {
			return 0, listener.Reject(errors.New("no price"))
		})))
		_, err := template.Request[int](t.Context(), app.Template(), "", "quotes", 1)
		assert.ErrorAs(t, err, new(*template.RemoteError), mode)
	}
}
