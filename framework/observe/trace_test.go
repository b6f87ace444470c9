package observe_test

import (
	"context"
	"log/slog"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/framework/observe"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestOneTraceCrossesDelaysRetriesAndReplies(t *testing.T) {
	b, cfg := newBackend(t), config.Default()
	cfg.Listener.Retry.Delays = []time.Duration{10 * time.Millisecond}
	cfg.Template.ReplyTimeout = testapp.Patience
	cfg.Topology.Queues = []config.Queue{{Name: "orders", Bindings: []config.Binding{{Exchange: "amq.topic", Key: "#"}}}, {Name: "prices"}}
	app := haretest.Start(t, cfg, haretest.Broker(t).Option(), b.option)
	tenants := make(chan string, 1)
	require.NoError(t, app.Listen(
		listener.Handle("orders", func(ctx context.Context, m *number) error {
			if m.Attempt == 1 {
				return errDown
			}
			_, err := template.Request[int](ctx, app.Template(), "", "prices", m.Body)
			return err
		}),
		listener.Reply("prices", func(ctx context.Context, m *number) (int, error) {
			tenants <- baggage.FromContext(ctx).Member("tenant").Value()
			return m.Body, nil
		})))

	bag, err := baggage.Parse("tenant=north")
	require.NoError(t, err)
	ctx, root := b.tracer.Start(baggage.ContextWithBaggage(t.Context(), bag), "root")
	require.NoError(t, app.Template().Send(ctx, "amq.topic", "order.placed", 7, template.Delay(time.Millisecond)))
	root.End()
	assert.Equal(t, "north", testapp.Next(t, tenants))
	testapp.Until(t, func() bool { return len(b.spans.Ended()) == 7 }, "7 spans")

	names := map[trace.SpanID]string{}
	for _, span := range b.spans.Ended() {
		names[span.SpanContext().SpanID()] = span.Name()
		assert.Equal(t, root.SpanContext().TraceID(), span.SpanContext().TraceID(), span.Name())
	}
	var tree []string
	for _, span := range b.spans.Ended() {
		tree = append(tree, names[span.Parent().SpanID()]+" > "+span.Name()+" "+span.SpanKind().String())
	}
	assert.ElementsMatch(t, []string{
		" > root internal",
		"root > send amq.topic producer",
		"send amq.topic > process orders consumer",
		"send amq.topic > process orders consumer",
		"process orders > request amq.default client",
		"request amq.default > process prices consumer",
		"process prices > send amq.default producer",
	}, tree)
}

func TestSpansFollowTheConventions(t *testing.T) {
	b := newBackend(t, observe.Attributes(attribute.String("broker", "audit")))
	kit, app := b.onKit(config.Default(), listener.Handle("orders", succeed, listener.Name("billing")))
	ids := []template.Option{template.MessageID("m"), template.CorrelationID("c\xff")}
	kit.Deliver("orders", 42, append(ids, haretest.From("shop", "order.placed"))...)
	require.NoError(t, app.Template().Send(t.Context(), "shop", "order.placed", 42, ids...))

	want := map[attribute.Key]any{
		"broker": "audit", "messaging.system.name": "rabbitmq", "messaging.operation.name": "send", "messaging.operation.type": "send",
		"messaging.destination.name": "shop:order.placed", "messaging.destination.template": "shop",
		"rabbitmq.destination.routing_key": "order.placed", "messaging.message.id": "m",
		"messaging.message.conversation_id": "c\uFFFD", "server.address": "localhost", "server.port": int64(5672),
	}
	assert.Equal(t, want, attributes(b.named("send shop")[0]))

	want["messaging.operation.name"], want["messaging.operation.type"] = "process", "process"
	want["messaging.destination.name"], want["messaging.destination.template"] = "shop:order.placed:orders", "orders"
	want["springhare.listener"], want["springhare.attempt"], want["rabbitmq.message.delivery_tag"] = "billing", int64(1), int64(1)
	assert.Equal(t, want, attributes(b.named("process orders")[0]))
}

func TestReceiveIsTraced(t *testing.T) {
	b := newBackend(t)
	kit, app := b.onKit(config.Default())
	kit.Put("in", 1, template.Header("traceparent", traceparent))
	ctx, caller := b.tracer.Start(t.Context(), "caller")
	var inside trace.SpanContext
	for _, want := range []bool{true, false} {
		found, err := template.Receive(ctx, app.Template(), "in", func(ctx context.Context, _ *template.Received[int]) error {
			inside = trace.SpanContextFromContext(ctx)
			return nil
		})
		require.NoError(t, err)
		require.Equal(t, want, found)
	}
	receives, process := b.named("receive in"), b.named("process in")[0]
	require.Len(t, receives, 2)
	assert.Equal(t, inside, process.SpanContext())
	assert.Empty(t, receives[1].Links())
	for _, span := range []sdktrace.ReadOnlySpan{receives[0], process} {
		assert.Equal(t, caller.SpanContext(), span.Parent())
		assert.Equal(t, spanID, span.Links()[0].SpanContext.SpanID().String())
	}
	assert.Equal(t, counts{"receive": 1}, b.series("messaging.client.consumed.messages", "messaging.operation.name"))
	assert.Equal(t, counts{"receive": 2}, b.series("messaging.client.operation.duration", "messaging.operation.name"))
}

