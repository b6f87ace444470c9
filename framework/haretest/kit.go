package haretest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/internal/assembly"
	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/relay"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
)

// waitLimit bounds every wait. Only a failing test uses it up.
const waitLimit = 30 * time.Second

// bubbleLimit takes its place under synctest, where a sound handler may spend long on its timers.
const bubbleLimit = 24 * time.Hour

// Kit stands in for the broker of one application. It is safe for concurrent
// use, and works inside a testing/synctest bubble if it is made there.
type Kit struct {
	t testing.TB

	mu      sync.Mutex
	changed chan struct{} // closed and replaced at each change
	codec   *codec.Codec  // nil until the application is built
	closed  bool
	relays  []*relay.Relay // of the application's outboxes

	subscriptions []*subscription
	lastTag       uint64
	delivered     map[uint64]*tracked        // by delivery tag, while a listener has them
	receivable    map[string][]amqp.Delivery // by queue, for template.Receive

	sent     []Message[[]byte]
	failures []rule[error]
	answers  []rule[answer]
	routing  *routing // nil unless the kit routes
}

// New returns a kit that reports its misuse to t.
func New(t testing.TB, opts ...Option) *Kit {
	k := &Kit{t: t, changed: make(chan struct{}), delivered: map[uint64]*tracked{}, receivable: map[string][]amqp.Delivery{}}
	for _, opt := range opts {
		opt(k)
	}
	return k
}

// Option makes an application use the kit, and connect to nothing.
func (k *Kit) Option() framework.Option {
	return func(p *assembly.Plan) {
		p.Until = func(time.Time) time.Duration { return 0 }
		p.HandlerMiddleware = slices.Insert(p.HandlerMiddleware, 0, k.aroundHandler)
		p.Observers = append(p.Observers, k.observe)
		p.Attach = append(p.Attach, func(g assembly.Gauges) (func(), error) {
			k.change(func() { k.relays = g.Relays })
			return func() { k.change(func() { k.relays = nil }) }, nil
		})
		p.Transport = func(o link.Options, registry *topology.Registry) transport.Transport {
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.codec != nil {
				k.t.Fatal("haretest: a kit serves one application; call New for another")
			}
			k.codec = codec.New(p.Converters, o.Config.MaxInboundMessageBodySize)
			if k.routing != nil {
				k.routing.registry = registry
			}
			return standIn{k}
		}
	}
}

// Start starts an application that logs to the test and stops with it. Give it
// the option of a [Kit] or a [Broker], and then add listeners with Listen.
func Start(t testing.TB, cfg *config.Config, on framework.Option, opts ...framework.Option) *framework.App {
	t.Helper()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	app, err := framework.New(cfg, append([]framework.Option{framework.Logger(log), framework.LateListeners(), on}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := app.Stop(context.Background()); err != nil {
			t.Error(err)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	if err := app.Start(ctx); err != nil {
		t.Fatal(err)
	}
	return app
}

// change runs fn under the lock, and wakes whoever waits.
func (k *Kit) change(fn func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	fn()
	k.notify()
}

// notify wakes whoever waits. The caller has the lock.
func (k *Kit) notify() {
	close(k.changed)
	k.changed = make(chan struct{})
}

// await reports whether a condition, which runs under the lock, comes true before the context ends.
func (k *Kit) await(ctx context.Context, condition func() bool) bool {
	for {
		k.mu.Lock()
		met, changed := condition(), k.changed
		k.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// converters returns the application's codec.
func (k *Kit) converters() *codec.Codec {
	k.t.Helper()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.codec == nil {
		k.t.Fatal("haretest: no application has been built with the kit's Option")
	}
	return k.codec
}

// awaitOutboxes reports whether their relays have tried to send each committed row before the context ends.
func (k *Kit) awaitOutboxes(ctx context.Context) bool {
	k.mu.Lock()
	relays := k.relays
	k.mu.Unlock()
	for _, r := range relays {
		r.AwaitTried(ctx)
	}
	return ctx.Err() == nil
}

// requireRelayed waits for the outboxes, and fails the test if that takes too long.
func (k *Kit) requireRelayed() {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	if !k.awaitOutboxes(ctx) {
		k.t.Fatalf("haretest: an outbox has not been relayed in %s: a transaction of the test may be holding its database", waitLimit)
	}
}
