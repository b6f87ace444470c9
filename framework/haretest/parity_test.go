package haretest_test

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/framework/internal/assembly"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

type (
	outcomes = []listener.Outcome
	order    = listener.Message[Order]
)

const (
	acked, retried, delayed, requeued = listener.Acked, listener.Retried, listener.Delayed, listener.Requeued
	parked, rejected, recovered       = listener.Parked, listener.Rejected, listener.Recovered
)

// parityCase delivers one message to the queue "in". Its handler may send to "out".
type parityCase struct {
	settings string // under listener.simple
	queue    config.Queue
	body     any
	options  []template.Option
	listener func(*template.Template) listener.Listener

	want   outcomes
	reason string // part of the last attempt's error
	sent   []string
}

func handling(fn func(*order) error, opts ...listener.Option) func(*template.Template) listener.Listener {
	return func(*template.Template) listener.Listener {
		return listener.Handle("in", func(_ context.Context, m *order) error { return fn(m) }, opts...)
	}
}

func failing(times int, opts ...listener.Option) func(*template.Template) listener.Listener {
	return handling(func(m *order) error {
		if m.Attempt <= times {
			return errDown
		}
		return nil
	}, opts...)
}

func sending(key string, opts ...template.Option) func(*template.Template) listener.Listener {
	return func(t *template.Template) listener.Listener {
		return listener.Handle("in", func(ctx context.Context, m *order) error { return t.Send(ctx, "", key, m.Body, opts...) })
	}
}

func replying(err error) func(*template.Template) listener.Listener {
	return func(*template.Template) listener.Listener {
		return listener.Reply("in", func(_ context.Context, m *order) (int, error) { return 2 * m.Body.ID, err })
	}
}

var parityCases = map[string]parityCase{
	"success": {listener: failing(0), want: outcomes{acked}},
	"every property": {
		options: []template.Option{
			template.Header("n", 7), template.Header("tags", []string{"a"}), template.CorrelationID("c"), template.Type("t"),
			template.AppID("app"), template.Priority(3), template.Persistent(false), template.Expiration(time.Hour),
			template.Timestamp(time.Unix(1700000000, 5e8)), template.ContentType("application/xml"),
		},
		settings: "retry: {delays: [10ms]}", listener: failing(1), want: outcomes{delayed, acked},
	},
	"requeued until it works": {listener: failing(2), want: outcomes{requeued, requeued, acked}},
	"requeued, then parked":   {settings: "max-deliveries: 3", listener: failing(9), want: outcomes{requeued, requeued, parked}, reason: "down"},
	"on a quorum queue": {
		settings: "max-deliveries: 3", queue: config.Queue{Type: config.Quorum},
		listener: failing(9), want: outcomes{requeued, requeued, parked}, reason: "down",
	},
	"retried in place": {
		settings: "retry: {enabled: true, initial-interval: 1ms}",
		listener: failing(9), want: outcomes{retried, retried, parked}, reason: "down",
	},
	"delayed, then parked": {
		settings: "retry: {delays: [10ms, 20ms]}", listener: failing(9), want: outcomes{delayed, delayed, parked}, reason: "down",
	},
	"an empty body is delayed": {
		settings: "retry: {delays: [10ms]}", body: []byte{}, want: outcomes{delayed, parked}, reason: "down",
		listener: func(*template.Template) listener.Listener {
			return listener.Handle("in", func(context.Context, *listener.Message[[]byte]) error { return errDown })
		},
	},
	"ordered":     {listener: failing(2, listener.OrderBy(func(*order) string { return "k" })), want: outcomes{retried, retried, acked}},
	"rejection":   {listener: handling(func(*order) error { return listener.Reject(errDown) }), want: outcomes{parked}, reason: "down"},
	"undecodable": {body: []byte("{"), listener: failing(0), want: outcomes{parked}, reason: "cannot decode"},
	"panic": {
		settings: "default-requeue-rejected: false",
		listener: handling(func(*order) error { panic("oops") }), want: outcomes{parked}, reason: "panic: oops",
	},
	"own dead-letter exchange": {
		settings: "max-deliveries: 1", queue: config.Queue{Arguments: map[string]any{"x-dead-letter-exchange": "amq.fanout"}},
		listener: failing(9), want: outcomes{rejected}, reason: "down",
	},
	"recoverer": {
		settings: "max-deliveries: 1", want: outcomes{recovered}, reason: "down",
		listener: failing(9, listener.Recover(func(context.Context, *listener.Delivery, error) error { return nil })),
	},
	"manual ack": {settings: "acknowledge-mode: manual", listener: handling(func(m *order) error { return m.Ack() }), want: outcomes{acked}},
	"manual nack": {
		settings: "acknowledge-mode: manual", want: outcomes{requeued, parked}, reason: "Nack",
		listener: handling(func(m *order) error { return m.Nack(m.Attempt == 1) }),
	},
	"batch": {
		settings: "batch-timeout: 10ms, max-deliveries: 2", want: outcomes{requeued, parked}, reason: "down",
		listener: func(*template.Template) listener.Listener {
			return listener.Batch("in", func(_ context.Context, batch []*order) error {
				batch[0].Fail(errDown)
				return nil
			})
		},
	},
	"send":         {listener: sending("out"), want: outcomes{acked}, sent: []string{`{"ID":21}`}},
	"delayed send": {listener: sending("out", template.Delay(time.Millisecond)), want: outcomes{acked}, sent: []string{`{"ID":21}`}},
	"unroutable send": {
		settings: "max-deliveries: 2", listener: sending("nowhere"), want: outcomes{requeued, parked}, reason: template.ErrUnroutable.Error(),
	},
	"unroutable send, not mandatory": {listener: sending("nowhere", template.Mandatory(false)), want: outcomes{acked}},
	"reply":                          {options: []template.Option{template.ReplyTo("out")}, listener: replying(nil), want: outcomes{acked}, sent: []string{"42"}},
	"reply with no address":          {listener: replying(nil), want: outcomes{parked}, reason: "no reply-to"},
}

