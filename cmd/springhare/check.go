package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/cmd/springhare/internal/audit"
	"github.com/springhare/springhare/cmd/springhare/internal/management"
)

// envManagement stands in for --management, and keeps a password off the command line.
const envManagement = "SPRINGHARE_MANAGEMENT"

var errDiffers = errors.New("the broker is not as the service needs it")

func managementFlag(cmd *cobra.Command, address *string, purpose string) {
	cmd.Flags().StringVar(address, "management", "", "the `URL` of the management API, "+purpose+" (or set "+envManagement+")")
}

// management returns a client for the API, or nil if no address is given.
func (s service) management(address string) (*management.Client, error) {
	if address = cmp.Or(address, os.Getenv(envManagement)); address == "" {
		return nil, nil
	}
	client, err := management.New(address, url.UserPassword(s.Username, string(s.Password)), s.VirtualHost)
	if err != nil {
		return nil, usageError{err}
	}
	return client, nil
}

func newCheckCommand(g *globals) *cobra.Command {
	var (
		use     usage
		address string
	)
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Compare what the service needs with the live broker",
		Long: `Compare what the service needs with the live broker, as the service's user.

It changes nothing. A problem makes the exit status 7, so it can gate a deploy.
With --management it also checks bindings and policies, and prints a policy that
shields Springhare's own queues from a harmful one. The API is logged in to as the
URL says, or else as the service's user.

` + usageHelp,
		Example: `  springhare topology check
  springhare topology check --management https://rabbit.example.com:15671 --delayed shop`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, needs, err := use.load(cmd, g)
			if err != nil {
				return err
			}
			a := audit.Audit{
				Registry: s.topology, VhostName: s.VirtualHost, Listeners: needs.listeners, Sends: needs.sends,
				Described: needs.described.Plan.Contents(), Derived: needs.derived.Plan.Contents(),
			}
			client, err := s.management(address)
			if client != nil {
				a.Vhost, err = client.Vhost(cmd.Context())
			}
			if err != nil {
				return err
			}
			var report audit.Report
			err = s.connect(cmd.Context(), func(b broker) (err error) {
				a.Session = b.session
				report, err = a.Run(cmd.Context())
				return err
			})
			switch {
			case err != nil:
			case g.json:
				err = writeJSON(cmd.OutOrStdout(), report)
			default:
				err = writeReport(cmd.OutOrStdout(), report)
			}
			if err == nil && len(report.Problems) > 0 {
				err = errDiffers
			}
			return err
		}),
	}
	use.addFlags(cmd)
	managementFlag(cmd, &address, "for bindings and policies")
	return cmd
}

func writeReport(w io.Writer, r audit.Report) error {
	var text strings.Builder
	for _, problem := range r.Problems {
		fmt.Fprintln(&text, "problem:", problem)
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(&text, "warning:", warning)
	}
	if r.Shield != "" {
		fmt.Fprintf(&text, "\nThis policy shields Springhare's own queues:\n  %s\n\n", r.Shield)
	}
	fmt.Fprintf(&text, "Found %s and %s.\n", counted(len(r.Problems), "problem"), counted(len(r.Warnings), "warning"))
	_, err := io.WriteString(w, escapeUnprintable(text.String(), goEscape))
	return err
}