// tracedLog notes the span in the context of each line.
type tracedLog struct {
	slog.Handler
	spans *sync.Map
}

func (tracedLog) Enabled(context.Context, slog.Level) bool { return true }
func (l tracedLog) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l tracedLog) Handle(ctx context.Context, r slog.Record) error {
	l.spans.Store(r.Message, trace.SpanContextFromContext(ctx))
	return nil
}

func TestLogLinesAboutAMessageHaveItsSpan(t *testing.T) {
	b, kit, cfg, log := newBackend(t), haretest.New(t), config.Default(), tracedLog{spans: new(sync.Map)}
	cfg.Listener.MaxDeliveries = 2
	app := haretest.Start(t, cfg, kit.Option(), b.option, framework.Logger(slog.New(log)))
	require.NoError(t, app.Listen(listener.Handle("in", func(context.Context, *number) error { return errDown })))
	kit.Deliver("in", 1)
	kit.FailSends("shop", haretest.Any, template.ErrNacked)
	app.Template().SendAsync(t.Context(), "shop", "k", 1)
	require.NoError(t, app.Stop(t.Context()))

	for line, span := range map[string]sdktrace.ReadOnlySpan{
		"the handler failed": b.named("process in")[0], "gave up on a message": b.named("process in")[1],
		"a send failed and nobody waited for it": b.named("send shop")[0],
	} {
		got, _ := log.spans.Load(line)
		assert.Equal(t, span.SpanContext(), got, line)
	}
}

func TestAMessageThatNoHandlerHasHadStaysInItsSendersTrace(t *testing.T) {
	b, kit, log := newBackend(t), haretest.New(t, haretest.Routing()), tracedLog{spans: new(sync.Map)}
	app := haretest.Start(t, config.Default(), kit.Option(), b.option, framework.Logger(slog.New(log)))
	require.NoError(t, app.Listen(listener.Handle("in", succeed,
		listener.OrderBy(func(*number) string { panic("no key") }),
		listener.Recover(func(ctx context.Context, _ *listener.Delivery, _ error) error {
			slog.New(log).InfoContext(ctx, "recovering")
			return nil
		}))))
	require.NoError(t, app.Template().Send(t.Context(), "", "in", 1))
	kit.Run()

	for _, line := range []string{"recovering", "gave up on a message"} {
		got, _ := log.spans.Load(line)
		assert.Equal(t, b.named("send amq.default")[0].SpanContext().WithRemote(true), got, line)
	}
}

func TestAForwardersLineIsInTheSendersTrace(t *testing.T) {
	b, log := newBackend(t), tracedLog{spans: new(sync.Map)}
	app := haretest.Start(t, config.Default(), haretest.Broker(t).Option(), b.option, framework.Logger(slog.New(log)))
	require.NoError(t, app.Template().Send(t.Context(), "amq.direct", "unbound", 1, template.Delay(time.Millisecond)))
	var got any
	testapp.Until(t, func() (logged bool) {
		got, logged = log.spans.Load("parked a delayed send that could not be delivered")
		return logged
	}, "the line")
	assert.Equal(t, b.named("send amq.direct")[0].SpanContext().WithRemote(true), got)
}

// stalledExporter holds up the end of every span.
type stalledExporter struct {
	sdktrace.SpanExporter
	release chan struct{}
}

func (e stalledExporter) ExportSpans(context.Context, []sdktrace.ReadOnlySpan) error {
	<-e.release
	return nil
}

func TestAStalledExporterHoldsUpNoConfirm(t *testing.T) {
	r, exporter := testapp.New(t), stalledExporter{release: make(chan struct{})}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample())))
	tmpl := r.Run(r.Build(r.Config("topology.queues: [{name: in}]"), observe.OpenTelemetry(observe.TracerProvider(tracers)))).Template()
	sampled := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": traceparent})
	pending := tmpl.SendAsync(sampled, "", "in", 1)
	err := tmpl.Send(t.Context(), "", "in", 2)
	close(exporter.release)
	require.NoError(t, err)
	require.NoError(t, pending.Wait(t.Context()))
}

func TestForeignHeaders(t *testing.T) {
	b := newBackend(t)
	kit, _ := b.onKit(config.Default(), listener.Handle("in", succeed))
	for _, header := range []any{traceparent, []byte(traceparent), "nonsense", 7} {
		assert.Equal(t, listener.Acked, kit.Deliver("in", 1, template.Header("traceparent", header)).Outcome)
	}
	var continued []bool
	for _, span := range b.named("process in") {
		continued = append(continued, span.Parent().SpanID().String() == spanID)
	}
	assert.Equal(t, []bool{true, true, false, false}, continued)
}

