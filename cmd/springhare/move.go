package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/topology"
)

// moveReport is the result of topology move.
type moveReport struct {
	// Left is what the old queue still has. Its ready messages include those that wait for a retry.
	Left queueState `json:"left"`
	// Unbound counts the bindings that now lead to the new queue alone.
	Unbound int `json:"unbound"`
}

func newMoveCommand(g *globals) *cobra.Command {
	var use usage
	cmd := &cobra.Command{
		Use:   "move OLD NEW",
		Short: "Route a queue's messages to its successor",
		Long: `Route the messages for queue OLD to its successor NEW, which is how a queue gets
other arguments or another count of partitions. Run it with the new configuration.

It does what apply does, and only then takes NEW's bindings off OLD, so a message
may reach both but never neither. It deletes and moves no message, reports what
OLD still holds, and may be repeated.`,
		Example: `  springhare topology move orders orders.v2`,
		Args: cobra.MatchAll(cobra.ExactArgs(2), checkQueues, func(_ *cobra.Command, args []string) error {
			if args[0] == args[1] {
				return errors.New("the new queue needs a name of its own")
			}
			return nil
		}),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			s, needs, err := use.load(cmd, g)
			if err != nil {
				return err
			}
			from, to := args[0], args[1]
			if !s.topology.Lists(to) || s.topology.Traits(to).Temporary {
				return usageError{fmt.Errorf("%q is not a lasting queue of the configuration's topology", to)}
			}
			var report moveReport
			err = s.connect(cmd.Context(), func(b broker) (err error) {
				report, err = s.move(cmd.Context(), b.session, needs, from, to)
				return err
			})
			if err != nil {
				return err
			}
			if g.json {
				return writeJSON(cmd.OutOrStdout(), report)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Moved %s to %s. %s has %s waiting, %d parked and %s.\n",
				counted(report.Unbound, "binding"), printable(to), printable(from),
				counted(report.Left.Ready, "message"), report.Left.Parked, counted(report.Left.Consumers, "consumer"))
			return err
		}),
	}
	use.addFlags(cmd)
	return cmd
}

func (s service) move(ctx context.Context, session *link.Session, needs serviceNeeds, from, to string) (r moveReport, err error) {
	if err := topology.QueueExists(ctx, session, from); err != nil {
		return r, fmt.Errorf("queue %q: %w", from, err)
	}
	old := config.Queue{Name: from}
	if old.Partitions, err = topology.PartitionCount(ctx, session, from); err != nil {
		return r, err
	}
	for _, q := range s.Topology.Queues {
		if q.Name == to {
			old.Bindings = append(old.Bindings, q.Bindings...)
		}
	}
	if err := needs.declare(ctx, session); err != nil {
		return r, err
	}
	for _, b := range topology.PlanOf(config.Topology{Queues: []config.Queue{old}}).Bindings() {
		if err := b.Unbind(ctx, session); err != nil {
			return r, err
		}
		r.Unbound++
	}

	if r.Left, err = inspect(ctx, session, from); err != nil {
		return r, err
	}
	var delays []time.Duration
	for _, l := range needs.listeners {
		delays = append(delays, l.Settings.Retry.Delays...)
	}
	retries := topology.Holding{Retries: map[string][]time.Duration{from: delays}, HighPriorities: true}
	waiting, err := sum(ctx, session, retries.Needs().Read)
	r.Left.Ready += waiting.Ready
	return r, err
}
