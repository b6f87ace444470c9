package template

import (
	"context"

	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/wire"
)

// Store is [Template.Send] with store in the broker's place. The message always
// has an id, and its delay is left to store.
func (internals) Store(ctx context.Context, t *Template, exchange, key string, body any, opts []Option, store func(context.Context, *wire.Envelope) error) error {
	out, err := t.compose(exchange, key, body, opts)
	if err != nil {
		return failed("store a message", &out, err)
	}
	if out.batching = false; out.MessageID == "" {
		out.MessageID = wire.NewID()
	}
	return failed("store a message", &out, t.wrap(func(ctx context.Context, out *Outgoing) error {
		var s publish.Send
		if err := t.fill(&s, out); err != nil {
			return err
		}
		return store(ctx, &wire.Envelope{Exchange: out.Exchange, Key: out.RoutingKey, Mandatory: out.Mandatory, Delay: out.Delay, Publishing: s.Message})
	})(ctx, &out))
}

// SendStored publishes a message as it is: with no middleware, and in no producer
// batch. After a nil error done, if any, gets the outcome, and must not block.
func (internals) SendStored(ctx context.Context, t *Template, m *wire.Envelope, done func(error)) (*publish.Send, error) {
	s := &publish.Send{
		Exchange: m.Exchange, Key: m.Key, Mandatory: m.Mandatory, Message: m.Publishing, Timeout: t.settings.SendTimeout, OnDone: done,
	}
	return s, t.transport.Publish(ctx, s)
}
