// Package assembly holds what an application is built from. Package framework's
// options fill it in, and those of its subpackages reach the parts that
// applications have no use for.
package assembly

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/relay"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// Plan is the sum of an application's options.
type Plan struct {
	Log               *slog.Logger
	Topologies        []config.Topology
	Converters        map[string]message.Converter
	HandlerMiddleware []listener.Middleware
	SendMiddleware    []template.Middleware
	TLS               *tls.Config
	Credentials       func(context.Context) (link.Credentials, error)
	LateListeners     bool

	// Transport makes the transport, which is RabbitMQ unless an option replaces this.
	Transport func(link.Options, *topology.Registry) transport.Transport
	// These go to the listeners; see [consume.Environment].
	Until     func(time.Time) time.Duration
	Observers []func(consume.Event)
	Telemetry deps.Telemetry
	// Outboxes each join the application, and return the relay that it is to run.
	Outboxes []func(deps.Shared, *template.Template) (*relay.Relay, error)
	// Attach functions run once the application is built. Each returns what undoes it at the stop.
	Attach []func(Gauges) (detach func(), err error)
}

// Gauges read the state of a built application.
type Gauges struct {
	Addresses   []string
	Connections func() []link.Status
	Listeners   func() []listener.Status
	Relays      []*relay.Relay
}
