// Outbox measures Springhare's outbox and inbox on PostgreSQL, beside Watermill's
// Forwarder and River, and prints a table of the results against their targets:
//
//	make bench-outbox
//	make bench-outbox BENCH="-backlog 1000000 -only drain"
//	make bench-outbox BENCH="-open 5m"
//
// All use native pgx on one throwaway server with fsync, and send bodies of 256
// bytes to a quorum queue, persistent, mandatory and confirmed. A business
// transaction inserts one row and one message. Each figure is the median of its rounds.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	rounds, backlog int
	each, open      time.Duration
	only            string
}

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 3, "how often each figure is measured")
	flag.IntVar(&o.backlog, "backlog", 200_000, "the rows that wait to be drained")
	flag.DurationVar(&o.each, "time", 8*time.Second, "how long one measurement lasts; Springhare drains its whole backlog")
	flag.DurationVar(&o.open, "open", 0, "first hold another transaction open for this long under load, and keep it open")
	flag.StringVar(&o.only, "only", "drain,latency,writers,inbox", "the measures to take")
	flag.Parse()
	slog.SetLogLoggerLevel(slog.LevelError)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

var measures = map[string]func(*testbed, context.Context) error{
	"drain": (*testbed).measureDrain, "latency": (*testbed).measureLatency, "writers": (*testbed).measureWriters, "inbox": (*testbed).measureInbox,
}

func run(ctx context.Context, o options) (err error) {
	chosen := strings.Split(o.only, ",")
	if o.rounds < 1 || o.backlog < 1 || slices.ContainsFunc(chosen, func(name string) bool { return measures[name] == nil }) {
		return errors.New("-rounds and -backlog must be positive, and -only some of drain, latency, writers and inbox")
	}
	r := &testbed{options: o, results: results{}}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.start(ctx); err != nil {
		return err
	}
	if o.open > 0 {
		if err := r.holdOpen(ctx); err != nil {
			return err
		}
	}
	for range o.rounds {
		for _, name := range chosen {
			if err := measures[name](r, ctx); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	r.results.print(os.Stdout, o)
	return nil
}
