package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

// ErrSkipReply is for the function of a [Reply] listener to return, to have the
// request acked and nothing sent.
var ErrSkipReply = errors.New("skip the reply")

// Reply returns a listener that sends what fn returns to the request's reply
// address, or else to that of [SendTo], and only then acks the request. A
// request with neither is parked. The reply carries the request's correlation
// id, or else its message id. An R that is not a string or a []byte is encoded in
// the request's content type, if there is a converter for both.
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
	c.hasFunc, c.replies = fn != nil, true
	return c
}

// SendTo gives a [Reply] listener the destination for requests that name none.
func SendTo(exchange, key string) Option {
	return func(l *Listener) { l.replyTo = &address{Exchange: exchange, Key: key} }
}

// ReplyWith sets properties of the reply that a [Reply] listener is about to send.
func (d *Delivery) ReplyWith(opts ...template.Option) {
	d.replyOptions = append(d.replyOptions, opts...)
}

type address = wire.Address

// sender has the form of [template.Template.Send].
type sender = func(ctx context.Context, exchange, key string, body any, opts ...template.Option) error

func (d *Delivery) reply(ctx context.Context, body any, send sender) error {
	opts := append([]template.Option{
		d.correlation(),
		template.ContentType(d.binding.Codec.ReplyType(d.ContentType, body)),
		template.MessageID(wire.NewID()), // An id of its own keeps the reply out of any producer batch.
	}, d.replyOptions...)
	var err error
	switch to := d.binding.replyTo; {
	case d.ReplyTo != "":
		err = sendToRequester(ctx, send, d.ReplyTo, body, opts)
	case to != nil:
		err = send(ctx, to.Exchange, to.Key, body, opts...)
	default:
		return Reject(errors.New("the request has no reply-to, and the listener has no SendTo"))
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, template.ErrInvalid), d.ReplyTo != "" && wire.WrongAddress(err):
		return Reject(fmt.Errorf("reply: %w", err)) // another try would end the same way
	case errors.Is(err, context.DeadlineExceeded) && d.call.Expired():
		return nil // the work is done, and nobody waits for the reply
	}
	return fmt.Errorf("reply: %w", err)
}

// correlation gives a reply its request's id. A Springhare requester goes by that
// alone, so with any other its reply would be lost, or answer another request.
func (d *Delivery) correlation() template.Option {
	if request := d.call.Raw(); request.Headers[wire.HeaderRequest] != nil {
		return answering(request.CorrelationId)
	}
	return template.CorrelationID(cmp.Or(d.CorrelationID, d.MessageID))
}

var answering = friend.Of[template.Template]().Answering

// sendToRequester sends a reply to the first meaning of a reply-to that reaches a
// queue. A requester that has gone is no failure.
func sendToRequester(ctx context.Context, send sender, replyTo string, body any, opts []template.Option) error {
	route := wire.NewReplyRoute(replyTo)
	opts = append([]template.Option{template.Mandatory(route.HasMore())}, opts...)
	for {
		to := route.Address()
		if again, err := route.After(send(ctx, to.Exchange, to.Key, body, opts...)); !again {
			return err
		}
	}
}

// tellRequester lets a Springhare requester know that its request has failed for good.
func (b *binding) tellRequester(ctx context.Context, c *consume.Call, cause error) error {
	request := c.Raw()
	if request.ReplyTo == "" || request.Headers[wire.HeaderRequest] == nil {
		return nil
	}
	return sendToRequester(ctx, b.template.Send, request.ReplyTo, nil, []template.Option{
		answering(request.CorrelationId), template.MessageID(wire.NewID()),
		template.Header(wire.HeaderFailure, wire.Clip(cause.Error(), 4096)),
	})
}
