package observe_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/framework/observe"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// atEachLevel runs a benchmark with no telemetry, with metrics, and with one in
// a hundred or every message traced as well. Spans are recorded, and dropped where they would be exported.
func atEachLevel(b *testing.B, run func(b *testing.B, opts ...framework.Option)) {
	quiet := framework.Logger(slog.New(slog.DiscardHandler))
	meters := func() observe.Option {
		return observe.MeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())))
	}
	tracers := observe.TracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(tracetest.NewNoopExporter())))
	b.Run("off", func(b *testing.B) { run(b, quiet) })
	b.Run("metrics", func(b *testing.B) { run(b, quiet, observe.OpenTelemetry(meters())) })
	few := observe.TracerProvider(sdktrace.NewTracerProvider(
		sdktrace.WithSyncer(tracetest.NewNoopExporter()), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01)))))
	b.Run("sampled", func(b *testing.B) { run(b, quiet, observe.OpenTelemetry(meters(), few)) })
	b.Run("traces", func(b *testing.B) { run(b, quiet, observe.OpenTelemetry(meters(), tracers)) })
}

// round is how many messages go at a time.
const round = 1000

func BenchmarkSend(b *testing.B) {
	atEachLevel(b, func(b *testing.B, opts ...framework.Option) {
		kit := haretest.New(b)
		tmpl := haretest.Start(b, config.Default(), kit.Option(), opts...).Template()
		for i := 0; b.Loop(); i++ {
			if err := tmpl.Send(b.Context(), "shop", "order.placed", 1); err != nil {
				b.Fatal(err)
			}
			if i%round == 0 {
				kit.ClearSent()
			}
		}
	})
}

func BenchmarkHandle(b *testing.B) {
	atEachLevel(b, func(b *testing.B, opts ...framework.Option) {
		kit := haretest.New(b)
		require.NoError(b, haretest.Start(b, config.Default(), kit.Option(), opts...).Listen(listener.Handle("in", succeed)))
		bodies := slices.Repeat([]any{1}, round)
		b.ResetTimer()
		for left := b.N; left > 0; left -= round {
			kit.DeliverAll("in", bodies[:min(left, round)], template.Header("traceparent", traceparent))
		}
	})
}

// BenchmarkThroughBroker sends with SendAsync and handles in the same process.
func BenchmarkThroughBroker(b *testing.B) {
	atEachLevel(b, throughBroker())
	b.Run("header", func(b *testing.B) {
		throughBroker(template.Header("traceparent", traceparent))(b, framework.Logger(slog.New(slog.DiscardHandler)))
	})
}

func throughBroker(sendOptions ...template.Option) func(*testing.B, ...framework.Option) {
	return func(b *testing.B, opts ...framework.Option) {
		cfg := config.Default()
		cfg.Topology.Queues = []config.Queue{{Name: "in"}}
		app := haretest.Start(b, cfg, haretest.Broker(b).Option(), opts...)
		left, done := b.N, make(chan struct{})
		require.NoError(b, app.Listen(listener.Handle("in", func(context.Context, *number) error {
			if left--; left == 0 {
				close(done)
			}
			return nil
		})))
		b.ResetTimer()
		for range b.N {
			app.Template().SendAsync(b.Context(), "", "in", 1, sendOptions...)
		}
		<-done
		b.StopTimer()
	}
}
