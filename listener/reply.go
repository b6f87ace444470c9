package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

// ErrSkipReply is for the function of a [Reply] listener to return, to have the
// request acked and nothing sent.
var ErrSkipReply = errors.New("skip the reply")

// Reply returns a listener that sends what fn returns to the request's reply
// address, or else to that of [SendTo], and only then acks the request. A
// request with neither is parked. The reply carries the request's correlation
// id, or else its message id.
//
// An error fails the request as with [Handle], and a [template.Request] learns
// of it once the request is parked. So an everyday "no" belongs in R.
func Reply[T, R any](queue string, fn func(context.Context, *Message[T]) (R, error), opts ...Option) Listener {
	return describe[T](Listener{handle: OnRequest(fn).handle, replies: true}, queue, fn == nil, opts)
}

// OnRequest returns a case that decodes, handles and replies as [Reply] does.
func OnRequest[T, R any](fn func(context.Context, *Message[T]) (R, error)) Case {
	c := On(func(ctx context.Context, m *Message[T]) error {
		m.replyOptions = nil
		m.call.DeferAck()
		result, err := fn(ctx, m)
		switch {
		case errors.Is(err, ErrSkipReply):
			return nil
		case err != nil:
			return err
		}
		return m.reply(ctx, result, m.binding.template.Send)
	})
	c.replies = true
	return c
}

// SendTo gives a [Reply] listener the destination for requests that name none.
func SendTo(exchange, key string) Option {
	return func(l *Listener) { l.replyTo = &address{exchange, key} }
}

// ReplyWith sets properties of the reply that a [Reply] listener is about to send.
func (d *Delivery) ReplyWith(opts ...template.Option) {
	d.replyOptions = append(d.replyOptions, opts...)
}

type address struct{ exchange, key string }

// parseAddress reads Spring's forms: "queue", "exchange/key" and "type://exchange/key".
func parseAddress(text string) address {
	if strings.HasPrefix(text, wire.DirectReplyTo) {
		return address{key: text} // it may hold slashes of its own
	}
	if scheme, rest, ok := strings.Cut(text, "://"); ok && !strings.Contains(scheme, "/") {
		exchange, key, _ := strings.Cut(rest, "/")
		return address{exchange, key}
	}
	if exchange, key, ok := strings.Cut(text, "/"); ok {
		return address{exchange, key}
	}
	return address{key: text}
}

// sender has the form of [template.Template.Send].
type sender = func(ctx context.Context, exchange, key string, body any, opts ...template.Option) error

func (d *Delivery) reply(ctx context.Context, body any, send sender) error {
	opts := []template.Option{template.CorrelationID(cmp.Or(d.CorrelationID, d.MessageID))}
	to, requested := d.binding.replyTo, d.ReplyTo != ""
	if requested { // a requester that has gone is no failure
		to, opts = new(parseAddress(d.ReplyTo)), append(opts, template.Mandatory(false))
	} else if to == nil {
		return Reject(errors.New("the request has no reply-to, and the listener has no SendTo"))
	}
	// An id of its own keeps the reply out of any producer batch.
	opts = append(opts, template.MessageID(wire.NewID()))

	err := send(ctx, to.exchange, to.key, body, append(opts, d.replyOptions...)...)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, template.ErrInvalid), requested && (errors.Is(err, template.ErrNoExchange) || errors.Is(err, template.ErrRefused)):
		return Reject(fmt.Errorf("reply: %w", err)) // another try would end the same way
	}
	return fmt.Errorf("reply: %w", err)
}

// tellRequester lets a Springhare requester know that its request has failed for good.
func (b *binding) tellRequester(ctx context.Context, c *consume.Call, cause error) error {
	request := c.Raw()
	if request.ReplyTo == "" || request.Headers[wire.HeaderRequest] == nil {
		return nil
	}
	to := parseAddress(request.ReplyTo)
	return b.template.Send(ctx, to.exchange, to.key, nil,
		template.CorrelationID(request.CorrelationId), template.MessageID(wire.NewID()), template.Mandatory(false),
		template.Header(wire.HeaderFailure, wire.Clip(cause.Error(), 4096)))
}
