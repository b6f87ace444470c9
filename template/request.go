package template

import (
	"context"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// Request sends body and returns the reply, decoded as a listener would decode
// it. With [message.Message] as R it returns the reply whole.
//
// It waits until the context or template.reply-timeout ends. It fails at once
// if the request is unroutable or the connection is down or lost, and with a
// [*RemoteError] if a Springhare handler gives up on it. It is never resent.
func Request[R any](ctx context.Context, t *Template, exchange, key string, body any, opts ...Option) (R, error) {
	var result R
	out, err := t.compose(exchange, key, body, opts)
	if err == nil {
		out.request, out.Mandatory, out.ReplyTo = true, true, wire.DirectReplyTo
		if out.CorrelationID == "" {
			out.CorrelationID = wire.NewID()
		}
		Header(wire.HeaderRequest, true)(out)
		err = t.wrap(func(ctx context.Context, out *Outgoing) error { return t.ask(ctx, out, &result) })(ctx, out)
	}
	return result, failed("request", out, err)
}

func (t *Template) ask(ctx context.Context, out *Outgoing, result any) error {
	s, err := t.publish(ctx, out, nil)
	if err == nil {
		err = s.Wait(ctx)
	}
	if err != nil {
		return err
	}
	reply := codec.FromDelivery(s.Reply)
	if reason, ok := wire.Text(reply.Headers[wire.HeaderFailure]); ok {
		return &RemoteError{Reason: reason}
	}
	if whole, ok := result.(*message.Message); ok {
		*whole = reply
		return nil
	}
	return t.codec.Decode(&reply, result)
}
