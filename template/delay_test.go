package template_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// shop routes the key "order" to work.
const shop = "topology: {exchanges: [{name: shop}], queues: [{name: work, bindings: [{exchange: shop, key: order}]}]}\n"

// partitioned makes work a queue with little room.
const partitioned = "topology.queues: [{name: work, partitions: 2, max-length: 1}]"

// clog is more undeliverable messages than the broker holds back before it stalls.
const clog = 40

// dueAt is a message whose body says when it is due.
type dueAt = listener.Message[time.Time]

// punctual returns a listener on work that fails the test over an early message.
func punctual(t *testing.T) (listener.Listener, <-chan *dueAt) {
	arrived := make(chan *dueAt, 1000)
	return listener.Handle("work", func(_ context.Context, m *dueAt) error {
		assert.False(t, time.Now().Before(m.Body), "%s early", time.Until(m.Body))
		arrived <- m
		return nil
	}), arrived
}

func sendDelayed(t *testing.T, app *framework.App, exchange, key string, delay time.Duration, opts ...template.Option) {
	t.Helper()
	require.NoError(t, app.Template().Send(testapp.Context(t), exchange, key, time.Now().Add(delay), append(opts, template.Delay(delay))...))
}

func awaitParkedDelays(t *testing.T, app *framework.App, exchange string, n int) {
	t.Helper()
	want := framework.DelayHealth{Exchange: exchange, Parked: n}
	testapp.Until(t, func() bool { return slices.Contains(app.Health().Delays, want) }, "health to show %+v", want)
}

func TestDelayedSendsAreNeverEarlyAndWaitBehindNoLongerOne(t *testing.T) {
	t.Parallel()
	for exchange, key := range map[string]string{"": "work", "shop": "order"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			worker, arrived := punctual(t)
			app := r.Start(shop, worker)
			sendDelayed(t, app, exchange, key, 512*time.Second)
			for delay := 3190 * time.Millisecond; delay > -20*time.Millisecond; delay -= 110 * time.Millisecond {
				sendDelayed(t, app, exchange, key, delay, template.Header("mine", 1))
			}
			for range 30 {
				m := testapp.Next(t, arrived)
				assert.Equal(t, []string{exchange, key}, []string{m.Exchange, m.RoutingKey})
				assert.Equal(t, map[string]any{"mine": int64(1)}, without(m.Headers, "__TypeId__"))
			}
			stage := func(name string) int { return r.Ready(wire.DelayStage(exchange, name)) }
			assert.Equal(t, []int{1, -1, 0, 0}, []int{stage("wait-512s"), stage("wait-4s"), stage("wait-2s"), stage("dlq")})
		})
	}
}

func without(headers map[string]any, name string) map[string]any {
	delete(headers, name)
	return headers
}

func TestEqualDelaysKeepTheirOrder(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl := r.Start(shop).Template()
	const n = 300
	for i := range n {
		tmpl.SendAsync(ctx, "shop", "order", i, template.Delay(1200*time.Millisecond))
	}
	for i, d := range r.Take("work", n) {
		require.Equal(t, fmt.Sprint(i), string(d.Body))
	}
}

func TestUndeliverableDelayedSendsAreParkedAndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		exchange, bad, good string
		reason              error
	}{
		"mistyped key":                   {"shop", "odrer", "order", template.ErrUnroutable},
		"full queue":                     {"shop", "full", "order", template.ErrNacked},
		"full queue on default exchange": {"", "full", "work", template.ErrNacked},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			worker, arrived := punctual(t)
			app := r.Start(shop, worker)
			r.Declare("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
			r.Raw(func(ch *amqp.Channel) error { return ch.QueueBind("full", "full", "shop", false, nil) })
			for range clog {
				sendDelayed(t, app, c.exchange, c.bad, time.Second, template.Header("h", "k"), template.Priority(3))
			}
			sendDelayed(t, app, c.exchange, c.good, time.Second)
			testapp.Next(t, arrived)

			awaitParkedDelays(t, app, c.exchange, clog)
			assert.True(t, app.Health().Ready)
			parked := r.Take(wire.DelayStage(c.exchange, "dlq"), clog)[0]
			assert.Equal(t, []any{c.exchange, c.bad, "k", uint8(3)}, []any{
				parked.Headers[wire.HeaderOriginalExchange], parked.Headers[wire.HeaderOriginalKey], parked.Headers["h"], parked.Priority,
			})
			assert.Contains(t, parked.Headers[wire.HeaderException], c.reason.Error())
		})
	}
}

