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
	session, err := a.session(ctx)
	if err == nil {
		err = a.t.topology.PlanOf(t).Declare(ctx, session)
	}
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
	session, err := a.session(ctx)
	if err == nil {
		err = apply(a.t.topology.Resolve(b), ctx, session)
	}
	if err == nil {
		remember(b)
	}
	return err
}

// DeleteExchange deletes an exchange and its bindings. A missing one is no error.
func (a Admin) DeleteExchange(ctx context.Context, name string) error {
	a.t.topology.RemoveExchange(name)
	_, err := named(ctx, a, "delete exchange", name, func(ch *amqp.Channel) (int, error) { return 0, ch.ExchangeDelete(name, false, false) })
	return err
}

// DeleteQueue deletes a queue with its messages, and with its partitions if the
// topology gives it any. A missing one is no error.
func (a Admin) DeleteQueue(ctx context.Context, name string) error {
	partitions := len(a.t.topology.Partitions(name))
	a.t.topology.RemoveQueue(name) // first, or a listener would bring it back
	_, err := named(ctx, a, "delete queue", name, func(ch *amqp.Channel) (int, error) { return 0, topology.Delete(ch, name, partitions) })
	return err
}

// Purge deletes the ready messages of a queue, and returns how many there were.
func (a Admin) Purge(ctx context.Context, queue string) (int, error) {
	return named(ctx, a, "purge queue", queue, func(ch *amqp.Channel) (total int, err error) {
		for _, name := range a.holders(queue) {
			n, err := ch.QueuePurge(name, false)
			if err != nil {
				return 0, topology.Missing(err)
			}
			total += n
		}
		return total, nil
	})
}

// Inspect returns the depth and consumers of a queue, or an [ErrNoQueue]. For a
// partitioned queue of the topology they are the sums over its partitions.
func (a Admin) Inspect(ctx context.Context, queue string) (QueueInfo, error) {
	return named(ctx, a, "inspect queue", queue, func(ch *amqp.Channel) (info QueueInfo, err error) {
		for _, name := range a.holders(queue) {
			q, err := ch.QueueDeclarePassive(name, false, false, false, false, nil)
			if err != nil {
				return QueueInfo{}, topology.Missing(err)
			}
			info.Ready, info.Consumers = info.Ready+q.Messages, info.Consumers+q.Consumers
		}
		return info, nil
	})
}

// holders returns the queues in which the broker keeps the messages of queue.
func (a Admin) holders(queue string) []string {
	if partitions := a.t.topology.Partitions(queue); partitions != nil {
		return partitions
	}
	return []string{queue}
}

// named makes one call about a queue or an exchange.
func named[R any](ctx context.Context, a Admin, what, name string, call func(*amqp.Channel) (R, error)) (R, error) {
	var result, none R
	if err := wire.CheckName("name", name); err != nil {
		return none, fmt.Errorf("%s: %w", what, err)
	}
	session, err := a.session(ctx)
	if err == nil {
		err = session.Call(ctx, func(ch *amqp.Channel) (err error) {
			result, err = call(ch)
			return err
		})
	}
	if err != nil {
		return none, fmt.Errorf("%s %q: %w", what, name, err)
	}
	return result, nil
}

// session waits for a connection as long as a send would.
func (a Admin) session(ctx context.Context) (*link.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, a.t.settings.SendTimeout)
	defer cancel()
	return a.t.transport.Session(ctx)
}
