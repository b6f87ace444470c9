package deps

import (
	"context"
	"time"

	"github.com/springhare/springhare/template/message"
)

// Telemetry traces and measures what a template does. Unlike middleware it needs no goroutine for each asynchronous send.
type Telemetry interface {
	// BeginSend may add headers to m. It returns the send's context, and the function to call once with its outcome.
	BeginSend(ctx context.Context, m *message.Message, batchable bool) (context.Context, func(error))
	// Received is told how a Receive's wait for a message has ended. If none came, m is nil.
	Received(ctx context.Context, queue string, began time.Time, m *message.Message, err error)
	// Process calls handle, which decodes and handles a message that Receive has fetched.
	Process(ctx context.Context, queue string, m *message.Message, handle func(context.Context) error) error
	// InTrace returns ctx in the trace that a message's headers name.
	InTrace(ctx context.Context, headers map[string]any) context.Context
}

// InTrace is that of [Telemetry]. Without telemetry it returns ctx.
func (s Shared) InTrace(ctx context.Context, headers map[string]any) context.Context {
	if s.Telemetry == nil {
		return ctx
	}
	return s.Telemetry.InTrace(ctx, headers)
}
