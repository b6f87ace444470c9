//go:build interop

package interop_test

import (
	"context"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/springhare/springhare/framework/observe"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// traced starts an application with tracing, and returns the span context of each call of its handler.
func (s *services) traced(provider trace.TracerProvider) (*template.Template, <-chan trace.SpanContext) {
	r, handled, handle := s.broker(), make(chan trace.SpanContext, backlog), note[string](s)
	app := r.Build(s.load(), observe.OpenTelemetry(observe.TracerProvider(provider)))
	r.Run(app, listener.Handle("to.go", func(ctx context.Context, m *listener.Message[string]) error {
		handled <- trace.SpanContextFromContext(ctx)
		return handle(ctx, m)
	}))
	return app.Template(), handled
}

func (s *services) TestTraceCrossesTheSpringService() {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	t, handled := s.traced(provider)

	ctx, checkout := provider.Tracer("shop").Start(s.ctx(), "checkout")
	defer checkout.End()
	s.Require().NoError(t.Send(ctx, "", "relay", "hello"))

	relayed, inHandler := s.inGo(), testapp.Next(s.T(), handled)
	s.Equal(checkout.SpanContext().TraceID(), inHandler.TraceID())
	s.True(inHandler.IsSampled())
	for _, span := range spans.Started() {
		s.NotContains(relayed.Headers["traceparent"], span.SpanContext().SpanID().String(), "the parent must be a span of Spring's")
	}
}

func (s *services) TestTraceThatSpringStartsGoesOnInGo() {
	_, handled := s.traced(sdktrace.NewTracerProvider())
	s.java.do(s.T(), command{Verb: "send", Key: "to.go", Bodies: bodies("hello")})
	s.Contains(s.inGo().Headers["traceparent"], "00-"+testapp.Next(s.T(), handled).TraceID().String())
}
