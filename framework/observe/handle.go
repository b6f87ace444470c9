package observe

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
)

const (
	listenerKey = attribute.Key("springhare.listener")
	outcomeKey  = attribute.Key("springhare.outcome")
	attemptKey  = attribute.Key("springhare.attempt")
)

// queue is what is prepared for one queue of one listener.
type queue struct {
	process operation
	// listener has the labels of the listener's gauges.
	listener attribute.KeyValue
	outcomes map[listener.Outcome][]metric.AddOption
}

func (o *observer) newQueue(n name) *queue {
	q := &queue{listener: listenerKey.String(n.listener), outcomes: map[listener.Outcome][]metric.AddOption{}}
	q.process = o.newOperation("process", n.destination, trace.SpanKindConsumer, semconv.MessagingOperationTypeProcess, q.listener)
	for _, outcome := range []listener.Outcome{
		listener.Acked, listener.Retried, listener.Delayed, listener.Requeued, listener.Parked, listener.Rejected, listener.Recovered,
	} {
		q.outcomes[outcome] = []metric.AddOption{
			o.labels(semconv.MessagingDestinationName(n.destination), q.listener, outcomeKey.String(string(outcome))),
		}
	}
	// An alarm on an increase would miss the first, if that began the series.
	o.outcomes.Add(context.Background(), 0, q.outcomes[listener.Parked]...)
	o.outcomes.Add(context.Background(), 0, q.outcomes[listener.Rejected]...)
	return q
}

func (o *observer) countOutcome(e consume.Event) {
	o.outcomes.Add(context.Background(), 1, o.queues.get(e.Call.Queue(), e.Call.Listener()).outcomes[e.Outcome]...)
}

func (o *observer) aroundHandler(next listener.Handler) listener.Handler {
	return func(ctx context.Context, d *listener.Delivery) error {
		op, start := &o.queues.get(d.Queue, d.Listener).process, time.Now()
		startSpan := o.startMessage
		if d.Batch() != nil {
			startSpan = o.startBatch
		}
		ctx, span := startSpan(ctx, op, d)

		err := task.ErrPanicked
		defer func() { op.finish(ctx, span, o.handlerTime, start, err) }()
		err = next(ctx, d)
		return err
	}
}

// startMessage continues the sender's trace.
func (o *observer) startMessage(ctx context.Context, op *operation, d *listener.Delivery) (context.Context, trace.Span) {
	ctx, span := o.tracer.Start(o.InTrace(ctx, d.Headers), op.spanName, op.spanOptions...)
	if span.IsRecording() {
		span.SetAttributes(append(describe(&d.Message, d.Queue),
			attemptKey.Int(d.Attempt), semconv.RabbitMQMessageDeliveryTagKey.Int64(int64(d.Tag())))...)
	}
	o.countConsumed(ctx, op, d)
	return ctx, span
}

// countConsumed counts a delivery once, however often it is retried in place.
func (o *observer) countConsumed(ctx context.Context, op *operation, d *listener.Delivery) {
	if !friend.Of[listener.Listener]().RetriedInPlace(d) {
		o.consumed.Add(ctx, 1, op.add...)
	}
}

// startBatch begins a trace of its own, with a link to each sender's.
func (o *observer) startBatch(ctx context.Context, op *operation, d *listener.Delivery) (context.Context, trace.Span) {
	var links []trace.Link
	for _, member := range d.Batch() {
		sender := trace.SpanContextFromContext(o.InTrace(ctx, member.Headers))
		// The parts of a producer batch follow each other, and have the same sender.
		if sender.IsValid() && (len(links) == 0 || !links[len(links)-1].SpanContext.Equal(sender)) {
			links = append(links, trace.Link{SpanContext: sender})
		}
		o.countConsumed(ctx, &o.queues.get(member.Queue, member.Listener).process, member)
	}
	return o.tracer.Start(ctx, op.spanName, append(slices.Clip(op.spanOptions), trace.WithLinks(links...),
		trace.WithAttributes(semconv.MessagingDestinationName(validText(d.Queue)), semconv.MessagingBatchMessageCount(len(d.Batch()))))...)
}

// InTrace returns ctx with the sender's span and baggage.
func (o *observer) InTrace(ctx context.Context, headers map[string]any) context.Context {
	return o.propagator().Extract(ctx, headerReader(headers))
}

// headerReader lets a propagator read a message's headers, whether they came as text or as bytes.
type headerReader map[string]any

func (h headerReader) Get(key string) string {
	text, _ := wire.Text(h[key])
	return text
}

func (h headerReader) Keys() []string     { return slices.Collect(maps.Keys(h)) }
func (h headerReader) Set(string, string) {}