func TestDelayedSendToAFullPartitionIsParked(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"in the sender's topology": partitioned, "unknown to the sender": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx := testapp.New(t), testapp.Context(t)
			owner := r.Start(partitioned)
			testapp.Until(t, func() bool { return errors.Is(owner.Template().Send(ctx, "", "work", 0), template.ErrNacked) }, "a full partition")
			require.NoError(t, owner.Stop(ctx))
			app := r.Start(settings)
			testapp.Until(t, func() bool { // again and again, since the broker takes what a slow forwarder leaves
				sendDelayed(t, app, "", "work", time.Millisecond)
				return r.Ready(wire.DelayStage("", "dlq")) > 0
			}, "a parked send")
		})
	}
}

func TestAForwarderThatCannotReachThePartitionsUsesTheQueuesName(t *testing.T) {
	t.Parallel()
	t.Run("no permission", func(t *testing.T) {
		t.Parallel()
		r := testapp.New(t)
		require.NoError(t, r.Start(partitioned).Stop(t.Context()))
		app := r.As(".*", `^(springhare\.|amq\.default)`, ".*").Start("")
		sendDelayed(t, app, "", "work", time.Millisecond)
		r.AwaitReady("work.0-of-2", 1)
		assert.Equal(t, []framework.DelayHealth{{}}, app.Health().Delays)
	})
	t.Run("no longer partitioned", func(t *testing.T) {
		t.Parallel()
		r := testapp.New(t)
		require.NoError(t, r.Start(partitioned).Stop(t.Context()))
		app := r.Start("")
		sendDelayed(t, app, "", "work", time.Millisecond)
		r.AwaitReady("work.0-of-2", 1)
		r.Raw(func(ch *amqp.Channel) error { return topology.Delete(ch, "work", 2) })
		r.Declare("work", nil)
		sendDelayed(t, app, "", "work", time.Millisecond)
		r.AwaitReady("work", 1)
	})
}

func TestTheDelayedSendThatDeclaresItsQueuesIsCompressedToo(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	sendDelayed(t, r.Start(shop+"template: {compression: gzip, batch-size: 10}"), "shop", "order", time.Millisecond)
	assert.Equal(t, "gzip", r.Take("work", 1)[0].ContentEncoding)
}

func TestDelayedSendToADeletedExchangeIsParked(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Raw(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare("gone", "direct", true, false, false, false, nil)
	})
	app := r.Start(work)
	sendDelayed(t, app, "gone", "order", 4*time.Second)
	r.Raw(func(ch *amqp.Channel) error { return ch.ExchangeDelete("gone", false, false) })
	awaitParkedDelays(t, app, "gone", 1)
}

func TestDelayedSendsThatAreNotMandatoryAreDropped(t *testing.T) {
	t.Parallel()
	for name, exits := range map[string]bool{"by the sender": false, "by the broker": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			app := r.Start(shop)
			for range clog {
				sendDelayed(t, app, "shop", "unbound", 2*time.Second, template.Mandatory(false))
			}
			sendDelayed(t, app, "shop", "order", 2*time.Second, template.Mandatory(false))
			if exits {
				require.NoError(t, app.Stop(t.Context()))
			}
			r.AwaitReady("work", 1)
			assert.Zero(t, r.Ready("springhare.delay.shop.dlq"))
		})
	}
}

func TestHighPrioritiesHoldUpNoDelayedSend(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	worker, arrived := punctual(t)
	app := r.Start(shop, worker)
	const low = 50
	for range low {
		sendDelayed(t, app, "shop", "order", 2*time.Second)
	}
	// In a shared queue, each low priority would wait for two of these.
	high, tick := 0, time.Tick(time.Second/2)
	for got := 0; got < low; {
		select {
		case <-tick:
			sendDelayed(t, app, "shop", "order", 2*time.Second, template.Priority(9))
			high++
			require.Less(t, high, low, "only %d have arrived", got)
		case m := <-arrived:
			if m.Priority == 0 {
				got++
			}
		}
	}
	sendDelayed(t, app, "shop", "order", 2*time.Second, template.Priority(9))
	assert.EqualValues(t, 9, testapp.Next(t, arrived).Priority)
}

