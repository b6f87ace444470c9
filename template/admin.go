package template

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// Admin changes and inspects the broker's topology. What it declares and binds
// is declared again after a reconnect, until it deletes or unbinds it.
type Admin struct{ t *Template }

// Admin returns the template's administrator.
func (t *Template) Admin() Admin { return Admin{t} }

// QueueInfo is the state of a queue.
type QueueInfo struct {
	// Ready counts the messages that no consumer holds.
	Ready     int
	Consumers int
}

// Declare declares exchanges, queues and their bindings.
func (a Admin) Declare(ctx context.Context, t config.Topology) error {
	if err := t.Validate(); err != nil {
		return err
	}
	err := a.call(ctx, func(s *link.Session) error { return a.t.topology.PlanOf(t).Declare(ctx, s) })
	if err == nil {
		err = a.t.topology.Add(t)
	}
	return err
}

// Bind routes messages from an exchange to a queue.
func (a Admin) Bind(ctx context.Context, queue string, b config.Binding) error {
	return a.change(ctx, topology.Binding{Binding: b, Destination: queue}, topology.Binding.Bind, a.t.topology.Bind)
}

// Unbind undoes [Admin.Bind], or a binding of the topology.
func (a Admin) Unbind(ctx context.Context, queue string, b config.Binding) error {
	return a.change(ctx, topology.Binding{Binding: b, Destination: queue}, topology.Binding.Unbind, a.t.topology.Unbind)
}

// BindExchange routes messages from the binding's exchange to another.
func (a Admin) BindExchange(ctx context.Context, exchange string, b config.Binding) error {
	return a.change(ctx, topology.Binding{Binding: b, Destination: exchange, ToExchange: true}, topology.Binding.Bind, a.t.topology.Bind)
}

// UnbindExchange undoes [Admin.BindExchange], or a binding of the topology.
func (a Admin) UnbindExchange(ctx context.Context, exchange string, b config.Binding) error {
	return a.change(ctx, topology.Binding{Binding: b, Destination: exchange, ToExchange: true}, topology.Binding.Unbind, a.t.topology.Unbind)
}

func (a Admin) change(ctx context.Context, b topology.Binding, apply func(topology.Binding, context.Context, *link.Session) error, remember func(topology.Binding)) error {
	return a.call(ctx, func(s *link.Session) error {
		return a.t.topology.InTurn(ctx, func() error {
			err := apply(a.t.topology.Resolve(b), ctx, s)
			if err == nil {
				remember(b)
			}
			return err
		})
	})
}

// DeleteExchange deletes an exchange and its bindings. A missing one is no error.
func (a Admin) DeleteExchange(ctx context.Context, name string) error {
	a.t.topology.RemoveExchange(name)
	return a.delete(ctx, "delete exchange", name, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}

// DeleteQueue deletes a queue with its messages, and with its partitions if the
// topology gives it any. A missing one is no error.
func (a Admin) DeleteQueue(ctx context.Context, name string) error {
	partitions := len(a.t.topology.Partitions(name))
	a.t.topology.RemoveQueue(name) // first, or a listener would bring it back
	return a.delete(ctx, "delete queue", name, func(ch *amqp.Channel) error { return topology.Delete(ch, name, partitions) })
}

func (a Admin) delete(ctx context.Context, what, name string, calls func(*amqp.Channel) error) error {
	return a.named(ctx, what, name, func(s *link.Session) error {
		return a.t.topology.InTurn(ctx, func() error { return s.Call(ctx, calls) })
	})
}

// Purge deletes the ready messages of a queue, and returns how many there were.
func (a Admin) Purge(ctx context.Context, queue string) (int, error) {
	var total int
	err := a.named(ctx, "purge queue", queue, func(s *link.Session) error {
		if err := topology.RefuseStream(ctx, s, a.holders(queue)[0]); err != nil {
			return err
		}
		for _, name := range a.holders(queue) {
			var n int
			err := s.Call(ctx, func(ch *amqp.Channel) (err error) {
				n, err = ch.QueuePurge(name, false)
				return err
			})
			if err != nil {
				return topology.Missing(err)
			}
			total += n
		}
		return nil
	})
	return total, err
}

// Inspect returns the depth and consumers of a queue, or an [ErrNoQueue]. For a
// partitioned queue of the topology they are the sums over its partitions.
func (a Admin) Inspect(ctx context.Context, queue string) (QueueInfo, error) {
	var info QueueInfo
	err := a.named(ctx, "inspect queue", queue, func(s *link.Session) error {
		info = QueueInfo{}
		for _, name := range a.holders(queue) {
			q, err := topology.Inspect(ctx, s, name)
			if err != nil {
				return err
			}
			info.Ready, info.Consumers = info.Ready+q.Messages, info.Consumers+q.Consumers
		}
		return nil
	})
	return info, err
}

// holders returns the queues in which the broker keeps the messages of queue.
func (a Admin) holders(queue string) []string {
	if partitions := a.t.topology.Partitions(queue); partitions != nil {
		return partitions
	}
	return []string{queue}
}

// named makes calls about one queue or exchange.
func (a Admin) named(ctx context.Context, what, name string, calls func(*link.Session) error) error {
	if err := wire.CheckTarget("name", name); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	if err := a.call(ctx, calls); err != nil {
		return fmt.Errorf("%s %q: %w", what, name, err)
	}
	return nil
}

// call waits for a connection as long as a send would, and runs calls on it.
func (a Admin) call(ctx context.Context, calls func(*link.Session) error) error {
	ctx, cancel := context.WithTimeout(ctx, a.t.settings.SendTimeout)
	defer cancel()
	return link.WithinLimit(ctx, a.t.transport.Session, calls)
}
