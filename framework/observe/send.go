package observe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// exchange is what is prepared for the sends to one exchange.
type exchange struct{ send, request operation }

func (o *observer) newExchange(n name) *exchange {
	return &exchange{
		send:    o.newOperation("send", n.destination, trace.SpanKindProducer, semconv.MessagingOperationTypeSend),
		request: o.newOperation("request", n.destination, trace.SpanKindClient, semconv.MessagingOperationTypeSend),
	}
}

// BeginSend starts the span of a send or request, and writes its context into the headers.
func (o *observer) BeginSend(caller context.Context, m *message.Message, batchable bool) (context.Context, func(error)) {
	to := o.exchanges.get(cmp.Or(m.Exchange, defaultExchange), "")
	op := &to.send
	if m.ReplyTo == wire.DirectReplyTo {
		op = &to.request
	}
	start := time.Now()
	ctx, span := o.tracer.Start(caller, op.spanName, op.spanOptions...)
	if span.IsRecording() {
		span.SetAttributes(describe(m, "")...)
	}
	if batchable {
		o.inject(forBatch(caller), m)
	} else {
		o.inject(ctx, m)
	}
	o.openSends.Add(1)
	return ctx, func(err error) {
		o.openSends.Add(-1)
		if labels := op.finish(ctx, span, o.clientTime, start, err); wasSent(err) {
			o.sent.Add(ctx, 1, labels...)
		}
	}
}

// wasSent reports whether a message with that outcome has left the process.
func wasSent(err error) bool {
	if err == nil {
		return true
	}
	_, remote := errors.AsType[*template.RemoteError](err)
	return remote || !errors.Is(err, template.ErrNotSent) && slices.ContainsFunc(afterSending, func(outcome error) bool { return errors.Is(err, outcome) })
}

var afterSending = []error{
	template.ErrUnroutable, template.ErrNoExchange, template.ErrNacked, template.ErrRefused, template.ErrUnconfirmed,
	template.ErrNoReply, message.ErrUndecodable,
}

// forBatch returns the context for a message that may share a producer batch,
// which takes equal headers. It has the caller's span and not the send's own, so
// that one span's sends stay together, and none unless that span is sampled.
func forBatch(caller context.Context) context.Context {
	if span := trace.SpanContextFromContext(caller); span.IsValid() && !span.IsSampled() {
		return trace.ContextWithSpanContext(caller, trace.SpanContext{})
	}
	return caller
}

func (o *observer) inject(ctx context.Context, out *message.Message) {
	o.propagator().Inject(ctx, &headerWriter{out: out})
}

// headerWriter copies the headers before its first write, since a forwarded
// message shares them with its delivery.
type headerWriter struct {
	headerReader
	out *message.Message
}

func (w *headerWriter) Set(key, value string) {
	if w.headerReader == nil {
		w.headerReader = make(headerReader, len(w.out.Headers)+1)
		maps.Copy(w.headerReader, w.out.Headers)
		w.out.Headers = w.headerReader
	}
	w.headerReader[key] = value
}
