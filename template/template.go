package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// Template is a service's way to the broker. It is safe for concurrent use.
type Template struct {
	access
	settings   config.Template
	poller     *consume.Poller
	transport  transport.Transport
	topology   *topology.Registry
	codec      *codec.Codec
	telemetry  deps.Telemetry // nil without
	middleware []Middleware   // with that of telemetry first
	send       Sender         // sendAndWait inside the middleware
	log        *logs.Throttle

	chains    task.Group // the middleware of asynchronous sends
	outcomes  outcomeQueue
	unclaimed unclaimed
}

func (t *Template) close(ctx context.Context) error {
	t.poller.Flush(ctx)
	err := t.transport.Close(ctx)
	t.poller.Close()
	t.chains.Close()
	if t.chains.Wait(ctx) != nil {
		err = errors.Join(err, errors.New("send middleware is still running"))
	}
	t.unclaimed.close()
	t.log.Flush()
	return err
}

// Send sends body and returns once the broker has confirmed it. A string travels
// as text, a []byte as it is, nil as an empty body and anything else as JSON.
// The exchange "" routes to the queue that key names.
//
// During an outage Send waits, and resends a message that may not have arrived,
// until the context or template.send-timeout ends.
func (t *Template) Send(ctx context.Context, exchange, key string, body any, opts ...Option) error {
	if !t.settings.Confirm {
		p := t.SendAsync(ctx, exchange, key, body, opts...)
		if p.refused {
			return p.Wait(ctx)
		}
		return nil
	}
	out, err := t.compose(exchange, key, body, opts)
	switch {
	case err != nil:
	case len(t.middleware) == 0:
		err = t.sendAndWait(ctx, &out)
	default:
		wrapped := new(out) // so that out needs no allocation
		return failed("send", wrapped, t.send(ctx, wrapped))
	}
	return failed("send", &out, err)
}

// SendDefault is [Template.Send] to template.exchange with template.routing-key.
func (t *Template) SendDefault(ctx context.Context, body any, opts ...Option) error {
	return t.Send(ctx, t.settings.Exchange, t.settings.RoutingKey, body, opts...)
}

func (t *Template) sendAndWait(ctx context.Context, out *Outgoing) error {
	s, err := t.publish(ctx, out, nil)
	if err != nil {
		return err
	}
	return s.Wait(ctx)
}

// wrap puts the middleware around send, the first outermost.
func (t *Template) wrap(send Sender) Sender {
	for _, middleware := range slices.Backward(t.middleware) {
		send = middleware(send)
	}
	return send
}

// compose applies the settings and options, and encodes the body.
func (t *Template) compose(exchange, key string, body any, opts []Option) (Outgoing, error) {
	out := Outgoing{Mandatory: t.settings.Mandatory, batching: t.settings.BatchSize > 1}
	out.Exchange, out.RoutingKey, out.Persistent = exchange, key, t.settings.Persistent
	if len(opts) > 0 {
		changed := new(out) // only options need it on the heap
		for _, opt := range opts {
			opt(changed)
		}
		out = *changed
	}
	if out.MessageID == "" && t.settings.MessageIDs {
		out.ownID = wire.NewID()
		out.MessageID = out.ownID
	}
	_, out.borrowed = body.([]byte)
	if err := t.codec.Encode(body, &out.Message); err != nil {
		return out, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return out, nil
}

// publish hands a message to the transport, unless it is past a limit.
func (t *Template) publish(ctx context.Context, out *Outgoing, onDone func(error)) (*publish.Send, error) {
	s := &publish.Send{
		Exchange: out.Exchange, Key: out.RoutingKey, Mandatory: out.Mandatory, Delay: out.Delay,
		Timeout: t.settings.SendTimeout, Request: out.request, Borrowed: out.borrowed, OnDone: onDone,
	}
	if out.request {
		s.Timeout = max(t.settings.ReplyTimeout, 0)
	}
	if err := t.fill(s, out); err != nil {
		return nil, err
	}
	return s, t.transport.Publish(ctx, s)
}

// fill gives a send its message as that travels, and checks the limits.
func (t *Template) fill(s *publish.Send, out *Outgoing) (err error) {
	if s.Message, err = codec.Publishing(&out.Message); err == nil {
		s.Message.CorrelationId = cmp.Or(out.answers, out.CorrelationID)
		if out.request {
			wire.MarkRequest(&s.Message, out.Expiration)
		}
		if s.Batchable = out.batchable(); !s.Batchable { // a batch is compressed as a whole
			wire.Compress(&s.Message, string(t.settings.Compression))
		}
		err = t.checkLimits(s)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

func (t *Template) checkLimits(s *publish.Send) error {
	headers, headerLimit := wire.HeaderSize(&s.Message), wire.HeaderLimit(t.transport.FrameSize())
	switch {
	case int64(len(s.Message.Body)) > t.settings.MaxMessageSize:
		return fmt.Errorf("the body is %d bytes long, and template.max-message-size is %d", len(s.Message.Body), t.settings.MaxMessageSize)
	case headers > headerLimit:
		return fmt.Errorf("the headers take %d bytes, and the limit is %d", headers, headerLimit)
	case s.Delay > topology.MaxDelay:
		return fmt.Errorf("the delay %s is longer than 48 days", s.Delay)
	case s.Delay > 0 && s.Message.Expiration != "":
		return errors.New("a delayed message cannot have an expiration; give its queue a message-ttl")
	case s.Delay > 0 && s.Request:
		return errors.New("a request cannot be delayed")
	case s.Delay > 0: // the broker is asked for its exchange, or for "" its queue
		return wire.CheckName("destination", cmp.Or(s.Exchange, s.Key))
	}
	return nil
}
