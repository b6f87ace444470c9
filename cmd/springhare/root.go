package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// globals are the flags that every command shares.
type globals struct {
	files    []string
	dir      string
	profiles []string
	prefix   string
	json     bool
}

// load reads the configuration as a service would.
func (g *globals) load() (*config.Config, error) {
	opts := []config.Option{config.Dir(g.dir), config.Profiles(g.profiles...), config.Prefix(g.prefix)}
	for _, file := range g.files {
		opts = append(opts, config.File(file))
	}
	return config.Load(opts...)
}

func newRoot() *cobra.Command {
	var g globals
	root := &cobra.Command{
		Use:   "springhare",
		Short: "Operate a service built on Springhare",
		Long: `Operate a service built on Springhare.

Every command reads the service's own configuration: application.yml or
application.properties in . or ./config, and the environment.

` + exitHelp,
		Example: `  springhare config --dir deploy --profile prod
  springhare queues
  springhare parked list orders
  springhare parked replay orders --reason timeout`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringArrayVarP(&g.files, "file", "f", nil, "read this `file` instead of searching; of several, the later wins")
	flags.StringVarP(&g.dir, "dir", "d", "", "take this `directory` as the service's working directory")
	flags.StringSliceVarP(&g.profiles, "profile", "p", nil, "activate these `profiles` instead of spring.profiles.active")
	flags.StringVar(&g.prefix, "prefix", "spring.rabbitmq", "read the settings below this `key`")
	flags.BoolVar(&g.json, "json", false, "print JSON")

	root.AddCommand(newConfigCommand(&g), newOutboxCommand(&g), newParkedCommand(&g), newQueuesCommand(&g), newSendCommand(&g), newTopologyCommand(&g))
	return root
}

// group makes cmd the parent of commands, and a misspelt one an error of usage.
func group(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(commands...)
	return cmd
}

// run executes a command line and returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	status := exitStatus(ctx, err)
	if status == exitInterrupted && errors.Is(err, context.Canceled) && !errors.Is(err, wire.ErrUnconfirmed) {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(stderr, escapeUnprintable(err.Error(), goEscape))
	if status == exitUsage {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return status
}
