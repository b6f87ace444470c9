package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

const (
	exitOK          = 0
	exitFailure     = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitNotFound    = 4
	exitRefused     = 5
	exitDeclined    = 6
	exitDiffers     = 7
	exitInterrupted = 130
)

const exitHelp = `Exit status:
    0  success
    1  a refused configuration, or any failure not listed here
    2  a wrong command line
    3  the broker or a queue is away, or the login is refused
    4  a queue, exchange or message is missing, or no binding matches
    5  the broker refused a message or an operation
    6  the question was not answered with yes
    7  topology check found a problem
  130  interrupted`

var errDeclined = errors.New("nothing was deleted")

// failureError is an error of a command's work. Any other error is one of usage.
type failureError struct{ error }

func (e failureError) Unwrap() error { return e.error }

// usageError is a wrong command line that shows only once the configuration is read.
type usageError struct{ error }

// action makes a RunE whose errors are not ones of usage.
func action(work func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := work(cmd, args); err != nil {
			return failureError{err}
		}
		return nil
	}
}

func exitStatus(ctx context.Context, err error) int {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case !errors.As(err, new(failureError)), errors.As(err, new(usageError)):
		return exitUsage
	case ctx.Err() != nil:
		return exitInterrupted
	case is(errDeclined):
		return exitDeclined
	case is(errDiffers):
		return exitDiffers
	case is(topology.ErrUnavailable, wire.ErrDisconnected, wire.ErrUnconfirmed, wire.ErrNotSent, context.DeadlineExceeded):
		return exitUnreachable
	case is(wire.ErrNoQueue, wire.ErrNoExchange, wire.ErrUnroutable, errNoSuchMessage):
		return exitNotFound
	case is(wire.ErrNacked, wire.ErrRefused) || wire.Code(err) != 0:
		return exitRefused
	}
	return exitFailure
}
