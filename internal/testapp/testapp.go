// Package testapp is for Springhare's own tests: it builds applications from YAML,
// as a user would, on a vhost of a real broker.
package testapp

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/listener"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 60 * time.Second

// Broker is one test's broker.
type Broker struct {
	t testing.TB
	// URL is where applications connect. The bare client keeps to the first.
	URL    string
	direct string
	Log    Log
}

// New returns a fresh vhost of the shared broker.
func New(t testing.TB) *Broker { return At(t, brokertest.Vhost(t)) }

// At returns the broker at an AMQP URL.
func At(t testing.TB, url string) *Broker {
	r := &Broker{t: t, URL: url, direct: url}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the applications logged:\n" + r.Log.String())
		}
	})
	return r
}

// YAML returns an application.yml that reaches the broker and holds settings,
// which are the lines under spring.rabbitmq and may be indented with tabs.
func (r *Broker) YAML(settings string) string {
	uri, err := amqp.ParseURI(r.URL)
	require.NoError(r.t, err)
	return "spring.rabbitmq:\n" +
		"  addresses: " + net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)) + "\n" +
		"  username: " + strconv.Quote(uri.Username) + "\n" +
		"  password: " + strconv.Quote(uri.Password) + "\n" +
		"  virtual-host: " + strconv.Quote(uri.Vhost) + "\n" +
		"---\nspring.rabbitmq:\n  " + strings.NewReplacer("\n", "\n  ", "\t", "  ").Replace(settings) + "\n"
}

// Source returns the option that loads [Broker.YAML].
func (r *Broker) Source(settings string) config.Option {
	return config.FS(fstest.MapFS{"application.yml": {Data: []byte(r.YAML(settings))}})
}

// Config loads [Broker.YAML].
func (r *Broker) Config(settings string) *config.Config {
	r.t.Helper()
	cfg, err := config.Load(r.Source(settings))
	require.NoError(r.t, err)
	return cfg
}

// Build returns an application that logs to Log, and is stopped when the test ends.
func (r *Broker) Build(cfg *config.Config, opts ...framework.Option) *framework.App {
	r.t.Helper()
	app, err := framework.New(cfg, append([]framework.Option{framework.Logger(r.Log.Logger())}, opts...)...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, app.Stop(context.Background())) })
	return app
}

// Start builds and starts an application.
func (r *Broker) Start(settings string, listeners ...listener.Listener) *framework.App {
	r.t.Helper()
	return r.Run(r.Build(r.Config(settings)), listeners...)
}

// Run adds listeners to an application and starts it.
func (r *Broker) Run(app *framework.App, listeners ...listener.Listener) *framework.App {
	r.t.Helper()
	require.NoError(r.t, app.Listen(listeners...))
	require.NoError(r.t, app.Start(Context(r.t)))
	return app
}

// Raw lends fn a channel of a bare client.
func (r *Broker) Raw(fn func(*amqp.Channel) error) {
	r.t.Helper()
	conn, err := amqp.Dial(r.direct)
	require.NoError(r.t, err)
	defer func() { _ = conn.Close() }()
	ch, err := conn.Channel()
	require.NoError(r.t, err)
	require.NoError(r.t, fn(ch))
}

// Declare declares a durable queue as someone else would.
func (r *Broker) Declare(queue string, arguments amqp.Table) {
	r.t.Helper()
	r.Raw(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
		return err
	})
}

// Publish sends messages to a queue with a bare client, and awaits the confirms.
func (r *Broker) Publish(queue string, messages ...amqp.Publishing) {
	r.t.Helper()
	r.Raw(func(ch *amqp.Channel) error {
		require.NoError(r.t, ch.Confirm(false))
		confirms := make([]*amqp.DeferredConfirmation, len(messages))
		for i, m := range messages {
			var err error
			if confirms[i], err = ch.PublishWithDeferredConfirm("", queue, false, false, m); err != nil {
				return err
			}
		}
		for _, confirm := range confirms {
			require.True(r.t, confirm.Wait())
		}
		return nil
	})
}

// Fill sends the numbers from 0 to n-1 to a queue, as JSON with no properties.
func (r *Broker) Fill(queue string, n int) {
	r.t.Helper()
	messages := make([]amqp.Publishing, n)
	for i := range messages {
		messages[i].Body = []byte(strconv.Itoa(i))
	}
	r.Publish(queue, messages...)
}

// Take waits for a queue to exist and removes n messages from it.
func (r *Broker) Take(queue string, n int) []amqp.Delivery {
	r.t.Helper()
	Until(r.t, func() bool { return r.Ready(queue) >= n }, "%d messages in %s", n, queue)
	taken := make([]amqp.Delivery, n)
	r.Raw(func(ch *amqp.Channel) error {
		for i := range taken {
			d, ok, err := ch.Get(queue, true)
			require.NoError(r.t, err)
			require.True(r.t, ok)
			taken[i] = d
		}
		return nil
	})
	return taken
}

// Ready returns how many messages wait in a queue, or -1 if there is no such queue.
func (r *Broker) Ready(queue string) int {
	ready := -1
	r.Raw(func(ch *amqp.Channel) error {
		if q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil); err == nil {
			ready = q.Messages
		}
		return nil
	})
	return ready
}

// AwaitReady waits until exactly n messages wait in a queue.
func (r *Broker) AwaitReady(queue string, n int) {
	r.t.Helper()
	Until(r.t, func() bool { return r.Ready(queue) == n }, "%d ready in %s", n, queue)
}

// Until waits for a condition.
func Until(t testing.TB, condition func() bool, format string, args ...any) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for "+format, args...)
		}
		time.Sleep(pause)
	}
}

// Next waits for a value.
func Next[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for a %T", *new(T))
		panic("unreachable")
	}
}

// Context returns a context that ends after Patience, or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Log collects log lines as text.
type Log struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

// Logger returns a logger that writes here.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.String()
}

// Count returns how often text has been logged.
func (l *Log) Count(text string) int { return strings.Count(l.String(), text) }
