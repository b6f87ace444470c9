package scale

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/springhare/springhare/framework/observe"
)

// observed streams with the SDK's metrics on, and every span sampled and handed to an exporter.
func (t *trial) observed(ctx context.Context) error {
	var spans spanCounter
	tracers := trace.NewTracerProvider(trace.WithBatcher(&spans, trace.WithBlocking()))
	meters := metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))
	t.options = append(t.options, observe.OpenTelemetry(observe.TracerProvider(tracers), observe.MeterProvider(meters)))
	if err := t.stream(ctx, smallBody, nil); err != nil {
		return err
	}
	if err := errors.Join(t.app.Stop(ctx), tracers.Shutdown(ctx), meters.Shutdown(ctx)); err != nil {
		return err
	}
	if count := spans.Load(); count < 2*int64(t.Count) {
		return fmt.Errorf("%d spans for sending and handling %d messages", count, t.Count)
	}
	return nil
}

type spanCounter struct{ atomic.Int64 }

func (c *spanCounter) ExportSpans(_ context.Context, spans []trace.ReadOnlySpan) error {
	c.Add(int64(len(spans)))
	return nil
}

func (*spanCounter) Shutdown(context.Context) error { return nil }
