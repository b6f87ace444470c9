package framework_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func idle(queue string) listener.Listener {
	return listener.Handle(queue, func(context.Context, *listener.Message[int]) error { return nil })
}

// store stands for a handler's dependency that also sends as it starts and stops.
type store struct{ open bool }

func TestFxOrdersTheLifecycle(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Declare("work", nil)
	r.Fill("work", 1)
	handling := make(chan struct{})
	app := fxtest.New(t, fx.NopLogger,
		framework.Module(r.Source("topology.queues: [{name: events}]\nlistener.simple.shutdown-timeout: 10ms\ncache.channel.size: 5")),
		fx.Supply(r.Log.Logger()),
		fx.Provide(func(lc fx.Lifecycle, tmpl *template.Template) *store {
			s := new(store)
			lc.Append(fx.StartStopHook(
				func(ctx context.Context) error { s.open = true; return tmpl.Send(ctx, "", "events", "opened") },
				func(ctx context.Context) { s.open = false; tmpl.SendAsync(ctx, "", "events", "closed") },
			))
			return s
		}),
		framework.Listeners(func(s *store, _ *config.Config) (listener.Listener, error) {
			return listener.Handle("work", func(ctx context.Context, _ *listener.Message[int]) error {
				assert.True(t, s.open, "the store starts first")
				close(handling)
				<-ctx.Done()
				assert.True(t, s.open, "the store stops later")
				return nil
			}), nil
		}),
	).RequireStart()
	testapp.Next(t, handling)
	app.RequireStop()

	events := r.Take("events", 2)
	assert.Equal(t, []string{"opened", "closed"}, []string{string(events[0].Body), string(events[1].Body)})
	assert.Zero(t, r.Ready("work"))
	assert.Equal(t, []int{2, 1}, []int{r.Log.Count("msg=connected"), r.Log.Count("cache.channel.size")})
}

func TestMiddlewareRunsInTheOrderGiven(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	trail := make(chan string, 20)
	around := func(name string) listener.Middleware {
		return func(next listener.Handler) listener.Handler {
			return func(ctx context.Context, d *listener.Delivery) error {
				trail <- name + ":" + d.HeaderText("via")
				return next(ctx, d)
			}
		}
	}
	stamp := func(name string) framework.Option {
		return framework.SendMiddleware(func(next template.Sender) template.Sender {
			return func(ctx context.Context, out *template.Outgoing) error {
				template.Header("via", out.HeaderText("via")+name)(out)
				return next(ctx, out)
			}
		})
	}
	var tmpl *template.Template
	app := fxtest.New(t, fx.NopLogger, framework.Module(r.Source("topology.queues: [{name: work}]")), fx.Populate(&tmpl),
		fx.Supply(r.Log.Logger()),
		framework.Options(framework.HandlerMiddleware(around("1"), around("2")), stamp("a")),
		framework.ProvideOptions(func(*slog.Logger) framework.Option { return framework.HandlerMiddleware(around("3")) }),
		framework.Options(stamp("b"), framework.HandlerMiddleware(around("4"))),
		framework.Listeners(func() listener.Listener {
			return listener.Handle("work", func(context.Context, *listener.Message[int]) error { return nil }, listener.Use(around("5")))
		}),
	).RequireStart()
	defer app.RequireStop()

	require.NoError(t, tmpl.Send(testapp.Context(t), "", "work", 1))
	for _, want := range []string{"1:ab", "2:ab", "3:ab", "4:ab", "5:ab"} {
		assert.Equal(t, want, testapp.Next(t, trail))
	}
}

func TestTwoBrokersUnderFx(t *testing.T) {
	t.Parallel()
	main, audit := testapp.New(t), testapp.New(t)
	files := config.FS(fstest.MapFS{"application.yml": {Data: []byte(
		main.YAML("topology.queues: [{name: in}]") + "---\n" +
			strings.ReplaceAll(audit.YAML("topology.queues: [{name: trail}, {name: seen}]"), "spring.rabbitmq", "audit.rabbitmq"))}})
	type templates struct {
		fx.In
		Main  *template.Template
		Audit *template.Template `name:"audit"`
	}
	forward := func(from, to string, via *template.Template) listener.Listener {
		return listener.Handle(from, func(ctx context.Context, m *listener.Message[int]) error { return via.Send(ctx, "", to, m.Body) })
	}
	const second = framework.Broker("audit")
	app := fxtest.New(t, fx.NopLogger, fx.Supply(main.Log.Logger()),
		framework.Module(files), second.Module(files, config.Prefix("audit.rabbitmq")),
		framework.Listeners(func(t templates) listener.Listener { return forward("in", "trail", t.Audit) }),
		second.Listeners(func(t templates) listener.Listener { return forward("trail", "seen", t.Audit) }),
	).RequireStart()
	defer app.RequireStop()

	main.Fill("in", 1)
	audit.AwaitReady("seen", 1)
	assert.Equal(t, -1, main.Ready("trail"))
}

func TestFxRefusesAConstructorThatReturnsNoListener(t *testing.T) {
	t.Parallel()
	err := fx.New(fx.NopLogger, framework.Module(), framework.Listeners(func() *store { return nil })).Err()
	assert.ErrorContains(t, err, "listener.Listener")
}

