package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/template"
)

// internals are for this module's other packages; see package friend.
type internals struct{}

type access = friend.Access[internals]

var _ = Listener{}.access // Only package friend uses it, which the linter cannot see.

// Spec binds a listener to an application, and describes it to the engine.
func (internals) Spec(l Listener, shared deps.Shared, t *template.Template, middleware []Middleware) (consume.Spec, error) {
	if l.handle == nil {
		return consume.Spec{}, errors.New("a listener must come from Handle, Reply, Batch or Switch")
	}
	if err := l.check(); err != nil {
		return consume.Spec{}, fmt.Errorf("listener %q: %w", cmp.Or(l.name, l.queues[0]), err)
	}
	middleware = slices.Concat(middleware, l.middleware)
	b := &binding{Listener: l, Shared: shared, template: t, chain: l.handle, wrapped: len(middleware) > 0}
	for _, wrap := range slices.Backward(middleware) {
		b.chain = wrap(keepContext(b.chain))
	}

	spec := consume.Spec{Name: l.name, Queues: l.queues, Declares: l.declares, Settings: l.changes, Batch: l.batch, Handle: b.call}
	if spec.ByOrderKey = l.byOrderKey; l.order != nil {
		spec.Key = b.key
	}
	if l.recoverer != nil {
		spec.Recover = func(ctx context.Context, c *consume.Call, cause error) error {
			return l.recoverer(ctx, new(Delivery).fill(b, c), cause)
		}
	}
	if l.replies {
		spec.GaveUp = b.tellRequester
	}
	if l.onIdle != nil {
		spec.OnIdle = func(ctx context.Context, name string, idle time.Duration) {
			l.onIdle(ctx, Idle{Listener: name, For: idle})
		}
	}
	return spec, nil
}

// RetriedInPlace reports whether the handler has had this very delivery before.
func (internals) RetriedInPlace(d *Delivery) bool { return d.attempt().RetriedInPlace() }

// keepContext gives the log the innermost context that middleware has made, which may hold a trace id.
func keepContext(next Handler) Handler {
	return func(ctx context.Context, d *Delivery) error {
		defer func() {
			d.attempt().LogWith(ctx)
			for _, member := range d.batch {
				member.call.LogWith(ctx)
			}
		}()
		return next(ctx, d)
	}
}

func (l *Listener) check() error {
	switch {
	case l.err != nil:
		return l.err
	case l.order != nil && l.order.bodyType != nil && l.order.bodyType != l.bodyType && l.order.bodyType != reflect.TypeFor[[]byte]():
		return fmt.Errorf("OrderBy takes a Message[%s], and the handler a Message[%s]", l.order.bodyType, l.bodyType)
	case l.replyTo != nil && !l.replies:
		return errors.New("SendTo is for a listener that replies")
	}
	return nil
}

// binding is a listener in an application. It turns the engine's calls into deliveries.
type binding struct {
	Listener
	deps.Shared
	template *template.Template
	chain    Handler
	wrapped  bool // there is middleware, which may change a body before it is decoded
}

func (b *binding) call(ctx context.Context, calls []*consume.Call) error {
	if !b.batch {
		return b.chain(ctx, b.delivery(calls[0]))
	}
	members := make([]*Delivery, len(calls))
	for i, c := range calls {
		members[i] = b.delivery(c)
	}
	standIn := new(Delivery).fill(b, calls[0])
	standIn.batch = members
	return b.chain(ctx, standIn)
}

func (b *binding) delivery(c *consume.Call) *Delivery {
	if d, ok := c.Prepared.(*Delivery); ok {
		c.Prepared = nil
		return d
	}
	return b.newDelivery().fill(b, c)
}

// key finds a message's key. The body that was decoded for it serves the first
// call too, unless it was inflated and could fill the memory while it waits.
func (b *binding) key(c *consume.Call) string {
	d := b.newDelivery().fill(b, c)
	key := b.order.key(d)
	if d.decoded && !b.wrapped && d.inflatedBy == 0 {
		c.Prepared = d
	}
	return key
}