// A delayed message is compared with one sent at once, behind a headers exchange that picks by order key.
func TestDelayedSendLosesNoProperty(t *testing.T) {
	t.Parallel()
	for name, exits := range map[string]bool{"forwarded by the sender": false, "after the sender has exited": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx := testapp.New(t), testapp.Context(t)
			app := r.Start(fmt.Sprintf(`topology:
	exchanges: [{name: shop}, {name: parts, type: headers, bindings: [{exchange: shop, key: order}]}]
	queues: [{name: work, bindings: [{exchange: parts, arguments: {%s: %d}}]}]`, wire.PartitionHeader(16), wire.Partition("ada", 16)))
			keyOrPriority := template.OrderKey("ada") // no message has both
			if exits {
				keyOrPriority = func(o *template.Outgoing) {
					o.Priority, o.Headers = 9, map[string]any{wire.PartitionHeader(16): wire.Partition("ada", 16)}
				}
			}
			opts := []template.Option{
				keyOrPriority, template.MessageID("m"), template.CorrelationID("c"), template.ReplyTo("r"),
				template.Type("t"), template.AppID("a"), template.UserID("guest"), template.Timestamp(time.Unix(1e9, 0)),
				template.Persistent(false), template.Header("list", []any{"x", 1}),
			}
			require.NoError(t, app.Template().Send(ctx, "shop", "order", order{1}, opts...))
			want, due := r.Take("work", 1)[0], time.Now().Add(2500*time.Millisecond)
			require.NoError(t, app.Template().Send(ctx, "shop", "order", order{1}, append(opts, template.Delay(time.Until(due)))...))
			if exits {
				require.NoError(t, app.Stop(ctx))
			}
			got := r.Take("work", 1)[0]
			assert.False(t, time.Now().Before(due), "early")
			for name := range got.Headers {
				if exits && wire.Bookkeeping(name) {
					delete(got.Headers, name)
				}
			}
			got.Acknowledger, want.Acknowledger = nil, nil
			assert.Equal(t, want, got)
		})
	}
}

func TestAReceiverForwardsForASenderThatHasExited(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	other := r.As(".*", ".*", ".*")
	login, err := amqp.ParseURI(other.URL)
	require.NoError(t, err)
	sender := other.Start(shop)
	sendDelayed(t, sender, "shop", "order", 4*time.Second, template.UserID(login.Username))
	for range clog {
		sendDelayed(t, sender, "shop", "odrer", 4*time.Second)
	}
	sendDelayed(t, sender, "shop", "order", 4*time.Second)
	require.NoError(t, sender.Stop(t.Context()))

	worker, arrived := punctual(t)
	receiver := r.Start(shop, worker)
	assert.ElementsMatch(t, []string{login.Username, ""}, []string{testapp.Next(t, arrived).UserID, testapp.Next(t, arrived).UserID})
	awaitParkedDelays(t, receiver, "shop", clog)
}

func TestAReceiverForwardsFromDelayQueuesThatCameAfterItsStart(t *testing.T) {
	t.Parallel()
	for name, priority := range map[string]uint8{"low": 0, "high": 9} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			receiver, sender := r.Start(shop), r.Start("")
			if priority > 0 { // so only its ready queue is new
				sendDelayed(t, sender, "shop", "order", 64*time.Second)
				awaitParkedDelays(t, receiver, "shop", 0)
				r.Raw(func(ch *amqp.Channel) error { // which ends the first announcement
					_, err := ch.QueueDelete("springhare.delay-added", false, false, false)
					return err
				})
			}
			sendDelayed(t, sender, "shop", "odrer", 4*time.Second, template.Priority(priority))
			require.NoError(t, sender.Stop(t.Context()))
			awaitParkedDelays(t, receiver, "shop", 1)
		})
	}
}

func TestAnExchangeThatIsAddedLaterGetsAForwarder(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	withoutForwarder(t, r, func(app *framework.App) { sendDelayed(t, app, "shop", "order", 64*time.Second) })
	app := r.Start("")
	require.NoError(t, app.Template().Admin().Declare(testapp.Context(t), config.Topology{Exchanges: []config.Exchange{{Name: "shop"}}}))
	awaitParkedDelays(t, app, "shop", 0)
}

func TestWhatTheBrokerCouldNotRouteHoldsUpNoForwarder(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	sender := r.Start(shop)
	sendDelayed(t, sender, "shop", "order", time.Second)
	r.Take("work", 1)
	require.NoError(t, sender.Stop(t.Context()))
	unread := r.As(".*", ".*", "^(work|shop)$").Start("") // so it runs no forwarder
	for range clog {
		sendDelayed(t, unread, "shop", "odrer", time.Millisecond)
	}
	r.AwaitReady("springhare.delay.shop.ready", 0)

	sendDelayed(t, r.Start(shop), "shop", "order", time.Second)
	r.AwaitReady("work", 1)
}

// withoutForwarder makes delayed sends from a service that exits before any is due.
func withoutForwarder(t *testing.T, r *testapp.Broker, send func(app *framework.App)) {
	app := r.Start(shop)
	send(app)
	require.NoError(t, app.Stop(t.Context()))
}

