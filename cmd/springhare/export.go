package main

import (
	"cmp"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/springhare/springhare/cmd/springhare/internal/management"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// definitions is the file that rabbitmqctl import_definitions reads.
type definitions struct {
	Exchanges   []management.Exchange   `json:"exchanges"`
	Queues      []management.Queue      `json:"queues"`
	Bindings    []management.Binding    `json:"bindings"`
	Permissions []management.Permission `json:"permissions"`
}

func newExportCommand(g *globals) *cobra.Command {
	var (
		use       usage
		user      string
		rabbitMQ3 bool
	)
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write RabbitMQ definitions for all that the service needs",
		Long: `Write RabbitMQ definitions for all that the service needs, with its parking, retry
and delay queues, and the least permissions with which it runs under dynamic: false.

Nothing is connected to. The virtual host and the user must exist before the
import, which replaces that user's permissions there.

` + usageHelp,
		Example: `  springhare topology export > definitions.json && rabbitmqctl import_definitions definitions.json
  springhare topology export --listen invoices --send billing --delayed billing --user billing`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			s, needs, err := use.load(cmd, g)
			if err != nil {
				return err
			}
			all := needs.all()
			d, err := define(all.Plan.Contents(), s.VirtualHost, !rabbitMQ3)
			if err != nil {
				return err
			}
			d.Permissions = []management.Permission{{
				User: cmp.Or(user, s.Username), Vhost: s.VirtualHost, Configure: management.Pattern(all.Configure, all.Private),
				Write: management.Pattern(all.Write, all.Private), Read: management.Pattern(all.Read, all.Private),
			}}
			if s.Dynamic && len(d.Bindings) > 0 {
				cmd.PrintErrln("notice: these permissions do not let the service bind, so run it with dynamic: false")
			}
			return writeJSON(cmd.OutOrStdout(), d)
		}),
	}
	use.addFlags(cmd)
	cmd.Flags().StringVar(&user, "user", "", "give the permissions to this `user` instead of the configuration's")
	cmd.Flags().BoolVar(&rabbitMQ3, "rabbitmq-3", false, "leave out what RabbitMQ 3 does not take")
	return cmd
}

func define(c topology.Contents, vhost string, liftLimit bool) (d definitions, err error) {
	table := func(arguments map[string]any) map[string]any {
		t, invalid := wire.Table(arguments)
		err = cmp.Or(err, invalid)
		return jsonValue(t).(map[string]any)
	}
	d = definitions{Exchanges: []management.Exchange{}, Queues: []management.Queue{}, Bindings: []management.Binding{}}
	for _, e := range c.Exchanges {
		d.Exchanges = append(d.Exchanges, management.Exchange{
			Name: e.Name, Vhost: vhost, Type: cmp.Or(e.Type, amqp.ExchangeDirect), Durable: !e.Transient,
			AutoDelete: e.AutoDelete, Internal: e.Internal, Arguments: table(e.Arguments),
		})
	}
	for _, q := range c.Queues {
		d.Queues = append(d.Queues, management.Queue{
			Name: q.Name, Vhost: vhost, Durable: !q.Transient, AutoDelete: q.AutoDelete, Arguments: table(topology.ArgumentsIn(vhost, q, liftLimit)),
		})
	}
	for _, b := range c.Bindings {
		binding := management.BindingOf(b)
		binding.Vhost, binding.Arguments = vhost, table(b.Arguments)
		d.Bindings = append(d.Bindings, binding)
	}
	return d, err
}
