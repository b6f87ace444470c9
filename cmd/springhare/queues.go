package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/springhare/springhare/cmd/springhare/internal/parked"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// The states of a queue.
const (
	stateOK          = "ok"
	stateMissing     = "missing"
	stateUnavailable = "unavailable"
	stateExclusive   = "exclusive" // to another connection, which alone may ask about it
)

// queueState is one row of queues.
type queueState struct {
	Name      string `json:"name"`
	State     string `json:"state"`
	Ready     int    `json:"ready"`
	Consumers int    `json:"consumers"`
	Parked    int    `json:"parked"`
	// Stuck counts the messages that the broker has failed to pass on, which only the management API tells.
	Stuck int `json:"stuck,omitzero"`
	// Partitions are those of a partitioned queue, whose Ready is their sum. Each replica counts as one consumer.
	Partitions []partitionState `json:"partitions,omitzero"`
}

type partitionState struct {
	Name      string `json:"name"`
	Ready     int    `json:"ready"`
	Consumers int    `json:"consumers"`
	// Owner is the tag of the active consumer, which only the management API tells.
	Owner string `json:"owner,omitzero"`
}

func newQueuesCommand(g *globals) *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "queues [QUEUE...]",
		Short: "Show depth, consumers and parked count of queues",
		Long: `Show depth, consumers and parked count of the topology's queues, or of those named.

READY leaves out the messages that consumers hold. A missing queue makes the
exit status 4, unless it is one that comes and goes with the service.

A partitioned queue has a row for each partition, and with --management its owner.
The row springhare.delay.EXCHANGE has the delayed sends that are due, and those
that were parked because that exchange could not deliver them.

With --management, STUCK counts the delayed sends and retries that the broker could
not deliver while no service was running, and what it keeps for a full partition.
It tries them again every three minutes.`,
		Example: `  springhare queues
  springhare queues orders invoices
  springhare queues --json | jq -r '.[] | select(.parked > 0).name'`,
		Args: checkQueues,
		RunE: action(func(cmd *cobra.Command, names []string) error {
			s, err := g.service()
			if err != nil {
				return err
			}
			states, err := s.queueStates(cmd.Context(), names, address)
			if err != nil {
				return err
			}
			if g.json {
				err = writeJSON(cmd.OutOrStdout(), states)
			} else {
				err = writeQueues(cmd.OutOrStdout(), states)
			}
			for _, q := range states {
				if q.State == stateMissing && !s.topology.Traits(q.Name).Temporary {
					err = errors.Join(err, fmt.Errorf("queue %q: %w", q.Name, wire.ErrNoQueue))
				}
				if q.State == stateUnavailable {
					err = errors.Join(err, fmt.Errorf("queue %q or its parking queue: %w", q.Name, topology.ErrUnavailable))
				}
			}
			return err
		}),
	}
	managementFlag(cmd, &address, "for stuck messages and the owners of partitions")
	return cmd
}

