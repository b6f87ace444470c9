package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/cmd/springhare/internal/parked"
	"github.com/springhare/springhare/internal/wire"
)

func newParkedCommand(g *globals) *cobra.Command {
	return group(&cobra.Command{
		Use:   "parked",
		Short: "List, replay or purge the messages that a queue gave up on",
		Long: `List, replay or purge the messages that a queue gave up on.

QUEUE is the queue that they failed in. They wait in QUEUE.dlq, or in the
dead-letter queue that --from names. For the delayed sends that could not be
delivered to an exchange, QUEUE is springhare.delay.EXCHANGE.`,
		Example: `  springhare parked list orders
  springhare parked list --from orders.dead
  springhare parked replay orders --reason timeout
  springhare parked purge orders`,
	}, newListCommand(g), newReplayCommand(g), newPurgeCommand(g))
}

func checkQueues(_ *cobra.Command, names []string) error {
	for _, name := range names {
		if name == "" {
			return errors.New("the queue's name is empty")
		}
		if err := wire.CheckName("queue", name); err != nil {
			return err
		}
	}
	return nil
}

// selectWith gives cmd the argument and the flags that say which messages w is to select.
func selectWith(cmd *cobra.Command, w *parked.Walk) {
	flags := cmd.Flags()
	flags.StringVar(&w.From, "from", "", "take the messages from this dead-letter `queue`; QUEUE is then optional")
	flags.StringVar(&w.Reason, "reason", "", "only messages whose reason contains this `text`, in any case")
	flags.StringVar(&w.ID, "id", "", "only the message with this `id`, as list shows it")
	own := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		// An unset variable in a script must not turn a filter into "everything".
		for _, name := range []string{"from", "to", "reason", "id"} {
			if flag := flags.Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" && (name != "reason" || w.Action != parked.Look) {
				return fmt.Errorf("--%s is empty; give it a value or leave it out", name)
			}
		}
		if len(args) > 1 || (len(args) == 0 && w.From == "") {
			return fmt.Errorf("name one queue, as in: %s orders", cmd.CommandPath())
		}
		if len(args) == 1 {
			w.Queue = args[0]
		}
		if queue, isParking := strings.CutSuffix(w.Queue, wire.ParkingSuffix); isParking {
			return fmt.Errorf("name the queue that the messages failed in: %q, not %q", queue, w.Queue)
		}
		if w.Target() == w.Source() {
			return fmt.Errorf("%q cannot both hold the messages and be their queue", w.Source())
		}
		return errors.Join(checkQueues(cmd, args), wire.CheckName("--from", w.From), wire.CheckName("--to", w.To), own(cmd, args))
	}
}

// parkedWhere says where the messages of a walk are, to follow "parked".
func parkedWhere(w parked.Walk) string {
	if w.From != "" {
		return "in " + printable(w.From)
	}
	return "from " + printable(w.Queue)
}

// errNoSuchMessage is the outcome of an --id that picks nothing.
var errNoSuchMessage = errors.New("no parked message has that id")

// walk runs w under a progress bar.
func (b broker) walk(cmd *cobra.Command, label string, w parked.Walk) (parked.Counts, error) {
	bar := progress{to: cmd.ErrOrStderr(), label: label}
	defer bar.clear()
	w.Transport, w.Progress, w.SendTimeout = b.Transport, bar.update, b.Config.Template.SendTimeout
	counts, err := w.Run(cmd.Context())
	if err == nil && w.ID != "" && counts.Selected == 0 {
		err = errNoSuchMessage
	}
	return counts, err
}

// walk connects and runs w.
func (s service) walk(cmd *cobra.Command, label string, w parked.Walk) (counts parked.Counts, err error) {
	err = s.connect(cmd.Context(), func(b broker) (err error) {
		counts, err = b.walk(cmd, label, w)
		return err
	})
	return counts, err
}
