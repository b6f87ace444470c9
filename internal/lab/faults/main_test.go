package faults_test

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"log"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestMain(m *testing.M) {
	service.Main()
	// The cases mostly wait, so more may run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	brokertest.Main(m)
}

type number = listener.Message[int]

var errBoom = errors.New("boom")

// The settings that declare the queue which most cases use.
const (
	classic = "topology.queues: [{name: work}]\n"
	quorum  = "topology.queues: [{name: work, type: quorum}]\n"
)

// onBothQueueTypes runs a case side by side for each of those.
func onBothQueueTypes(t *testing.T, run func(t *testing.T, work string)) {
	for name, work := range map[string]string{"classic": classic, "quorum": quorum} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, work)
		})
	}
}

// scenario is a vhost of one case. Applications reach it through the proxy, if
// there is one, and the bare client goes straight there.
type scenario struct {
	*testapp.Broker
	*tracker
	t     *testing.T
	admin *broker.Admin
	vhost string
	proxy *proxy.Proxy
	// direct is the URL that bypasses the proxy.
	direct string
}

// newScenario returns a scenario on the shared broker, behind a proxy.
func newScenario(t *testing.T) *scenario {
	return scenarioAt(t, brokertest.Vhost(t), brokertest.Admin(t)).proxied()
}

// scenarioOn returns a scenario on a node of the case's own.
func scenarioOn(t *testing.T, node *broker.Node) *scenario {
	vhost := rand.Text()
	require.NoError(t, node.AddVhost(t.Context(), vhost))
	return scenarioAt(t, node.URL()+vhost, node.Admin)
}

func scenarioAt(t *testing.T, url string, admin *broker.Admin) *scenario {
	return &scenario{Broker: testapp.At(t, url), tracker: new(tracker), t: t, admin: admin, vhost: brokertest.VhostName(t, url), direct: url}
}

func (s *scenario) proxied() *scenario {
	s.proxy, s.URL = proxy.For(s.t, s.direct)
	return s
}

// cut closes the proxy's port, and waits for the application to notice.
func (s *scenario) cut(app *framework.App) {
	s.t.Helper()
	s.proxy.Refuse()
	s.awaitState(app, framework.Reconnecting)
	testapp.Until(s.t, func() bool {
		for _, l := range app.Health().Listeners {
			if l.State != listener.Subscribing {
				return false
			}
		}
		return true
	}, "the listeners to lose their subscriptions")
}

// restore opens the port again, and waits for the application to be ready.
func (s *scenario) restore(app *framework.App) {
	s.t.Helper()
	require.NoError(s.t, s.proxy.Accept())
	s.awaitReady(app)
}

func (s *scenario) awaitReady(app *framework.App) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return app.Health().Ready }, "the application to be ready")
}

func (s *scenario) awaitState(app *framework.App, want framework.ConnectionState) {
	s.t.Helper()
	testapp.Until(s.t, func() bool {
		for _, c := range app.Health().Connections {
			if c.State != want {
				return false
			}
		}
		return true
	}, "every connection to be %s", want)
}

// awaitQueue waits until the queue itself gives these counts.
func (s *scenario) awaitQueue(name string, ready, unacked int) {
	s.t.Helper()
	testapp.Until(s.t, func() bool {
		q, err := s.admin.Queue(s.t.Context(), s.vhost, name)
		return err == nil && q.Ready == ready && q.Unacked == unacked
	}, "%d ready and %d unacked in %s", ready, unacked, name)
}

func (s *scenario) connections() []broker.Connection {
	s.t.Helper()
	all, err := s.admin.Connections(s.t.Context(), s.vhost)
	require.NoError(s.t, err)
	return all
}

func (s *scenario) deleteQueue(name string) {
	s.t.Helper()
	s.Raw(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(name, false, false, false)
		return err
	})
}

func (s *scenario) stop(app *framework.App) {
	s.t.Helper()
	require.NoError(s.t, app.Stop(testapp.Context(s.t)))
}

// lateness is how long after its deadline a call may return on a busy machine.
// A call that ignored the deadline would take ten seconds or more.
const lateness = 5 * time.Second

// byDeadline calls fn with a context that ends after d, and requires it to return by then.
func byDeadline(t *testing.T, d time.Duration, fn func(context.Context) error) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- fn(ctx) }()
	select {
	case err := <-result:
		return err
	case <-time.After(d + lateness):
		require.FailNow(t, "the call outlived its context")
		return nil
	}
}

// hold keeps a handler until gate gives a value or is closed.
func hold(ctx context.Context, gate <-chan struct{}) error {
	select {
	case <-gate:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func reconnects(app *framework.App) (total int) {
	for _, c := range app.Health().Connections {
		total += c.Reconnects
	}
	return total
}

func (s *scenario) awaitLastError(app *framework.App, text string) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return strings.Contains(app.Health().Connections[0].LastError, text) }, "health to mention %q", text)
}
