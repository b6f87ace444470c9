package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/topology"
)

// applyReport is the result of topology apply.
type applyReport struct {
	Exchanges []string `json:"exchanges"`
	Queues    []string `json:"queues"`
	Bindings  int      `json:"bindings"`
	// Skipped are the exclusive queues, which would end with the tool's connection.
	Skipped []string `json:"skipped"`
}

func newTopologyCommand(g *globals) *cobra.Command {
	return group(&cobra.Command{
		Use:   "topology",
		Short: "Export, declare, check or draw the topology",
		Example: `  springhare topology export > definitions.json
  springhare topology apply
  springhare topology check
  springhare topology draw > topology.mmd`,
	}, newExportCommand(g), newApplyCommand(g), newCheckCommand(g), newMoveCommand(g), newDrawCommand(g))
}

var errNoTopology = errors.New("the configuration has no topology; point --dir or --file at the service")

func newApplyCommand(g *globals) *cobra.Command {
	var use usage
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Declare all that the service needs",
		Long: `Declare the exchanges, queues and bindings of the configuration, and the service's
parking, retry and delay queues: all that export writes, but for the permissions.

It deletes nothing and may be repeated. If something exists with other settings,
the rest is declared and the exit status is 5. Exclusive queues are skipped.

` + usageHelp,
		Example: `  springhare topology apply
  springhare topology apply --listen invoices --delayed shop
  springhare topology apply --dir deploy --profile prod --json`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, needs, err := use.load(cmd, g)
			if err == nil {
				err = s.connect(cmd.Context(), func(b broker) error {
					if len(use.delayed) > 0 {
						defer topology.Announce(cmd.Context(), b.session)
					}
					return needs.declare(cmd.Context(), b.session)
				})
			}
			if err != nil {
				return err
			}
			r := applied(s.Topology, needs.all().Plan.Contents())
			if g.json {
				return writeJSON(cmd.OutOrStdout(), r)
			}
			for _, name := range r.Skipped {
				cmd.PrintErrf("notice: skipped the exclusive queue %s\n", printable(name))
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Declared %s, %s and %s.\n",
				counted(len(r.Exchanges), "exchange"), counted(len(r.Queues), "queue"), counted(r.Bindings, "binding"))
			return err
		}),
	}
	use.addFlags(cmd)
	return cmd
}

func applied(t config.Topology, declared topology.Contents) applyReport {
	r := applyReport{Exchanges: []string{}, Queues: []string{}, Bindings: len(declared.Bindings), Skipped: []string{}}
	for _, e := range declared.Exchanges {
		r.Exchanges = append(r.Exchanges, e.Name)
	}
	for _, q := range declared.Queues {
		r.Queues = append(r.Queues, q.Name)
	}
	for _, q := range t.Queues {
		if q.Exclusive {
			r.Skipped = append(r.Skipped, q.Name)
		}
	}
	return r
}

func newDrawCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "draw",
		Short: "Print the topology as a Mermaid flowchart",
		Long: `Print the topology as a Mermaid flowchart. Nothing is connected to.

Solid arrows are bindings. Dotted ones lead to where failed or unroutable
messages go. With --json it prints the nodes and edges as well.`,
		Example: `  springhare topology draw > topology.mmd
  springhare topology draw --json | jq '.edges'`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, err := g.service()
			if err != nil {
				return err
			}
			if len(s.Topology.Exchanges)+len(s.Topology.Queues) == 0 {
				return errNoTopology
			}
			c := chartOf(s)
			if g.json {
				return writeJSON(cmd.OutOrStdout(), c)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), c.Mermaid)
			return err
		}),
	}
}
