package observe

import (
	"cmp"
	"context"
	"maps"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

// exchange is what is prepared for the sends to one exchange.
type exchange struct{ send, request operation }

func (o *observer) newExchange(n name) *exchange {
	return &exchange{
		send:    o.newOperation("send", n.destination, trace.SpanKindProducer, semconv.MessagingOperationTypeSend),
		request: o.newOperation("request", n.destination, trace.SpanKindClient, semconv.MessagingOperationTypeSend),
	}
}

func (o *observer) aroundSend(next template.Sender) template.Sender {
	return func(caller context.Context, out *template.Outgoing) error {
		to := o.exchanges.get(cmp.Or(out.Exchange, defaultExchange), "")
		op := &to.send
		if out.ReplyTo == wire.DirectReplyTo {
			op = &to.request
		}
		start := time.Now()
		ctx, span := o.tracer.Start(caller, op.spanName, op.spanOptions...)
		if span.IsRecording() {
			span.SetAttributes(describe(&out.Message, "")...)
		}
		if friend.Of[template.Template]().Batchable(out) {
			o.inject(forBatch(caller), out)
		} else {
			o.inject(ctx, out)
		}

		err := errPanic
		o.openSends.Add(1)
		defer func() {
			o.openSends.Add(-1)
			o.sent.Add(ctx, 1, op.finish(ctx, span, o.sendTime, start, err)...)
		}()
		err = next(ctx, out)
		return err
	}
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

func (o *observer) inject(ctx context.Context, out *template.Outgoing) {
	o.propagator().Inject(ctx, &headerWriter{out: out})
}

// headerWriter copies the headers before its first write, since a forwarded
// message shares them with its delivery.
type headerWriter struct {
	headerReader
	out *template.Outgoing
}

func (w *headerWriter) Set(key, value string) {
	if w.headerReader == nil {
		w.headerReader = make(headerReader, len(w.out.Headers)+1)
		maps.Copy(w.headerReader, w.out.Headers)
		w.out.Headers = w.headerReader
	}
	w.headerReader[key] = value
}
