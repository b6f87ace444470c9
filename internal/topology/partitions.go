package topology

import (
	"context"
	"errors"
	"fmt"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// A partitioned queue is a headers exchange, which takes the queue's bindings,
// and a quorum queue for each partition. A message with no order key falls
// through its alternate exchange into the first partition.
//
// The queue's own name belongs to its entrance: a queue that holds nothing, and
// passes what is sent to it through the default exchange on to the headers exchange.

// Partitions returns the queues of a partitioned queue of the topology in order, or nil.
func (r *Registry) Partitions(name string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return wire.PartitionQueues(name, r.queues[name].Partitions)
}

// PartitionExchange returns the exchange of a partitioned queue of the topology, or "".
func (r *Registry) PartitionExchange(name string) string { return (*r.entrances.Load())[name] }

func (r *Registry) indexPartitions() {
	entrances := map[string]string{}
	r.partitionOf = map[string]string{}
	for name, q := range r.queues {
		for _, partition := range wire.PartitionQueues(name, q.Partitions) {
			r.partitionOf[partition], entrances[name] = name, wire.PartitionExchange(name)
		}
	}
	r.entrances.Store(&entrances)
}

// listedName returns the name under which the topology has a queue or a partition.
func (r *Registry) listedName(queue string) string {
	if name, ok := r.partitionOf[queue]; ok {
		return name
	}
	return queue
}

// asPartition adds the settings that each partition has, if q is partitioned.
func asPartition(q config.Queue) config.Queue {
	if q.Partitions > 0 {
		q.Type, q.SingleActiveConsumer, q.Partitions, q.Bindings = config.Quorum, true, 0, nil
		arguments := map[string]any{argDeliveryLimit: raisedDeliveryLimit}
		maps.Copy(arguments, q.Arguments)
		q.Arguments = arguments
	}
	return q
}

// partitionPlan is all of a partitioned queue but its entrance, its bindings and its parking queue.
func partitionPlan(q config.Queue) Plan {
	exchange, unkeyed := wire.PartitionExchange(q.Name), wire.UnkeyedExchange(q.Name, q.Partitions)
	t := config.Topology{Exchanges: []config.Exchange{
		{Name: exchange, Type: amqp.ExchangeHeaders, Arguments: map[string]any{"alternate-exchange": unkeyed}},
		{Name: unkeyed, Type: amqp.ExchangeFanout, Internal: true},
		{Name: wire.MembersExchange(q.Name), Type: amqp.ExchangeFanout},
	}}
	arguments := Arguments(asPartition(q), true) // under q's name, so that all dead-letter to one parking queue
	for i, name := range wire.PartitionQueues(q.Name, q.Partitions) {
		bindings := []config.Binding{{Exchange: exchange, Arguments: map[string]any{wire.PartitionHeader(q.Partitions): i}}}
		if i == 0 {
			bindings = append(bindings, config.Binding{Exchange: unkeyed})
		}
		t.Queues = append(t.Queues, config.Queue{Name: name, Arguments: maps.Clone(arguments), Bindings: bindings})
	}
	return PlanOf(t)
}

func entranceQueue(name string) config.Queue {
	q := config.Queue{Name: name, Type: config.Quorum, Arguments: deadLetterTo(wire.PartitionExchange(name))}
	q.Arguments[argMessageTTL] = 0
	return q
}

// declarePartitioned declares the entrance last, so that it never passes a message to an exchange with no bindings.
func (p Plan) declarePartitioned(ctx context.Context, s *link.Session, q config.Queue) error {
	lacks := func(exchange string) bool { return isAbsent(InspectExchange(ctx, s, exchange)) }
	if QueueExists(ctx, s, q.Name) == nil && lacks(wire.PartitionExchange(q.Name)) && lacks(wire.UnkeyedExchange(q.Name, q.Partitions)) {
		return countError(0, q.Partitions)
	}
	parts := partitionPlan(q)
	parts.registry = p.registry
	// This exchange names the count, so the broker refuses a second count here.
	err := p.declareExchange(ctx, s, parts.exchanges[0])
	if differingArgument(err) != "" {
		if count, _ := PartitionCount(ctx, s, q.Name); count > 0 && count != q.Partitions {
			return countError(count, q.Partitions)
		}
	}
	if err == nil && comesWithParking(q) {
		err = EnsureParking(ctx, s, q.Name, true)
	}
	if err == nil {
		err = parts.Declare(ctx, s)
	}
	if err == nil {
		err = Plan{registry: p.registry}.declareQueue(ctx, s, entranceQueue(q.Name))
	}
	return err
}

// PartitionCount returns how many partitions a queue has in the broker. It is 0
// if the queue is plain or missing, or if the user may not ask.
func PartitionCount(ctx context.Context, s *link.Session, queue string) (int, error) {
	if closesOverRefusal(s, queue, roomInNotFound) { // no listener takes such a name
		return 0, nil
	}
	err := InspectExchange(ctx, s, wire.PartitionExchange(queue))
	if errors.Is(err, wire.ErrNoExchange) {
		return 0, nil
	}
	for count := 2; count <= wire.MaxPartitions && (err == nil || wire.Refusal(err)); count *= 2 {
		if err = InspectExchange(ctx, s, wire.UnkeyedExchange(queue, count)); err == nil {
			return count, nil
		}
	}
	if wire.Refusal(err) {
		return 0, nil
	}
	return 0, err
}

// ExchangeTo returns the exchange for a send to a queue's name: that of its partitions,
// if it has those in the broker and the user may write there, and else "". A full partition
// then refuses the send, where the entrance would confirm it and keep it out of sight.
func ExchangeTo(ctx context.Context, s *link.Session, queue string) (string, error) {
	exchange := wire.PartitionExchange(queue)
	if count, err := PartitionCount(ctx, s, queue); count == 0 {
		return "", err
	}
	if may, err := MayWrite(ctx, s, exchange); !may {
		return "", err
	}
	return exchange, nil
}

// Delete deletes a queue that has count partitions, which may be 0. Its parking queue stays.
func Delete(ch *amqp.Channel, queue string, count int) error {
	for _, name := range append([]string{queue}, wire.PartitionQueues(queue, count)...) {
		if _, err := ch.QueueDelete(name, false, false, false); err != nil || count == 0 {
			return err
		}
	}
	for _, name := range []string{wire.MembersExchange(queue), wire.PartitionExchange(queue), wire.UnkeyedExchange(queue, count)} {
		if err := ch.ExchangeDelete(name, false, false); err != nil {
			return err
		}
	}
	return nil
}

func countError(broker, topology int) error {
	return fmt.Errorf("the queue has %d partitions in the broker and %d in the topology; "+
		"correct the topology, or change the count with `springhare topology move`", broker, topology)
}
