package publish_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a publisher that is connected to a scripted server.
type fixture struct {
	*scripted.Server
	t         *testing.T
	ctx       context.Context
	link      *link.Link
	publisher *publish.Publisher
	conn      *scripted.Conn // the first
}

func start(t *testing.T, options scripted.Options, changes ...func(*link.Options)) *fixture {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	f := &fixture{Server: scripted.Start(t, options), t: t, ctx: ctx}
	o := link.Options{
		Config: config.Default(), Log: slog.New(slog.DiscardHandler), MaxChannels: publish.MaxChannels,
		Prepare: func(context.Context, *link.Session) error { return nil },
	}
	o.Config.Addresses = []string{f.Addr()}
	for _, change := range changes {
		change(&o)
	}
	f.link = link.New(o)
	f.publisher = publish.New(f.link)
	t.Cleanup(func() {
		cancel()
		_ = f.publisher.Close(ctx)
	})
	require.NoError(t, f.link.Start(ctx))
	f.conn = f.Next(scripted.ConnectionOpen).Conn
	return f
}

func message(exchange, body string) *publish.Send {
	return &publish.Send{Exchange: exchange, Mandatory: true, Message: amqp.Publishing{Body: []byte(body)}}
}

func (f *fixture) publish(s *publish.Send) *publish.Send {
	f.t.Helper()
	require.NoError(f.t, f.publisher.Publish(f.ctx, s))
	return s
}

func (f *fixture) send(exchange, body string) error {
	f.t.Helper()
	return f.publish(message(exchange, body)).Wait(f.ctx)
}

func (f *fixture) eventually(condition func() bool) {
	f.t.Helper()
	require.Eventually(f.t, condition, time.Minute, time.Millisecond)
}

func (f *fixture) block() {
	f.conn.Block()
	f.eventually(func() bool { return f.link.Status().Blocked })
}

// bodies returns what has been published so far, and at least n bodies.
func (f *fixture) bodies(n int) (bodies []string) {
	f.eventually(func() bool { return len(f.Calls(scripted.Publish)) >= n })
	for _, call := range f.Calls(scripted.Publish) {
		bodies = append(bodies, string(call.Message.Body))
	}
	return bodies
}

// punish answers a publish of "bad" as told, and confirms the others.
func (f *fixture) punish(answer func(*scripted.Call)) {
	f.On(scripted.Publish, func(c *scripted.Call) {
		if string(c.Message.Body) == "bad" {
			answer(c)
		} else {
			c.Agree()
		}
	})
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
