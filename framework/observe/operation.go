package observe

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// operation is what all sends to one exchange, or all calls for one queue, have in common.
type operation struct {
	spanName    string
	spanOptions []trace.SpanStartOption
	labels      []attribute.KeyValue
	// The labels of a success, ready for the instruments.
	add    []metric.AddOption
	record []metric.RecordOption
}

func (o *observer) newOperation(verb, target string, kind trace.SpanKind, more ...attribute.KeyValue) operation {
	shared := slices.Concat(o.common, o.server, more, []attribute.KeyValue{semconv.MessagingOperationName(verb)})
	op := operation{spanName: verb + " " + target, labels: append(slices.Clip(shared), semconv.MessagingDestinationName(target))}
	op.spanOptions = []trace.SpanStartOption{
		trace.WithSpanKind(kind), trace.WithAttributes(append(shared, semconv.MessagingDestinationTemplate(target))...),
	}
	op.add, op.record = measured(op.labels)
	return op
}

func measured(labels []attribute.KeyValue) ([]metric.AddOption, []metric.RecordOption) {
	option := metric.WithAttributes(labels...)
	return []metric.AddOption{option}, []metric.RecordOption{option}
}

// finish ends the span, records the time since start, and returns the labels that it used.
func (op *operation) finish(ctx context.Context, span trace.Span, took metric.Float64Histogram, start time.Time, err error) []metric.AddOption {
	add, record := op.add, op.record
	if err != nil {
		kind := errorType(err)
		add, record = measured(append(slices.Clip(op.labels), kind))
		span.SetAttributes(kind)
		span.SetStatus(codes.Error, validText(wire.Clip(err.Error(), 1024)))
	}
	took.Record(ctx, time.Since(start).Seconds(), record...)
	span.End()
	return add
}

// errorTypes are the values of error.type. The first that matches counts.
var errorTypes = []struct {
	err  error
	name string
}{
	{task.ErrPanicked, "panic"},
	{message.ErrUndecodable, "undecodable"},
	{template.ErrInvalid, "invalid"},
	{template.ErrUnroutable, "unroutable"},
	{template.ErrNoExchange, "no_exchange"},
	{template.ErrNacked, "nacked"},
	{template.ErrRefused, "refused"},
	{template.ErrNotSent, "not_sent"},
	{template.ErrUnconfirmed, "unconfirmed"},
	{template.ErrNoReply, "no_reply"},
	{template.ErrDisconnected, "disconnected"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "cancelled"},
}

func errorType(err error) attribute.KeyValue {
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return semconv.ErrorTypeKey.String(known.name)
		}
	}
	if remote := (*template.RemoteError)(nil); errors.As(err, &remote) {
		return semconv.ErrorTypeKey.String("remote")
	}
	return semconv.ErrorTypeOther
}

// describe returns the span attributes of one message. The queue is "" for a send.
func describe(m *message.Message, queue string) []attribute.KeyValue {
	attributes := make([]attribute.KeyValue, 0, 6)
	text := func(key attribute.Key, value string) {
		if value != "" {
			attributes = append(attributes, key.String(validText(value)))
		}
	}
	text(semconv.MessagingDestinationNameKey, destination(m.Exchange, m.RoutingKey, queue))
	text(semconv.RabbitMQDestinationRoutingKeyKey, m.RoutingKey)
	text(semconv.MessagingMessageIDKey, m.MessageID)
	text(semconv.MessagingMessageConversationIDKey, m.CorrelationID)
	return attributes
}
