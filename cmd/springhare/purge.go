package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/cmd/springhare/internal/parked"
	"github.com/springhare/springhare/internal/topology"
)

// purgeReport is the result of parked purge.
type purgeReport struct {
	Queue  string `json:"queue"`
	Purged int    `json:"purged"`
}

func newPurgeCommand(g *globals) *cobra.Command {
	var yes bool
	w := parked.Walk{Action: parked.Delete}
	cmd := &cobra.Command{
		Use:   "purge [QUEUE]",
		Short: "Delete parked messages, after asking",
		Long: `Delete the messages parked from QUEUE, for good. QUEUE itself is not touched.

It asks first, and so needs a terminal or --yes.`,
		Example: `  springhare parked purge orders
  springhare parked purge orders --id 7f3c0d52
  springhare parked purge orders --yes --json`,
		Args: func(cmd *cobra.Command, _ []string) error {
			if !yes && !isTerminal(cmd.InOrStdin()) {
				return errors.New("there is no terminal to ask on; pass --yes to purge without asking")
			}
			return nil
		},
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, err := g.service()
			if err != nil {
				return err
			}
			report := purgeReport{Queue: w.Queue}
			err = s.connect(cmd.Context(), func(b broker) (err error) {
				report.Purged, err = b.purge(cmd, w, yes)
				return err
			})
			if err != nil {
				return err
			}
			if g.json {
				return writeJSON(cmd.OutOrStdout(), report)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Deleted %s parked %s.\n", counted(report.Purged, "message"), parkedWhere(w))
			return err
		}),
	}
	selectWith(cmd, &w)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// purge deletes what w selects. It leaves the whole of a queue to the broker, which is quicker.
func (b broker) purge(cmd *cobra.Command, w parked.Walk, yes bool) (int, error) {
	source, err := topology.Inspect(cmd.Context(), b.session, w.Source())
	n, whole := source.Messages, err == nil && source.Messages > 0 && !w.Filtered()
	if !whole && !yes {
		look := w
		look.Action = parked.Look
		counts, err := b.walk(cmd, "Looking", look)
		if n, w.Limit = counts.Selected, counts.Selected; err != nil || n == 0 {
			return 0, err
		}
	}
	if !yes {
		question := fmt.Sprintf("Delete %s in %s (virtual host %s at %s) for good?",
			counted(n, "message"), printable(w.Source()), printable(b.Config.VirtualHost), printable(b.Transport.Connections()[0].Address))
		if err := confirm(cmd, question); err != nil {
			return 0, err
		}
	}
	if whole {
		return b.template.Admin().Purge(cmd.Context(), w.Source())
	}
	counts, err := b.walk(cmd, "Deleting", w)
	return counts.Done, err
}

// confirm returns errDeclined unless the answer is yes.
func confirm(cmd *cobra.Command, question string) error {
	cmd.PrintErr(question, " [y/N] ")
	answer, err := interruptibly(cmd.Context(), func() (string, error) { return bufio.NewReader(cmd.InOrStdin()).ReadString('\n') })
	if err != nil {
		cmd.PrintErrln()
		return errDeclined
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errDeclined
	}
	return nil
}