func TestWithNoForwarderAnUndeliverableKeyHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Declare("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	withoutForwarder(t, r, func(app *framework.App) {
		r.Raw(func(ch *amqp.Channel) error { return ch.QueueBind("full", "full", "shop", false, nil) })
		for _, bad := range [][2]string{{"shop", "odrer"}, {"shop", "full"}, {"", "full"}} {
			for range clog {
				sendDelayed(t, app, bad[0], bad[1], 4*time.Second)
			}
		}
		sendDelayed(t, app, "shop", "order", 4*time.Second)
		sendDelayed(t, app, "", "work", 4*time.Second)
	})
	var got [][2]string
	for _, d := range r.Take("work", 2) {
		got = append(got, [2]string{d.Exchange, d.RoutingKey})
	}
	assert.ElementsMatch(t, [][2]string{{"shop", "order"}, {"", "work"}}, got)
}

func TestKeysPastTheLastExitShareOne(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	const keys = 20
	for range 2 { // the second service finds the exits of the first
		withoutForwarder(t, r, func(app *framework.App) {
			for i := range keys {
				r.Raw(func(ch *amqp.Channel) error { return ch.QueueBind("work", fmt.Sprint(i), "shop", false, nil) })
				sendDelayed(t, app, "shop", fmt.Sprint(i), 4*time.Second, template.MessageID(fmt.Sprint(i)))
			}
		})
	}
	counts := map[string]int{}
	for _, d := range r.Take("work", 2*keys) {
		assert.Equal(t, d.MessageId, d.RoutingKey)
		counts[d.RoutingKey]++
		assert.LessOrEqual(t, counts[d.RoutingKey], 2)
	}
	assert.Equal(t, []int{0, -1}, []int{r.Ready("springhare.delay.shop.exit-15"), r.Ready("springhare.delay.shop.exit-16")})
}

// The broker closes the connection where its refusal would take more than 255 bytes.
func TestALongKeyThatIsNotASCIIHarmsNoOtherDelayedSend(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app, long := r.Start(shop), strings.Repeat("é", 120)
	for i := range 17 { // so that two want the same exit
		sendDelayed(t, app, "shop", fmt.Sprint(long, i), time.Minute)
	}
	sendDelayed(t, app, "shop", "order", time.Minute)
	assert.Zero(t, r.Log.Count("connection lost"))

	err := app.Template().Send(testapp.Context(t), "", long, "no such queue", template.Delay(time.Minute))
	require.Error(t, err)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	assert.LessOrEqual(t, r.Log.Count("connection lost"), 3)
}

func TestLargeDelayedSendsArriveOrAreParkedWhole(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	tmpl, body := r.Start(shop).Template(), bytes.Repeat([]byte("large"), 200_000)
	for key, queue := range map[string]string{"order": "work", "odrer": "springhare.delay.shop.dlq"} {
		require.NoError(t, tmpl.Send(ctx, "shop", key, body, template.Delay(time.Millisecond)))
		assert.True(t, bytes.Equal(body, r.Take(queue, 1)[0].Body), queue)
	}
}

func TestDelayedSendWithFurtherKeysIsInvalid(t *testing.T) {
	t.Parallel()
	tmpl := testapp.New(t).Start(shop).Template()
	for _, name := range []string{"CC", "BCC"} {
		err := tmpl.Send(t.Context(), "shop", "order", 1, template.Delay(time.Second), template.Header(name, []any{"audit"}))
		require.ErrorIs(t, err, template.ErrInvalid)
		assert.ErrorContains(t, err, name)
	}
}

func TestDeletedDelayQueuesComeBack(t *testing.T) {
	t.Parallel()
	for _, stage := range []string{"wait-1s", "ready", "dlq"} {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			worker, arrived := punctual(t)
			app := r.Start(shop, worker)
			sendDelayed(t, app, "shop", "order", 1500*time.Millisecond)
			testapp.Next(t, arrived)
			r.Raw(func(ch *amqp.Channel) error {
				_, err := ch.QueueDelete("springhare.delay.shop."+stage, false, false, false)
				return err
			})
			if stage == "ready" { // with no send, since messages may be on their way to it
				r.AwaitReady("springhare.delay.shop.ready", 0)
			}
			sendDelayed(t, app, "shop", "order", 1500*time.Millisecond)
			sendDelayed(t, app, "shop", "odrer", 1500*time.Millisecond)
			testapp.Next(t, arrived)
			awaitParkedDelays(t, app, "shop", 1)
		})
	}
}

func TestAReadyQueueThatIsNotThereIsNoProblemAtTheChannelLimit(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	withoutForwarder(t, r, func(app *framework.App) { sendDelayed(t, app, "shop", "order", 64*time.Second) })
	app := r.Start(shop + "requested-channel-max: 3") // of which one may be a forwarder's
	sendDelayed(t, app, "shop", "odrer", time.Second)
	awaitParkedDelays(t, app, "shop", 1)
	assert.NotContains(t, r.Log.String(), "cannot forward")
}
