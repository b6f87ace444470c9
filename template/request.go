package template

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// longestWait keeps a distant deadline within the expirations that the broker accepts.
const longestWait = 365 * 24 * time.Hour

// Request sends body and returns the reply, decoded as a listener would decode
// it. With [message.Message] as R it returns the reply whole.
//
// It waits until the context or template.reply-timeout ends. It fails at once
// if the request is unroutable or the connection is down or lost, and with a
// [*RemoteError] if a Springhare handler gives up on it. It is never resent.
// Unless it has an [Expiration], it expires when the wait ends.
func Request[R any](ctx context.Context, t Requester, exchange, key string, body any, opts ...Option) (R, error) {
	var reply R
	err := t.Request(ctx, exchange, key, body, &reply, opts...)
	return reply, err
}

// Requester is what [Request] needs of a [*Template]. A test can put its own in that place.
type Requester interface {
	Request(ctx context.Context, exchange, key string, body, reply any, opts ...Option) error
}

// Request is the function [Request], with a pointer for the reply.
func (t *Template) Request(ctx context.Context, exchange, key string, body, reply any, opts ...Option) error {
	if v := reflect.ValueOf(reply); v.Kind() != reflect.Pointer || v.IsNil() {
		return fmt.Errorf("%w: a request needs a pointer for its reply, not %T", ErrInvalid, reply)
	}
	out, err := t.compose(exchange, key, body, opts)
	if err == nil {
		out.request, out.Mandatory, out.ReplyTo = true, true, wire.DirectReplyTo
		if out.CorrelationID == "" {
			out.CorrelationID = wire.NewID()
		}
		err = t.wrap(func(ctx context.Context, out *Outgoing) error { return t.ask(ctx, *out, reply) })(ctx, &out)
	}
	return failed("request", &out, err)
}

// ask sends a request and decodes its reply. It changes only a copy, since middleware may send the request again.
func (t *Template) ask(ctx context.Context, out Outgoing, result any) error {
	out.ReplyTo = wire.DirectReplyTo
	if out.CorrelationID == "" {
		out.CorrelationID = wire.NewID()
	}
	if out.Expiration == 0 {
		out.Expiration = max(t.settings.ReplyTimeout, 0)
		if deadline, ok := ctx.Deadline(); ok && (out.Expiration == 0 || time.Until(deadline) < out.Expiration) {
			out.Expiration = min(max(time.Until(deadline), time.Millisecond), longestWait)
		}
	}
	s, err := t.publish(ctx, &out, nil)
	if err == nil {
		err = s.Wait(ctx)
	}
	if err != nil {
		return err
	}
	if err := wire.Unreadable(s.Reply); err != nil {
		return fmt.Errorf("%w: %w", message.ErrUndecodable, err)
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
