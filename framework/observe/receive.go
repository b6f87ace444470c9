package observe

import (
	"context"
	"slices"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/template/message"
)

// polledQueue is what is prepared for a queue that template.Receive reads.
type polledQueue struct{ receive, process operation }

func (o *observer) newPolledQueue(n name) *polledQueue {
	return &polledQueue{
		receive: o.newOperation("receive", n.destination, trace.SpanKindClient, semconv.MessagingOperationTypeReceive),
		process: o.newOperation("process", n.destination, trace.SpanKindConsumer, semconv.MessagingOperationTypeProcess),
	}
}

// Received writes the span of a wait that is over, since only now is there a sender to link to.
func (o *observer) Received(ctx context.Context, queue string, began time.Time, m *message.Message, err error) {
	op := &o.polled.get(queue, "").receive
	ctx, span := o.tracer.Start(ctx, op.spanName, append(o.linkedOptions(op, queue, m), trace.WithTimestamp(began))...)
	op.finish(ctx, span, o.clientTime, began, err)
}

// Process stays in the caller's trace, with a link to the sender's.
func (o *observer) Process(ctx context.Context, queue string, m *message.Message, handle func(context.Context) error) error {
	q, start := o.polled.get(queue, ""), time.Now()
	ctx, span := o.tracer.Start(ctx, q.process.spanName, o.linkedOptions(&q.process, queue, m)...)
	o.consumed.Add(ctx, 1, q.receive.add...)

	err := task.ErrPanicked
	defer func() { q.process.finish(ctx, span, o.handlerTime, start, err) }()
	err = handle(ctx)
	return err
}

func (o *observer) linkedOptions(op *operation, queue string, m *message.Message) []trace.SpanStartOption {
	options := slices.Clip(op.spanOptions)
	if m == nil {
		return append(options, trace.WithAttributes(semconv.MessagingDestinationName(validText(queue))))
	}
	if sender := trace.LinkFromContext(o.InTrace(context.Background(), m.Headers)); sender.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(sender))
	}
	return append(options, trace.WithAttributes(describe(m, queue)...))
}
