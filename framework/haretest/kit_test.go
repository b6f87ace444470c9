package haretest_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func orders(n int) (bodies []any) {
	for id := range n {
		bodies = append(bodies, Order{id})
	}
	return bodies
}

// The bubble's clock moves only if something waits for it.
func TestNothingWaitsForTheClock(t *testing.T) {
	for _, settings := range []string{
		"requeue-delay: 10s", "retry: {delays: [1m, 1h]}", "retry: {enabled: true}", "rate-limit: 0.1", "prefetch: auto",
		"breaker: {enabled: true, window: 1, probe-interval: 10s}",
	} {
		t.Run(settings, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls := 0
				kit, _ := start(t, "listener.simple: {"+settings+"}", handling(func(*order) error {
					if calls++; calls < 3 {
						return errDown
					}
					return nil
				})(nil))
				began := time.Now()
				assert.Equal(t, acked, kit.Deliver("in", Order{1}).Outcome)
				assert.Zero(t, time.Since(began))
			})
		})
	}
}

func TestAttemptsTellOfDelaysAndErrors(t *testing.T) {
	kit, _ := start(t, "listener.simple.retry.delays: [5s, 1h]", failing(2)(nil))
	result := kit.Deliver("in", Order{1})
	assert.Equal(t, []haretest.Attempt{{delayed, errDown, 5 * time.Second}, {delayed, errDown, time.Hour}, {acked, nil, 0}}, result.Attempts)
	assert.NoError(t, result.Err)
}

func TestBatchesAreRepeatable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][]int
		kit, _ := start(t, "listener.simple: {batch-size: 4, batch-timeout: 10s}", listener.Batch("in", func(_ context.Context, batch []*order) error {
			var ids []int
			for _, m := range batch {
				if ids = append(ids, m.Body.ID); m.Body.ID%2 == 1 && m.Attempt == 1 {
					m.Fail(errDown)
				}
			}
			batches = append(batches, ids)
			return nil
		}))
		began := time.Now()
		results := kit.DeliverAll("in", orders(6))
		assert.Equal(t, [][]int{{0, 1, 2, 3}, {4, 5}, {1, 3, 5}}, batches)
		assert.Equal(t, outcomes{acked}, results[4].Outcomes())
		assert.Equal(t, outcomes{requeued, acked}, results[5].Outcomes())
		assert.Zero(t, time.Since(began))
		assert.Empty(t, kit.DeliverAll("in", nil))
	})
}

func TestAKeptMessageIsUnsettledUntilTheServiceSettlesIt(t *testing.T) {
	kept := make(chan *order, 3)
	kit, _ := start(t, "listener.simple: {acknowledge-mode: manual, prefetch: 1}", handling(func(m *order) error {
		kept <- m
		return nil
	})(nil))
	first, second := kit.Deliver("in", Order{1}), kit.Deliver("in", Order{2})
	assert.Equal(t, haretest.Unsettled, first.Outcome)
	assert.Equal(t, haretest.Unsettled, second.Outcome)

	require.NoError(t, (<-kept).Nack(true))
	require.NoError(t, (<-kept).Ack())
	go func() { assert.NoError(t, (<-kept).Nack(false)) }()
	assert.Equal(t, outcomes{requeued, parked}, first.Wait().Outcomes())
	assert.Equal(t, acked, second.Wait().Outcome)
}

func TestAnEndlessFailureEnds(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		options  []listener.Option
	}{
		"requeued": {settings: "max-deliveries: unlimited"},
		"ordered":  {settings: "max-deliveries: unlimited", options: []listener.Option{listener.OrderBy(func(*order) string { return "k" })}},
		"in place": {settings: "retry: {enabled: true, max-attempts: 1000000}"},
		"breaker":  {settings: "breaker.enabled: true, max-deliveries: unlimited"},
	} {
		t.Run(name, func(t *testing.T) {
			kit, _ := start(t, "listener.simple: {"+c.settings+"}", handling(func(m *order) error {
				if m.Body.ID == 0 {
					return errDown
				}
				return nil
			}, c.options...)(nil))
			result := kit.Deliver("in", Order{0})
			assert.Equal(t, haretest.Unsettled, result.Outcome)
			assert.ErrorIs(t, result.Err, errDown)
			assert.Len(t, result.Attempts, haretest.MaxAttempts)
			assert.Equal(t, acked, kit.Deliver("in", Order{1}).Outcome, "the listener goes on")
		})
	}
}

