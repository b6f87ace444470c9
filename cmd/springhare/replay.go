package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/cmd/springhare/internal/parked"
)

// replayReport is the result of parked replay.
type replayReport struct {
	Queue    string  `json:"queue"`
	DryRun   bool    `json:"dry_run"`
	Parked   int     `json:"parked"`
	Selected int     `json:"selected"`
	Replayed int     `json:"replayed"`
	Seconds  float64 `json:"seconds"`
}

func newReplayCommand(g *globals) *cobra.Command {
	w := parked.Walk{Action: parked.Replay}
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "replay [QUEUE]",
		Short: "Send parked messages back to their queue",
		Long: `Send the messages parked from QUEUE back to that queue alone, oldest first.

The handler sees the original exchange and routing key, and attempts start again
at 1. A message leaves the parking queue only once the broker has confirmed its
copy, so a replay that is killed may repeat messages but loses none. Messages
that are parked while it runs are left for the next time.

With --from and no QUEUE, each message goes to the queue that dead-lettered it.
Delayed sends go to the exchange that they were sent to.`,
		Example: `  springhare parked replay orders --reason timeout --dry-run
  springhare parked replay orders --limit 1
  springhare parked replay orders --id 7f3c0d52
  springhare parked replay orders --from orders.dead
  springhare parked replay orders`,
		Args: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("limit") && w.Limit < 1 {
				return errors.New("--limit must be at least 1; leave it out to replay all")
			}
			return nil
		},
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, err := g.service()
			if err != nil {
				return err
			}
			label := "Replaying"
			if dryRun {
				label, w.Action = "Looking", parked.TryReplay
			}
			start := time.Now()
			counts, err := s.walk(cmd, label, w)
			if err != nil && (counts.Selected == 0 || dryRun) {
				return err
			}
			report := replayReport{
				Queue: w.Target(), DryRun: dryRun, Parked: counts.Parked, Selected: counts.Selected, Replayed: counts.Done,
				Seconds: time.Since(start).Round(time.Millisecond).Seconds(),
			}
			if g.json {
				return cmp.Or(err, writeJSON(cmd.OutOrStdout(), report))
			}
			return cmp.Or(err, report.write(cmd.OutOrStdout()))
		}),
	}
	selectWith(cmd, &w)
	cmd.Flags().StringVar(&w.To, "to", "", "send the messages to this `queue` instead")
	cmd.Flags().IntVarP(&w.Limit, "limit", "n", 0, "replay at most this `many` (default all)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "count what would be replayed, and leave it parked")
	return cmd
}

func (r replayReport) write(w io.Writer) error {
	of := counted(r.Parked, "parked message")
	if r.Queue != "" {
		of += " to " + printable(r.Queue)
	}
	line := fmt.Sprintf("Replayed %d of %s.", r.Replayed, of)
	switch {
	case r.DryRun:
		line = fmt.Sprintf("Would replay %d of %s.", r.Selected, of)
	case r.Seconds >= 1 && r.Replayed >= 100:
		line = fmt.Sprintf("Replayed %d of %s in %.1fs (%.0f a second).", r.Replayed, of, r.Seconds, float64(r.Replayed)/r.Seconds)
	}
	_, err := fmt.Fprintln(w, line)
	return err
}
