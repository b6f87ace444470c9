package template

import (
	"context"

	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/logs"
)

// internals are for this module's other packages; see package friend.
type internals struct{}

type access = friend.Access[internals]

var _ = new(Template).access // Only package friend uses it, which the linter cannot see.

// New returns a template, and the function that flushes it and closes its transport.
func (internals) New(shared deps.Shared, middleware []Middleware) (*Template, func(context.Context) error) {
	t := &Template{
		settings:  shared.Config.Template,
		transport: shared.Transport, topology: shared.Topology, codec: shared.Codec,
		poller: consume.NewPoller(shared), middleware: middleware, log: logs.NewThrottle(shared.Log),
	}
	if t.telemetry = shared.Telemetry; t.telemetry != nil {
		t.middleware = append([]Middleware{t.observeSends}, middleware...)
	}
	t.send, t.unclaimed.log = t.wrap(t.sendAndWait), t.log
	return t, t.close
}

// Answering gives a reply a correlation id that no other option and no middleware can change.
func (internals) Answering(id string) Option {
	return func(o *Outgoing) { o.CorrelationID, o.answers = id, id }
}