func TestModeNoneWaitsForTheHandlerAndTellsItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kit, _ := start(t, "listener.simple.acknowledge-mode: none", handling(func(*order) error {
			time.Sleep(time.Second)
			return errDown
		})(nil))
		result := kit.Deliver("in", Order{1})
		assert.Equal(t, acked, result.Outcome)
		assert.ErrorIs(t, result.Err, errDown)
	})
}

func TestEqualMessagesAreToldApart(t *testing.T) {
	kit, _ := start(t, "listener.simple: {concurrency: 8, retry.delays: [1s, 2s, 3s]}", handling(func(m *order) error {
		if failures, _ := m.HeaderInt("failures"); m.Attempt <= int(failures) {
			return errDown
		}
		return nil
	})(nil))
	var tests sync.WaitGroup
	for i := range 40 {
		tests.Go(func() {
			result := kit.Deliver("in", Order{1}, template.MessageID("same"), template.Header("failures", i%4))
			assert.Len(t, result.Attempts, i%4+1)
		})
	}
	tests.Wait()
}

func TestManyMessagesWithAutomaticPrefetch(t *testing.T) {
	kit, _ := start(t, "listener.simple: {prefetch: auto, max-prefetch-size: 1KB, concurrency: 2}", failing(0)(nil))
	for _, result := range kit.DeliverAll("in", orders(300)) {
		require.Equal(t, outcomes{acked}, result.Outcomes())
	}
}

func TestSent(t *testing.T) {
	kit, app := start(t, "template.compression: gzip")
	ctx, tmpl := t.Context(), app.Template()
	require.NoError(t, tmpl.Send(ctx, "shop", "a", Order{1}, template.Header("h", "v")))
	require.NoError(t, tmpl.SendAsync(ctx, "shop", "b", Order{2}, template.Delay(time.Hour)).Wait(ctx))
	require.NoError(t, tmpl.Send(ctx, "", "a", "text"))

	shop := haretest.Sent[Order](kit, "shop", haretest.Any)
	require.Len(t, shop, 2)
	assert.Equal(t, []any{Order{1}, "v", Order{2}, time.Hour}, []any{shop[0].Body, shop[0].HeaderText("h"), shop[1].Body, shop[1].Delay})
	assert.Len(t, haretest.Sent[[]byte](kit, haretest.Any, "a"), 2)

	kit.ClearSent()
	kit.FailSends(haretest.Any, haretest.Any, template.ErrNacked)
	kit.FailSends("shop", "b", nil)
	require.ErrorIs(t, tmpl.Send(ctx, "shop", "a", Order{3}), template.ErrNacked)
	require.NoError(t, tmpl.Send(ctx, "shop", "b", Order{4}))
	assert.Len(t, haretest.Sent[Order](kit, haretest.Any, haretest.Any), 1)

	_, err := template.Request[int](ctx, tmpl, "shop", "b", nil)
	require.ErrorIs(t, err, template.ErrNoReply)
	_, err = tmpl.Admin().Inspect(ctx, "in")
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.NoError(t, app.Stop(ctx))
	assert.ErrorIs(t, tmpl.Send(ctx, "shop", "b", nil), template.ErrClosed)
}

func TestASlowAnswerTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kit, app := start(t, "template.reply-timeout: 1m")
		haretest.Answer(kit, "", "prices", func(ctx context.Context, _ *haretest.Message[int]) (int, error) {
			<-ctx.Done()
			return 0, nil
		})
		began := time.Now()
		_, err := template.Request[int](t.Context(), app.Template(), "", "prices", 1)
		require.ErrorIs(t, err, template.ErrNoReply)
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestAsk(t *testing.T) {
	kit, _ := start(t, "", replying(nil)(nil))
	reply, result := haretest.Ask[int](kit, "in", Order{21}, template.CorrelationID("c"))
	assert.Equal(t, []any{42, "c", acked}, []any{reply.Body, reply.CorrelationID, result.Outcome})

	reply, result = haretest.Ask[int](kit, "in", []byte("{"))
	assert.Nil(t, reply)
	assert.ErrorIs(t, result.Err, message.ErrUndecodable)
}

