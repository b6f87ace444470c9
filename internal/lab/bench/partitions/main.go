// Partitions measures how a partitioned queue scales with replicas, and what its
// partitions cost, and prints both ratios against their targets:
//
//	make bench-partitions
//	make bench-partitions BENCH="-rounds 1"
//
// Replicas are processes with default settings but for their workers. They drain a
// backlog of persistent messages of 256 bytes, with 10,000 keys. A rate is taken from
// 20% to 80% of the backlog, which leaves out the start, and the end, where some
// partitions are already empty. Each figure is the median of its rounds.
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
	"syscall"
	"time"
)

const partitions, keys, bodySize = 16, 10_000, 256

// comparison is two trials, of which the second should reach target times the rate of the first.
type comparison struct {
	title  string
	trials [2]trial
	target float64
}

func comparisons(workers int) []comparison {
	const effort = 5 * time.Millisecond
	perReplica := 1000 * workers // five seconds of work
	return []comparison{
		{"5 ms handler", [2]trial{
			{"1 process", partitions, 1, workers, effort, perReplica},
			{"4 processes", partitions, 4, workers, effort, 4 * perReplica},
		}, 3.5},
		{"empty handler", [2]trial{
			{"1 ordered queue", 0, 1, workers, 0, 100_000},
			{"16 partitions", partitions, 1, workers, 0, 100_000},
		}, 0.7},
	}
}

func main() {
	rounds := flag.Int("rounds", 3, "how often each figure is measured")
	workers := flag.Int("workers", 4, "the concurrency of each process")
	flag.Parse()
	slog.SetLogLoggerLevel(slog.LevelWarn)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if spec := os.Getenv(envReplica); spec != "" {
		err = runReplica(ctx, spec)
	} else {
		err = run(ctx, *rounds, *workers)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds, workers int) error {
	if rounds < 1 || workers < 1 {
		return errors.New("-rounds and -workers must be positive")
	}
	for _, c := range comparisons(workers) {
		var rates [2][]float64
		for i := range 2 * rounds {
			t := c.trials[i%2]
			rate, err := t.measure(ctx)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", c.title, t.Name, err)
			}
			rates[i%2] = append(rates[i%2], rate)
		}
		base, other, verdict := median(rates[0]), median(rates[1]), "met"
		if other/base < c.target {
			verdict = "missed"
		}
		fmt.Printf("%s, %d workers: %s %.0f/s, %s %.0f/s, ratio %.2f (target %.1f, %s)\n",
			c.title, workers, c.trials[0].Name, base, c.trials[1].Name, other, other/base, c.target, verdict)
	}
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
