package topology

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// Binding is a binding together with its destination.
type Binding struct {
	config.Binding
	Destination string
	ToExchange  bool
}

// into returns the binding as the broker has it, where it leads to the queue q.
func (b Binding) into(q config.Queue) Binding {
	if q.Partitions > 0 && !b.ToExchange {
		b.Destination, b.ToExchange = wire.PartitionExchange(q.Name), true
	}
	return b
}

// Resolve returns a binding as the broker has it: one to a partitioned queue leads to its exchange.
func (r *Registry) Resolve(b Binding) Binding {
	r.mu.Lock()
	defer r.mu.Unlock()
	return b.into(r.queues[b.Destination])
}

// Identity is equal for bindings that the broker takes for the same one.
func (b Binding) Identity() string {
	if len(b.Arguments) == 0 {
		b.Arguments = nil
	}
	return fmt.Sprintf("%q %q %q %t %#v", b.Exchange, b.Key, b.Destination, b.ToExchange, b.Arguments)
}

func (b Binding) same(other Binding) bool { return b.Identity() == other.Identity() }

// Bind makes the binding on the broker.
func (b Binding) Bind(ctx context.Context, s *link.Session) error {
	return b.change(ctx, s, "bind %q to exchange %q", func(ch *amqp.Channel, args amqp.Table) error {
		if b.ToExchange {
			return ch.ExchangeBind(b.Destination, b.Key, b.Exchange, false, args)
		}
		return ch.QueueBind(b.Destination, b.Key, b.Exchange, false, args)
	})
}

// Unbind removes the binding from the broker.
func (b Binding) Unbind(ctx context.Context, s *link.Session) error {
	return b.change(ctx, s, "unbind %q from exchange %q", func(ch *amqp.Channel, args amqp.Table) error {
		if b.ToExchange {
			return ch.ExchangeUnbind(b.Destination, b.Key, b.Exchange, false, args)
		}
		return ch.QueueUnbind(b.Destination, b.Key, b.Exchange, args)
	})
}

func (b Binding) change(ctx context.Context, s *link.Session, what string, fn func(*amqp.Channel, amqp.Table) error) error {
	err := errors.Join(wire.CheckTarget("destination", b.Destination), wire.CheckName("exchange", b.Exchange), wire.CheckName("key", b.Key))
	if err == nil {
		err = Missing(call(ctx, s, b.Arguments, fn))
	}
	return describe(err, what, b.Destination, b.Exchange)
}
