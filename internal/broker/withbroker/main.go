// Withbroker runs a command with a RabbitMQ at hand:
//
//	go run ./internal/broker/withbroker go test ./...
//
// Unless SPRINGHARE_TEST_BROKER already names a broker, it starts a throwaway
// node, installing RabbitMQ first if need be, and names that. It exits with the
// command's exit code.
//
// With -app the command is an application. It always gets a throwaway node,
// which SPRING_RABBITMQ_ADDRESSES names:
//
//	go run ./internal/broker/withbroker -app go run -C examples ./rpc
//
// With -app and no command, it prints that variable for other terminals, and
// keeps the node until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/springhare/springhare/internal/broker"
)

const (
	interrupted  = 130
	envAddresses = "SPRING_RABBITMQ_ADDRESSES"
)

func main() {
	app := flag.Bool("app", false, "name a throwaway node in SPRING_RABBITMQ_ADDRESSES")
	flag.Parse()
	if flag.NArg() == 0 && !*app {
		fmt.Fprintln(os.Stderr, "usage: withbroker [-app] COMMAND [ARGUMENT...]\n       withbroker -app")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if flag.NArg() == 0 {
		err = serve(ctx)
	} else {
		err = run(ctx, *app, flag.Arg(0), flag.Args()[1:])
	}
	signalled := ctx.Err() != nil
	stop()

	exit, ran := err.(*exec.ExitError) //nolint:errorlint // a wrapped one is the installer's, not the command's
	switch {
	case signalled:
		os.Exit(interrupted)
	case ran && exit.Exited():
		os.Exit(exit.ExitCode())
	case err != nil:
		fmt.Fprintln(os.Stderr, "withbroker:", err)
		os.Exit(1)
	}
}

// serve keeps a node until the context ends.
func serve(ctx context.Context) error {
	if _, err := broker.Install(ctx, os.Stderr); err != nil {
		return err
	}
	node, err := broker.Start(ctx)
	if err != nil {
		return err
	}
	defer node.Stop()
	fmt.Fprintln(os.Stderr, "RabbitMQ runs until Ctrl-C. To use it in another terminal:")
	fmt.Printf("export %s='%s'\n", envAddresses, node.URL())
	<-ctx.Done()
	return nil
}

func run(ctx context.Context, app bool, name string, args []string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	if cmd.Err != nil {
		return cmd.Err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 15 * time.Second
	cmd.Env = append(os.Environ(), broker.EnvRequired+"=1")

	// Tests that break their broker start their own, even if one is named.
	_, err := broker.Install(ctx, os.Stderr)
	if os.Getenv(broker.EnvBroker) != "" && !app {
		if err != nil {
			fmt.Fprintln(os.Stderr, "withbroker: tests that start their own node will fail:", err)
		}
		return cmd.Run()
	}
	if err != nil {
		return err
	}
	node, err := broker.Start(ctx)
	if err != nil {
		return err
	}
	defer node.Stop()
	cmd.Env = append(cmd.Env, broker.EnvBroker+"="+node.URL(), broker.EnvNode+"="+node.Dir())
	if app { // never for tests, since it would override the settings that they load
		cmd.Env = append(cmd.Env, envAddresses+"="+node.URL())
	}
	return cmd.Run()
}