func TestFxReportsWhyTheBrokerIsOutOfReach(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	var network *proxy.Proxy
	network, r.URL = proxy.For(t, r.URL)
	network.Refuse()
	var err error
	for range 3 { // a machine that stalls just before the deadline leaves fx nothing else to report
		app := fx.New(fx.NopLogger, fx.Supply(r.Log.Logger()), framework.Module(r.Source("")))
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		err = app.Start(ctx)
		if cancel(); strings.Contains(fmt.Sprint(err), "connection refused") {
			break
		}
	}
	assert.ErrorContains(t, err, "connection refused")
}

func TestTopologyFromYAMLAndCodeAddsUp(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	cfg := r.Config(`
topology:
	exchanges: [{name: Shop.Events, type: topic}]
	queues: [{name: Orders.New, type: quorum, bindings: [{exchange: Shop.Events, key: a}]}]`)
	tmpl := r.Run(r.Build(cfg, framework.Topology(config.Topology{Queues: []config.Queue{
		{Name: "Orders.New", Bindings: []config.Binding{{Exchange: "Shop.Events", Key: "b"}}},
		{Name: "plain"},
	}}))).Template()
	for _, key := range []string{"a", "b"} {
		require.NoError(t, tmpl.Send(testapp.Context(t), "Shop.Events", key, 1))
	}
	r.AwaitReady("Orders.New", 2)
	// Declaring is refused unless the arguments are the same, and these are stored formats.
	r.Declare("plain", nil)
	r.Declare("Orders.New", amqp.Table{
		"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "Orders.New.dlq",
		"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-delivery-limit": 1000,
	})
	assert.Zero(t, r.Ready("Orders.New.dlq"))

	_, err := framework.New(cfg, framework.Topology(config.Topology{Queues: []config.Queue{{Name: "Orders.New", MaxLength: 1}}}))
	assert.ErrorContains(t, err, `"Orders.New" is listed twice`)
	assert.ErrorContains(t, r.Build(r.Config("topology.queues: [{name: plain, max-length: 1}]")).Start(testapp.Context(t)), `declare queue "plain"`)
}

func TestANamedEntryMustMatchAListener(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	cfg := r.Config("topology.queues: [{name: work}]\nlistener.named: [{name: wrok, prefetch: 1}]")
	app := r.Build(cfg)
	require.NoError(t, app.Listen(idle("work")))
	assert.ErrorContains(t, app.Start(testapp.Context(t)), "wrok")
	assert.ErrorContains(t, app.Start(testapp.Context(t)), "started or stopped before")

	r.Run(r.Build(cfg, framework.LateListeners()), idle("work"))
	r.Run(r.Build(cfg))
	assert.Equal(t, 2, r.Log.Count("has not been added yet"))
}

func TestAnExternalLoginNeedsACertificate(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.AuthMechanism = config.AuthExternal
	_, err := framework.New(cfg)
	assert.ErrorContains(t, err, "needs a TLS client certificate")
}

func TestAnOutageFailsReadinessAndNotLiveness(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	var network *proxy.Proxy
	network, r.URL = proxy.For(t, r.URL)
	app := r.Build(r.Config("topology.queues: [{name: work}]"))
	require.NoError(t, app.Listen(idle("work")))
	var served framework.Health
	probes := func() (codes [2]int) {
		for i, handler := range []http.Handler{app.Liveness(), app.Readiness()} {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
			require.NoError(t, json.Unmarshal(response.Body.Bytes(), &served))
			codes[i] = response.Code
		}
		return codes
	}
	await := func(want [2]int) { testapp.Until(t, func() bool { return probes() == want }, "%v", want) }
	assert.Equal(t, [2]int{200, 503}, probes())

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, app.Run(ctx)) })
	await([2]int{200, 200})
	assert.Equal(t, listener.Running, served.Listeners[0].State)

	network.Refuse()
	testapp.Until(t, func() bool { return probes()[1] == 503 && served.Connections[0].LastError != "" }, "the outage to show")
	assert.Equal(t, [2]int{200, 503}, probes())
	assert.Equal(t, framework.Reconnecting, served.Connections[0].State)
	require.NoError(t, app.Listen(idle("work")), "a listener can be added meanwhile")

	require.NoError(t, network.Accept())
	await([2]int{200, 200})
	cancel()
	running.Wait()
	assert.Equal(t, [2]int{503, 503}, probes())
}

func TestARemovedListenerLeavesNoForwarder(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	on := func(queue string) listener.Listener {
		return listener.Handle(queue, func(context.Context, *listener.Message[int]) error { return nil })
	}
	awaitForwarders := func(queue string, n int) {
		testapp.Until(t, func() bool {
			q, err := brokertest.Admin(t).Queue(t.Context(), r.Vhost(), queue+".retry.ready")
			return err == nil && q.Consumers == n
		}, "%d forwarders for %s", n, queue)
	}
	app := r.Start("topology.queues: [{name: gone}, {name: kept}]\nlistener.simple.retry.delays: [1s]", on("gone"), on("kept"))
	awaitForwarders("gone", 1)
	require.NoError(t, app.Pause(t.Context(), "kept"))
	require.NoError(t, app.Remove(t.Context(), "gone"))
	awaitForwarders("gone", 0)
	awaitForwarders("kept", 1)
	require.NoError(t, app.Listen(on("gone")))
	awaitForwarders("gone", 1)
}