func TestAPanicEndsItsSpanAndStillFailsTheMessage(t *testing.T) {
	b, cfg := newBackend(t), config.Default()
	cfg.Listener.MaxDeliveries = 1
	kit, _ := b.onKit(cfg, listener.Handle("in", func(context.Context, *number) error { panic("oops") }))
	require.EqualError(t, kit.Deliver("in", 1).Err, "panic: oops")
	span := b.named("process in")[0]
	assert.Equal(t, codes.Error, span.Status().Code)
	assert.Equal(t, "panic", attributes(span)["error.type"])
}

func TestABatchLinksToItsSenders(t *testing.T) {
	b := newBackend(t)
	kit, _ := b.onKit(config.Default(), listener.Batch("in", func(context.Context, []*number) error { return nil }))
	senders := []string{traceparent, traceparent, "", "00-" + traceID + "-00000000000000aa-01"}
	kit.DeliverAll("in", []any{1, 2, 3, 4}, func(o *template.Outgoing) {
		o.Headers, senders = map[string]any{"traceparent": senders[0]}, senders[1:]
	})

	span := b.named("process in")[0]
	assert.False(t, span.Parent().IsValid())
	require.Len(t, span.Links(), 2)
	assert.Equal(t, spanID, span.Links()[0].SpanContext.SpanID().String())
	assert.Equal(t, int64(4), attributes(span)["messaging.batch.message_count"])
	assert.Equal(t, map[string]int64{"": 4}, b.series("messaging.client.consumed.messages"))
}

func TestProducerBatchesStayWhole(t *testing.T) {
	const sends = 500
	unsampled := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample())).Tracer("test")
	b, r := newBackend(t), testapp.New(t)
	app := r.Run(r.Build(r.Config("template.batch-size: 100\ntopology.queues: [{name: none}, {name: unsampled}, {name: sampled}]"), b.option))
	sampled, parent := b.tracer.Start(t.Context(), "import")
	for queue, caller := range map[string]func() context.Context{
		"none":    t.Context,
		"sampled": func() context.Context { return sampled },
		"unsampled": func() context.Context {
			ctx, _ := unsampled.Start(t.Context(), "one for each send")
			return ctx
		},
	} {
		pending := make([]*template.Pending, sends)
		for i := range pending {
			pending[i] = app.Template().SendAsync(caller(), "", queue, i)
		}
		for _, p := range pending {
			require.NoError(t, p.Wait(t.Context()))
		}
		messages := r.Ready(queue)
		assert.Less(t, messages, sends, queue)
		for _, d := range r.Take(queue, messages) {
			if queue == "sampled" {
				assert.Contains(t, d.Headers["traceparent"], parent.SpanContext().SpanID().String())
			} else {
				assert.NotContains(t, d.Headers, "traceparent")
			}
		}
	}
}

func TestForwardingLeavesTheDeliveryAlone(t *testing.T) {
	b := newBackend(t)
	kit, app := b.onKit(config.Default())
	require.NoError(t, app.Listen(listener.Handle("in", func(ctx context.Context, m *number) error {
		err := app.Template().Send(ctx, "", "out", m.Body, func(o *template.Outgoing) { o.Headers = m.Headers })
		assert.Equal(t, traceparent, m.HeaderText("traceparent"))
		return err
	})))
	kit.Deliver("in", 1, template.Header("traceparent", traceparent), template.Header("own", "kept"))
	assert.Equal(t, map[string]any{
		"own": "kept", "traceparent": "00-" + traceID + "-" + b.named("send amq.default")[0].SpanContext().SpanID().String() + "-01",
	}, haretest.Sent[int](kit, "", "out")[0].Headers)
}

func TestPropagation(t *testing.T) {
	for name, c := range map[string]struct {
		opts []observe.Option
		want map[string]any
	}{
		"W3C with nothing set up": {want: map[string]any{"traceparent": traceparent, "baggage": "a=b"}},
		"as chosen":               {opts: []observe.Option{observe.Propagator(propagation.Baggage{})}, want: map[string]any{"baggage": "a=b"}},
	} {
		t.Run(name, func(t *testing.T) {
			kit := haretest.New(t)
			app := haretest.Start(t, config.Default(), kit.Option(), observe.OpenTelemetry(c.opts...))
			require.NoError(t, app.Listen(listener.Reply("in", func(context.Context, *number) (int, error) { return 1, nil })))
			reply, _ := haretest.Ask[int](kit, "in", 1, template.Header("traceparent", traceparent), template.Header("baggage", "a=b"))
			assert.Equal(t, c.want, reply.Headers)
		})
	}
}

func TestOnlyThisPackageLinksOpenTelemetry(t *testing.T) {
	deps := func(packages ...string) string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		require.NoError(t, err)
		return string(out)
	}
	assert.NotContains(t, deps("..", "../haretest", "../../listener", "../../template", "../../config"), "opentelemetry")
	assert.NotContains(t, deps("..", "../haretest"), "protobuf")
	assert.Contains(t, deps("."), "go.opentelemetry.io/otel/trace\n")
	assert.NotContains(t, deps("."), "go.opentelemetry.io/otel/sdk")
}
