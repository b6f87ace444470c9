package haretest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// Any matches every exchange or key.
const Any = "\x00any"

// Message is a message that the service sent, with its body decoded.
type Message[T any] struct {
	Body T
	message.Message
	// Delay is how long the broker would have held it.
	Delay time.Duration
}

// Sent returns what the service has sent to an exchange with a key, in order:
// sends, delayed sends, requests and replies, but none that failed. A body that
// cannot be decoded as a T fails the test; a []byte takes any.
func Sent[T any](k *Kit, exchange, key string) []Message[T] {
	k.t.Helper()
	bodies := k.converters()
	k.mu.Lock()
	all := k.sent
	k.mu.Unlock()

	var matches []Message[T]
	for _, raw := range all {
		if !(route{exchange, key}).matches(&raw.Message) {
			continue
		}
		m := Message[T]{Message: raw.Message, Delay: raw.Delay}
		if err := bodies.Decode(&m.Message, &m.Body); err != nil {
			k.t.Fatalf("haretest: the message sent to exchange %q with key %q: %v", m.Exchange, m.RoutingKey, err)
		}
		matches = append(matches, m)
	}
	return matches
}

// ClearSent forgets what has been sent so far.
func (k *Kit) ClearSent() { k.change(func() { k.sent = nil }) }

// FailSends makes later sends and requests to an exchange with a key fail with
// err, such as [template.ErrUnroutable]. With nil they succeed again. Of several
// calls that match a send, the latest counts.
func (k *Kit) FailSends(exchange, key string, err error) {
	k.change(func() { k.failures = append(k.failures, rule[error]{route{exchange, key}, err}) })
}

// Answer has fn answer the service's requests to an exchange with a key. Its
// context ends when the service stops waiting, and its error reaches the service
// as a [*template.RemoteError]. A request that nothing answers, nor with [Routing] a listener, fails at once with
// [template.ErrNoReply].
func Answer[T, R any](k *Kit, exchange, key string, fn func(context.Context, *Message[T]) (R, error)) {
	respond := func(ctx context.Context, bodies *codec.Codec, request message.Message, reply *message.Message) error {
		m := &Message[T]{Message: request}
		if err := bodies.Decode(&m.Message, &m.Body); err != nil {
			return err
		}
		result, err := fn(ctx, m)
		if err != nil {
			return err
		}
		reply.ContentType = bodies.ReplyType(request.ContentType, result)
		return bodies.Encode(result, reply)
	}
	k.change(func() { k.answers = append(k.answers, rule[answer]{route{exchange, key}, respond}) })
}

// answer fills in the reply to a request.
type answer func(ctx context.Context, bodies *codec.Codec, request message.Message, reply *message.Message) error

type route struct{ exchange, key string }

func (r route) matches(m *message.Message) bool {
	return (r.exchange == Any || r.exchange == m.Exchange) && (r.key == Any || r.key == m.RoutingKey)
}

// rule applies a value to the sends of a route.
type rule[V any] struct {
	route
	value V
}

// latest returns the value of the last rule that matches, or the zero value.
func latest[V any](rules []rule[V], m *message.Message) (value V) {
	for _, r := range slices.Backward(rules) {
		if r.matches(m) {
			return r.value
		}
	}
	return value
}

func (s standIn) Publish(ctx context.Context, send *publish.Send) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", wire.ErrNotSent, err)
	}
	k, m := s.kit, codec.FromDelivery(new(asDelivery(send.Exchange, send.Key, send.Message)))
	k.mu.Lock()
	closed, bodies, failure, respond := k.closed, k.codec, latest(k.failures, &m), latest(k.answers, &m)
	switch {
	case closed || failure != nil || k.routing == nil:
	case !send.Request:
		failure = k.routeSend(send)
	case respond == nil:
		_, failure = k.router().route(new(asDelivery(send.Exchange, send.Key, send.Message)))
	}
	if !closed && failure == nil {
		k.sent = append(k.sent, Message[[]byte]{Message: m, Delay: send.Delay})
	}
	k.notify() // a requester may be waiting for this
	k.mu.Unlock()
	if closed {
		return fmt.Errorf("%w: %w", wire.ErrNotSent, wire.ErrClosed)
	}

	send.Begin()
	switch {
	case errors.Is(failure, wire.ErrUnroutable) && !send.Mandatory && !send.Request && send.Delay == 0:
		send.Finish(nil, nil) // the broker tells nobody
	case failure != nil || !send.Request:
		send.Finish(nil, failure)
	case respond == nil && k.routing != nil:
		ctx, cancel := task.Within(ctx, cmp.Or(send.Timeout, waitLimit))
		defer cancel()
		send.Finish(k.routeRequest(ctx, send))
	case respond == nil:
		send.Finish(nil, fmt.Errorf("%w: no call of haretest.Answer matches the request", wire.ErrNoReply))
	default:
		ctx, cancel := task.Within(ctx, send.Timeout)
		defer cancel()
		send.Finish(respond.to(ctx, bodies, m))
	}
	return nil
}

// to returns the reply that a Springhare listener would send.
func (a answer) to(ctx context.Context, bodies *codec.Codec, request message.Message) (*amqp.Delivery, error) {
	reply := message.Message{CorrelationID: request.CorrelationID, MessageID: wire.NewID()}
	if err := a(ctx, bodies, request, &reply); err != nil {
		reply.Headers = map[string]any{wire.HeaderFailure: err.Error()}
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", wire.ErrNoReply, err)
	}
	m, err := codec.Publishing(&reply)
	return new(asDelivery("", request.ReplyTo, m)), err
}
