package listener

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// Case is the handler for one type of message in a [Switch].
type Case struct {
	handle   Handler
	bodyType reflect.Type
	hasFunc  bool
	replies  bool
}

// Cases are handlers by the name of their type.
type Cases map[string]Case

// On returns a case that decodes and handles as [Handle] does.
func On[T any](fn func(context.Context, *Message[T]) error) Case {
	return Case{bodyType: reflect.TypeFor[T](), hasFunc: fn != nil, handle: func(ctx context.Context, d *Delivery) error {
		m, err := decode[T](d)
		if err != nil {
			return err
		}
		return fn(ctx, m)
	}}
}

// Switch returns a listener for a queue with several types of message. It gives
// each to the case that by names, and parks one for which there is no case.
func Switch(queue string, by func(*Delivery) string, cases Cases, opts ...Option) Listener {
	cases = maps.Clone(cases)
	l := Listener{handle: func(ctx context.Context, d *Delivery) error {
		name := by(d)
		c, ok := cases[name]
		if !ok {
			return Reject(fmt.Errorf("no handler for the message type %q", wire.Clip(name, 255)))
		}
		return c.handle(ctx, d)
	}}
	for name, c := range cases {
		l.replies = l.replies || c.replies
		if !c.hasFunc {
			l.err = fmt.Errorf("the function of its case %q is nil", name)
		}
	}
	if len(cases) == 0 {
		l.err = errors.New("it has no cases")
	}
	if l = describe[[]byte](l, queue, by == nil, opts); l.order != nil {
		l.order = orderByCase(by, cases, l.orders)
	}
	return l
}

// orderByCase finds a message's key with the function for its case's type, or else with the last.
func orderByCase(by func(*Delivery) string, cases Cases, orders []*ordering) *ordering {
	return &ordering{key: func(d *Delivery) string {
		bodyType := cases[by(d)].bodyType
		if i := slices.IndexFunc(orders, func(o *ordering) bool { return o.bodyType == bodyType }); i >= 0 {
			return orders[i].key(d)
		}
		return orders[len(orders)-1].key(d)
	}}
}

// ByRoutingKey tells types apart by the routing key that the sender used.
func ByRoutingKey(d *Delivery) string { return d.RoutingKey }

// ByTypeID tells types apart by Spring's __TypeId__ header.
func ByTypeID(d *Delivery) string { return d.HeaderText(message.TypeIDHeader) }

// ByType tells types apart by the type property.
func ByType(d *Delivery) string { return d.Type }

// ByHeader tells types apart by a header. A number or a boolean counts as its text, such as "2" or "true".
func ByHeader(name string) func(*Delivery) string {
	return func(d *Delivery) string {
		value := d.Headers[name]
		if text, ok := wire.Text(value); ok || value == nil {
			return text
		}
		return fmt.Sprint(value)
	}
}
