package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

const usageHelp = `The tool does not see the service's code. It takes it that the service listens to
each queue of its topology, with the listener.named entry of that name, and sends
to each of its exchanges and to template.exchange. Flags say what else is so.`

// wakePrefix starts the name of the exclusive queue on which an outbox's relay is woken.
const wakePrefix = "springhare.wake."

// usage is what a service does that its configuration does not show.
type usage struct {
	listen, send, delayed, skip []string
	retryDelays                 []time.Duration
	highPriorities, outbox      bool
}

func (u *usage) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&u.listen, "listen", nil, "it also listens to this `queue`")
	flags.DurationSliceVar(&u.retryDelays, "retry-delay", nil, "the listeners named by --listen have these retry.`delays`")
	flags.StringArrayVar(&u.send, "send", nil, "it also sends to this `exchange`; amq.default is for replies and sends to a queue's name")
	flags.StringArrayVar(&u.delayed, "delayed", nil, "it sends to this `exchange` with a delay")
	flags.StringArrayVar(&u.skip, "skip", nil, "it does not listen or send to this `name` of its topology")
	flags.BoolVar(&u.highPriorities, "high-priorities", false, "messages that are retried or delayed may have a priority above 4")
	flags.BoolVar(&u.outbox, "outbox", false, "it has an outbox")
}

// serviceNeeds is all that a service needs of a broker.
type serviceNeeds struct {
	// described comes from the topology, and derived from what the service does.
	described, derived topology.Needs
	listeners          []topology.Listening
	sends              []string
}

func (n serviceNeeds) all() topology.Needs { return n.described.With(n.derived) }

// declare takes those of Springhare's own queues that exist as they are.
func (n serviceNeeds) declare(ctx context.Context, s *link.Session) error {
	return errors.Join(n.described.Plan.Declare(ctx, s), n.derived.Plan.Reusing().Declare(ctx, s))
}

// load reads the configuration and works out the needs.
func (u usage) load(cmd *cobra.Command, g *globals) (service, serviceNeeds, error) {
	if err := u.check(cmd); err != nil {
		return service{}, serviceNeeds{}, usageError{err}
	}
	s, err := g.service()
	if err != nil {
		return s, serviceNeeds{}, err
	}
	n := serviceNeeds{described: s.topology.Needs(), sends: u.exchanges(s)}
	parts := []topology.Needs{{Write: n.sends}, topology.NeedsOf(topology.Holding{Delayed: u.delayedExchanges(), HighPriorities: u.highPriorities})}
	if u.outbox {
		parts = append(parts, topology.Needs{Write: []string{topology.DefaultExchange}, Private: []string{wakePrefix}})
	}
	queues := u.queues(s)
	for _, queue := range queues {
		settings, err := friend.Of[config.Config]().ListenerFor(s.Config, queue)
		if err != nil {
			return s, n, err
		}
		if len(u.retryDelays) > 0 && slices.Contains(u.listen, queue) {
			settings.Retry.Delays = u.retryDelays
		}
		l := topology.Listening{Queue: queue, Settings: &settings}
		high := u.highPriorities || slices.ContainsFunc(s.Topology.Queues, func(q config.Queue) bool {
			return q.Name == queue && topology.HighPriority(uint8(q.MaxPriority))
		})
		n.listeners, parts = append(n.listeners, l), append(parts, s.topology.ListenerNeeds(l, high))
	}
	n.derived = topology.Needs{}.With(parts...)
	if slices.Contains(n.derived.Write, topology.DefaultExchange) {
		for _, q := range s.Topology.Queues {
			if q.Partitions > 0 { // which is where a send to its name goes
				n.derived.Write = append(n.derived.Write, wire.PartitionExchange(q.Name))
			}
		}
	}
	if len(s.Topology.Exchanges)+len(s.Topology.Queues)+len(queues)+len(n.derived.Write) == 0 {
		return s, n, fmt.Errorf("%w, or pass --listen or --send", errNoTopology)
	}
	if err := friend.Of[config.Config]().CheckListeners(s.Config, queues); err != nil {
		cmd.PrintErrln("notice: some settings are left out, since their listeners are not named after a queue that the tool knows of;",
			"use --listen and --retry-delay for them:\n"+escapeUnprintable(err.Error(), goEscape))
	}
	return s, n, nil
}

func (u usage) check(cmd *cobra.Command) error {
	if len(u.retryDelays) > 0 && (len(u.listen) == 0 || slices.Min(u.retryDelays) < time.Millisecond) {
		return errors.New("--retry-delay needs --listen, and delays of at least 1ms")
	}
	err := checkQueues(cmd, u.listen)
	for _, name := range slices.Concat(u.send, u.delayed) {
		err = errors.Join(err, wire.CheckName("exchange", name))
	}
	return err
}

func (u usage) skipped(name string) bool { return slices.Contains(u.skip, name) }

// queues returns those that the service listens to.
func (u usage) queues(s service) []string {
	queues := slices.DeleteFunc(s.queueNames(), func(name string) bool { return u.skipped(name) || topology.IsParking(name) })
	return slices.Compact(slices.Sorted(slices.Values(append(queues, u.listen...))))
}

// exchanges returns those that the service sends to, as permissions name them.
func (u usage) exchanges(s service) (names []string) {
	for _, e := range s.Topology.Exchanges {
		if !e.Internal && !u.skipped(e.Name) {
			names = append(names, e.Name)
		}
	}
	names = append(names, u.send...)
	if s.Template.Exchange != "" || s.Template.RoutingKey != "" {
		names = append(names, s.Template.Exchange)
	}
	for i, name := range names {
		names[i] = cmp.Or(name, topology.DefaultExchange)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (u usage) delayedExchanges() []string {
	exchanges := slices.Clone(u.delayed)
	for i, name := range exchanges {
		if name == topology.DefaultExchange {
			exchanges[i] = ""
		}
	}
	return exchanges
}