// story is all that a service and its operator can see of one message.
type story struct {
	Calls    []call
	Outcomes outcomes
	Reason   string
	Sent     []string
	Parked   []message.Message
}

type call struct {
	message.Message
	Attempt     int
	Redelivered bool
}

func TestKitAndBrokerAgree(t *testing.T) {
	for name, c := range parityCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.options = append(c.options, template.MessageID("m1")); c.body == nil {
				c.body = Order{21}
			}
			onKit := c.onKit(t)
			assert.Equal(t, c.want, onKit.Outcomes)
			assert.Equal(t, c.sent, onKit.Sent)
			assert.Contains(t, onKit.Reason, c.reason)
			assert.Equal(t, c.reason == "", onKit.Reason == "")
			t.Run("broker", func(t *testing.T) { assert.Equal(t, onKit, c.onBroker(t)) })
		})
	}
}

func (c parityCase) start(t *testing.T, s *story, on framework.Option, more ...framework.Option) *template.Template {
	c.queue.Name = "in"
	var mu sync.Mutex
	record := func(next listener.Handler) listener.Handler {
		return func(ctx context.Context, d *listener.Delivery) error {
			mu.Lock()
			s.Calls = append(s.Calls, call{essence(d.Message), d.Attempt, d.Redelivered})
			mu.Unlock()
			return next(ctx, d)
		}
	}
	app := haretest.Start(t, load(t, fmt.Sprintf("listener.simple: {requeue-delay: 1ms, %s}", c.settings)), on, append(more,
		framework.HandlerMiddleware(record), framework.Topology(config.Topology{Queues: []config.Queue{c.queue, {Name: "out"}}}))...)
	require.NoError(t, app.Listen(c.listener(app.Template())))
	return app.Template()
}

