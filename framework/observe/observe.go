package observe

import (
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/internal/assembly"
)

const scope = "github.com/springhare/springhare/framework/observe"

// Option changes what [OpenTelemetry] reports to.
type Option func(*settings)

type settings struct {
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	propagator propagation.TextMapPropagator
	attributes []attribute.KeyValue
}

// TracerProvider replaces the global one.
func TracerProvider(p trace.TracerProvider) Option { return func(s *settings) { s.tracers = p } }

// MeterProvider replaces the global one.
func MeterProvider(p metric.MeterProvider) Option { return func(s *settings) { s.meters = p } }

// Propagator sets the format of the trace headers. The default is the global
// propagator or, if none is set by the first message, W3C trace context and baggage.
func Propagator(p propagation.TextMapPropagator) Option {
	return func(s *settings) { s.propagator = p }
}

// Attributes adds to every span and metric, for example to tell a service's brokers apart.
func Attributes(attributes ...attribute.KeyValue) Option {
	return func(s *settings) { s.attributes = append(s.attributes, attributes...) }
}

// OpenTelemetry switches on traces and metrics. It wraps all other middleware,
// which therefore runs inside its spans.
func OpenTelemetry(opts ...Option) framework.Option {
	return func(p *assembly.Plan) {
		s := settings{tracers: otel.GetTracerProvider(), meters: otel.GetMeterProvider()}
		for _, opt := range opts {
			opt(&s)
		}
		o := &observer{
			tracer:     s.tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
			meter:      s.meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)),
			propagator: sync.OnceValue(s.choosePropagator),
			common:     append(s.attributes, semconv.MessagingSystemNameRabbitMQ),
		}
		o.exchanges.build, o.queues.build, o.polled.build = o.newExchange, o.newQueue, o.newPolledQueue
		p.Telemetry = o
		p.HandlerMiddleware = slices.Insert(p.HandlerMiddleware, 0, o.aroundHandler)
		p.Observers = slices.Insert(p.Observers, 0, o.countOutcome) // before the test kit reports the outcome
		p.Attach = append(p.Attach, o.attach, o.attachOutboxes)
	}
}

func (s *settings) choosePropagator() propagation.TextMapPropagator {
	if s.propagator != nil {
		return s.propagator
	}
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global
	}
	return propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
}

// observer is the telemetry of one application.
type observer struct {
	tracer     trace.Tracer
	meter      metric.Meter
	propagator func() propagation.TextMapPropagator
	common     []attribute.KeyValue
	server     []attribute.KeyValue // for the spans and metrics that the conventions define
	instruments

	exchanges catalogue[exchange]
	queues    catalogue[queue]
	polled    catalogue[polledQueue]
	openSends atomic.Int64
}

// labels returns the attributes of a measurement: the common ones and more.
func (o *observer) labels(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(o.common, more)...))
}
