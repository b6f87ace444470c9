// Package brokertest gives tests a real RabbitMQ.
//
// Most tests call Vhost and share one broker. Tests that break their broker
// call Node or Cluster. With no broker to be had they skip, except under
// make test, where they fail.
package brokertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/springhare/springhare/internal/broker"
)

// shared is the test binary's node, started on first use.
var shared struct {
	once sync.Once
	node *broker.Node
	err  error
}

// Main is a TestMain: it runs the tests, stops the shared node, and fails if
// goroutines are left. Without it, the node goes just after the process does.
func Main(m *testing.M, opts ...goleak.Option) {
	code := m.Run()
	if shared.node != nil {
		shared.node.Stop()
	}
	if code == 0 {
		if err := goleak.Find(opts...); err != nil {
			fmt.Fprintln(os.Stderr, "goleak:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Vhost returns the URL of a new vhost, which is removed when the test ends.
// It is on the shared broker, unless that is a foreign one whose management
// API is not named by SPRINGHARE_TEST_MANAGEMENT; then it is on a throwaway node.
func Vhost(t testing.TB) string {
	t.Helper()
	named, api := os.Getenv(broker.EnvBroker), os.Getenv(broker.EnvManagement)
	if named != "" && api != "" {
		return newVhost(t, named, management{api: api, login: parse(t, named).User})
	}
	address, admin := throwaway(t)
	return newVhost(t, address, admin)
}

// VhostName returns the vhost in a URL, as the methods of Admin take it.
func VhostName(t testing.TB, address string) string {
	t.Helper()
	if name := strings.TrimPrefix(parse(t, address).Path, "/"); name != "" {
		return name
	}
	return "/"
}

// Admin returns the administration of the node that holds the vhosts from
// Vhost. Other tests share that node: raise alarms on one from Node. If the
// vhosts are on a foreign broker, the test is skipped.
func Admin(t testing.TB) *broker.Admin {
	t.Helper()
	if os.Getenv(broker.EnvBroker) != "" && os.Getenv(broker.EnvManagement) != "" {
		unavailable(t, fmt.Errorf("this test looks inside a throwaway node, so unset %s", broker.EnvManagement))
	}
	_, admin := throwaway(t)
	return admin
}

// Node starts a node for this test alone.
func Node(t testing.TB, opts ...broker.Option) *broker.Node {
	t.Helper()
	return Cluster(t, 1, opts...)[0]
}

// Cluster starts a cluster for this test alone.
func Cluster(t testing.TB, size int, opts ...broker.Option) broker.Cluster {
	t.Helper()
	c, err := broker.StartCluster(t.Context(), size, opts...)
	check(t, err)
	t.Cleanup(c.Stop)
	return c
}

// NeedInstallation is for tests that start nodes by other means than Node and
// Cluster. It ends the test as they do if no RabbitMQ is installed.
func NeedInstallation(t testing.TB) {
	t.Helper()
	_, err := broker.Find()
	check(t, err)
}

type vhostAdmin interface {
	AddVhost(ctx context.Context, name string) error
	DeleteVhost(ctx context.Context, name string) error
}

func newVhost(t testing.TB, address string, admin vhostAdmin) string {
	t.Helper()
	u, name := parse(t, address), "test-"+strings.ToLower(rand.Text()[:12])
	check(t, admin.AddVhost(t.Context(), name))
	t.Cleanup(func() {
		if err := admin.DeleteVhost(context.Background(), name); err != nil {
			t.Errorf("remove vhost %s: %v", name, err)
		}
	})
	u.Path, u.RawPath = "/"+name, ""
	return u.String()
}

// throwaway returns the node that make test shares, else this binary's.
func throwaway(t testing.TB) (address string, admin *broker.Admin) {
	t.Helper()
	if named, dir := os.Getenv(broker.EnvBroker), os.Getenv(broker.EnvNode); named != "" && dir != "" {
		admin, err := broker.Attach(dir)
		check(t, err)
		return named, admin
	}
	node := sharedNode(t)
	return node.URL(), node.Admin
}

func sharedNode(t testing.TB) *broker.Node {
	t.Helper()
	shared.once.Do(func() { shared.node, shared.err = broker.Start(context.Background()) })
	check(t, shared.err)
	return shared.node
}

func parse(t testing.TB, address string) *url.URL {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "amqp" && u.Scheme != "amqps") {
		t.Fatalf("%s must be an amqp:// or amqps:// URL", broker.EnvBroker) // the error would show the password
	}
	return u
}

func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, broker.ErrNotInstalled) {
		unavailable(t, fmt.Errorf("%w: `make test` in Springhare's repository installs one", err))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func unavailable(t testing.TB, why error) {
	t.Helper()
	if os.Getenv(broker.EnvRequired) != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}