func TestReceive(t *testing.T) {
	kit, app := start(t, "")
	kit.Put("in", Order{1}, haretest.From("shop", "placed"))
	kit.Put("in", []byte("{"))
	var seen []string
	receive := func(queue string, result error) (bool, error) {
		return template.Receive(t.Context(), app.Template(), queue, func(_ context.Context, m *template.Received[Order]) error {
			seen = append(seen, fmt.Sprintln(m.Body, m.Exchange, m.RoutingKey, m.Redelivered))
			return result
		})
	}
	for _, want := range []error{errDown, nil, message.ErrUndecodable} {
		found, err := receive("in", want)
		require.True(t, found)
		require.ErrorIs(t, err, want)
	}
	assert.Equal(t, []string{"{1} shop placed false\n", "{1} shop placed true\n"}, seen)
	found, err := receive("in", nil)
	require.NoError(t, err)
	assert.False(t, found)
	assert.Equal(t, "{", string(take(t, app.Template(), "in.dlq").Raw))
}

func TestInFxWithAConverter(t *testing.T) {
	kit := haretest.New(t)
	csv := message.Converter{
		Marshal: func(v any) ([]byte, error) { return fmt.Append(nil, v.(Order).ID), nil },
		Unmarshal: func(data []byte, into any) error {
			_, err := fmt.Sscan(string(data), &into.(*Order).ID)
			return err
		},
	}
	var app *framework.App
	service := fxtest.New(t, fx.NopLogger, fx.Populate(&app),
		framework.Module(),
		framework.Listeners(sending("out", template.ContentType("text/csv"))),
		framework.Options(kit.Option(), framework.Converter("text/csv", csv)))
	defer service.RequireStart().RequireStop()

	assert.Equal(t, acked, kit.Deliver("in", Order{7}, template.ContentType("text/csv")).Outcome)
	sent := haretest.Sent[Order](kit, "", "out")
	assert.Equal(t, []any{Order{7}, "7"}, []any{sent[0].Body, string(sent[0].Raw)})
	assert.True(t, app.Health().Ready)
}

func TestMisuseIsExplained(t *testing.T) {
	for want, misuse := range map[string]func(testing.TB){
		"no application has been built": func(t testing.TB) { haretest.New(t).Deliver("in", nil) },
		`the queue "inn"; those that run have ["in"]`: func(t testing.TB) {
			kit, _ := start(t, "", failing(0)(nil))
			kit.Deliver("inn", nil)
		},
		"no running listener": func(t testing.TB) {
			kit, app := start(t, "", failing(0)(nil))
			require.NoError(t, app.Pause(t.Context(), "in"))
			kit.Deliver("in", nil)
		},
		"serves one application": func(t testing.TB) {
			kit, _ := start(t, "")
			haretest.Start(t, config.Default(), kit.Option())
		},
		"encode chan int": func(t testing.TB) {
			kit, _ := start(t, "")
			kit.Put("in", make(chan int))
		},
		"cannot decode the body as int": func(t testing.TB) {
			kit, app := start(t, "")
			require.NoError(t, app.Template().Send(t.Context(), "", "out", Order{1}))
			haretest.Sent[int](kit, "", "out")
		},
		"its handler is blocked": func(t testing.TB) {
			kit, _ := start(t, "", listener.Handle("in", func(ctx context.Context, _ *order) error {
				<-ctx.Done()
				return ctx.Err()
			}))
			kit.Deliver("in", Order{1})
		},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { assert.Contains(t, fatal(t, misuse), want) })
		})
	}
}

func TestTheKitBringsNoAssertionLibrary(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(deps), "springhare/framework\n")
	assert.NotContains(t, string(deps), "testify")
}

func TestBrokerReplacesTheServicesConnection(t *testing.T) {
	vhost := haretest.Broker(t)
	cfg := load(t, "ssl.enabled: true\nusername: production\nvirtual-host: shop\ntopology.queues: [{name: in}]")
	sender := haretest.Start(t, cfg, vhost.Option(), framework.Credentials(func(context.Context) (framework.Login, error) {
		return framework.Login{}, errDown
	}))
	require.NoError(t, sender.Template().Send(t.Context(), "", "in", "hello"))
	assert.Equal(t, "hello", string(take(t, haretest.Start(t, cfg, vhost.Option()).Template(), "in").Raw))

	_, err := haretest.Start(t, config.Default(), haretest.Broker(t).Option()).Template().Admin().Inspect(t.Context(), "in")
	assert.ErrorIs(t, err, template.ErrNoQueue, "each call gives a vhost of its own")
}