// queueStates inspects the named queues, or else the topology's and its exchanges' delayed sends.
func (s service) queueStates(ctx context.Context, names []string, address string) (states []queueState, err error) {
	var delayed []string
	if len(names) == 0 {
		names, delayed = s.queueNames(), s.topology.DelayTargets()
		if !slices.Contains(delayed, s.Template.Exchange) {
			delayed = append(delayed, s.Template.Exchange)
		}
	}
	if len(names)+len(s.Topology.Exchanges) == 0 {
		return nil, errors.New("the configuration has no topology.queues; name the queues, or point --dir or --file at the service")
	}
	var owners map[string]string
	var deadLettering map[string]int
	client, err := s.management(address)
	if client != nil {
		if owners, err = client.ActiveConsumers(ctx); err == nil {
			deadLettering, err = client.DeadLettering(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	states = []queueState{}
	err = s.connect(ctx, func(b broker) error {
		for _, exchange := range delayed {
			if name := wire.DelayName(exchange); topology.QueueExists(ctx, b.session, wire.ParkingQueue(name)) == nil {
				names = append(names, name)
			}
		}
		for _, name := range names {
			state, err := inspect(ctx, b.session, name)
			if err != nil {
				return err
			}
			for i, partition := range state.Partitions {
				state.Partitions[i].Owner = owners[partition.Name]
			}
			if state.Stuck = stuckFor(name, deadLettering); state.Partitions != nil {
				state.Stuck += deadLettering[name] // its entrance
			}
			states = append(states, state)
		}
		return nil
	})
	return states, err
}

// stuckFor adds up the counts of the retry or delay queues that belong to a row.
func stuckFor(row string, deadLettering map[string]int) (stuck int) {
	exchange, delayed := parked.DelayedTo(row)
	for queue, n := range deadLettering {
		stage := queue[strings.LastIndexByte(queue, '.')+1:]
		if queue == wire.RetryStage(row, stage) || (delayed && queue == wire.DelayStage(exchange, stage)) {
			stuck += n
		}
	}
	return stuck
}

// queueNames returns the topology's queues, less those that park for another of them.
func (s service) queueNames() []string {
	var names []string
	parking := map[string]bool{}
	for _, q := range s.Topology.Queues {
		if !parking[wire.ParkingQueue(q.Name)] {
			names, parking[wire.ParkingQueue(q.Name)] = append(names, q.Name), true
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return parking[name] })
}

func inspect(ctx context.Context, session *link.Session, name string) (queueState, error) {
	state, err := inspectOwn(ctx, session, name)
	if state.Name, state.State = name, stateOK; errors.Is(err, wire.ErrNoQueue) {
		state.State, err = stateMissing, nil
	} else if wire.Code(err) == amqp.ResourceLocked {
		state.State, err = stateExclusive, nil
	}
	if err == nil {
		var parking queueState
		parking, err = sum(ctx, session, []string{wire.ParkingQueue(name)})
		state.Parked = parking.Ready
	}
	if errors.Is(err, topology.ErrUnavailable) {
		state.State, err = stateUnavailable, nil
	}
	if err != nil {
		return state, fmt.Errorf("queue %q: %w", name, err)
	}
	return state, nil
}

// inspectOwn returns the state of a queue without its parking queue.
func inspectOwn(ctx context.Context, session *link.Session, name string) (queueState, error) {
	if exchange, delayed := parked.DelayedTo(name); delayed {
		var ready []string
		for _, route := range topology.ReadyRoutes(exchange) {
			ready = append(ready, route.ReadyQueue())
		}
		return sum(ctx, session, ready)
	}
	q, err := topology.Inspect(ctx, session, name)
	if err != nil {
		return queueState{}, err
	}
	state := queueState{Ready: q.Messages, Consumers: q.Consumers}
	count, err := topology.PartitionCount(ctx, session, name)
	for _, partition := range wire.PartitionQueues(name, count) {
		if q, err = topology.Inspect(ctx, session, partition); err != nil {
			break
		}
		state.Ready, state.Consumers = state.Ready+q.Messages, max(state.Consumers, q.Consumers)
		state.Partitions = append(state.Partitions, partitionState{Name: partition, Ready: q.Messages, Consumers: q.Consumers})
	}
	return state, err
}

// sum adds up queues that need not exist.
func sum(ctx context.Context, session *link.Session, names []string) (total queueState, err error) {
	for _, name := range names {
		q, err := topology.Inspect(ctx, session, name)
		// From RabbitMQ 4.3 the broker does not say whether a queue exists on which the user has no permission.
		if err != nil && !errors.Is(err, wire.ErrNoQueue) && (wire.Code(err) != amqp.AccessRefused || topology.IsParking(name)) {
			return total, err
		}
		total.Ready, total.Consumers = total.Ready+q.Messages, total.Consumers+q.Consumers
	}
	return total, nil
}

// writeQueues has the columns STUCK and OWNER only where a row needs them.
func writeQueues(w io.Writer, states []queueState) error {
	table := newTable(w)
	anyStuck := slices.ContainsFunc(states, func(q queueState) bool { return q.Stuck > 0 })
	anyPartitions := slices.ContainsFunc(states, func(q queueState) bool { return q.Partitions != nil })
	row := func(name string, ready, consumers, parked, stuck any, owner string) {
		fmt.Fprintf(table, "%s\t%v\t%v\t%v", name, ready, consumers, parked)
		if anyStuck {
			fmt.Fprintf(table, "\t%v", stuck)
		}
		if anyPartitions {
			fmt.Fprintf(table, "\t%s", owner)
		}
		fmt.Fprintln(table)
	}
	row("QUEUE", "READY", "CONSUMERS", "PARKED", "STUCK", "OWNER")
	for _, q := range states {
		switch q.State {
		case stateOK:
			row(printable(q.Name), q.Ready, q.Consumers, q.Parked, q.Stuck, "")
		case stateUnavailable:
			row(printable(q.Name), q.State, "-", "-", q.Stuck, "")
		default:
			row(printable(q.Name), q.State, "-", q.Parked, q.Stuck, "")
		}
		for _, p := range q.Partitions {
			row("  "+printable(p.Name), p.Ready, p.Consumers, "", "", printable(cmp.Or(p.Owner, "-")))
		}
	}
	return table.Flush()
}