func (c parityCase) onKit(t *testing.T) (s story) {
	kit := haretest.New(t)
	kit.FailSends("", "nowhere", template.ErrUnroutable)
	tmpl := c.start(t, &s, kit.Option())

	result := kit.Deliver("in", c.body, c.options...)
	s.Outcomes = result.Outcomes()
	assert.Equal(t, s.Outcomes[len(s.Outcomes)-1], result.Outcome)
	if result.Err != nil {
		s.Reason = result.Err.Error()
	}
	for _, m := range haretest.Sent[string](kit, "", "out") {
		s.Sent = append(s.Sent, m.Body)
	}
	if result.Outcome == parked {
		s.Parked = append(s.Parked, take(t, tmpl, "in.dlq"))
	}
	return s
}

func (c parityCase) onBroker(t *testing.T) (s story) {
	heard := make(chan haretest.Attempt, 100)
	tmpl := c.start(t, &s, haretest.Broker(t).Option(), func(p *assembly.Plan) {
		p.Observers = append(p.Observers, func(e consume.Event) {
			heard <- haretest.Attempt{Outcome: e.Outcome, Err: e.Cause}
		})
	})

	require.NoError(t, tmpl.Send(t.Context(), "", "in", c.body, c.options...))
	last := haretest.Attempt{Outcome: retried}
	for last.Outcome == retried || last.Outcome == requeued || last.Outcome == delayed {
		last = testapp.Next(t, heard)
		s.Outcomes = append(s.Outcomes, last.Outcome)
	}
	if last.Err != nil {
		s.Reason = last.Err.Error()
	}
	for range c.sent {
		s.Sent = append(s.Sent, string(take(t, tmpl, "out").Raw))
	}
	if last.Outcome == parked {
		s.Parked = append(s.Parked, take(t, tmpl, "in.dlq"))
	}
	return s
}

func take(t *testing.T, tmpl *template.Template, queue string) (m message.Message) {
	found, err := template.Receive(t.Context(), tmpl, queue, func(_ context.Context, r *template.Received[[]byte]) error {
		m = essence(r.Message)
		return nil
	}, template.WaitUpTo(testapp.Patience))
	require.NoError(t, err)
	require.True(t, found)
	return m
}

// essence returns a message without the broker's own headers and those that differ from run to run.
func essence(m message.Message) message.Message {
	headers := map[string]any{}
	maps.Copy(headers, m.Headers)
	maps.DeleteFunc(headers, func(name string, _ any) bool {
		return wire.Bookkeeping(name) || name == wire.HeaderParkedAt || name == wire.HeaderStackTrace
	})
	m.Headers, m.Raw = headers, append([]byte{}, m.Raw...)
	return m
}

func TestRequestsAgree(t *testing.T) {
	double := func(o Order) (int, error) {
		if o.ID < 0 {
			return 0, listener.Reject(errDown)
		}
		return 2 * o.ID, nil
	}
	const settings = "topology.queues: [{name: double}]"
	for name, connect := range map[string]func(*testing.T) *template.Template{
		"kit": func(t *testing.T) *template.Template {
			kit, app := start(t, settings)
			kit.FailSends("", "nowhere", template.ErrUnroutable)
			haretest.Answer(kit, "", "double", func(_ context.Context, m *haretest.Message[Order]) (int, error) { return double(m.Body) })
			return app.Template()
		},
		"broker": func(t *testing.T) *template.Template {
			app := haretest.Start(t, load(t, settings), haretest.Broker(t).Option())
			require.NoError(t, app.Listen(listener.Reply("double", func(_ context.Context, m *order) (int, error) { return double(m.Body) })))
			return app.Template()
		},
	} {
		t.Run(name, func(t *testing.T) {
			tmpl := connect(t)
			n, err := template.Request[int](t.Context(), tmpl, "", "double", Order{21})
			require.NoError(t, err)
			assert.Equal(t, 42, n)

			_, err = template.Request[int](t.Context(), tmpl, "", "double", Order{-1})
			var remote *template.RemoteError
			require.ErrorAs(t, err, &remote)
			assert.Equal(t, errDown.Error(), remote.Reason)

			_, err = template.Request[int](t.Context(), tmpl, "", "nowhere", Order{1})
			assert.ErrorIs(t, err, template.ErrUnroutable)
		})
	}
}
