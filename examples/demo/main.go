// Demo runs round robin, fair dispatch and throttling on a real RabbitMQ, and
// draws who got which message. It then kills a service with an outbox and one
// without, and counts their lost and doubled orders. Last, it shows partitions
// moving as replicas come and go. Run it with make demo.
//
// It uses the broker that SPRINGHARE_TEST_BROKER names, else the one in its
// application.yml, and deletes the queues and exchanges that it declares.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/springhare/springhare/framework"
)

// timeout limits the whole demo. The cleanup after it gets as long again.
const timeout = 2 * time.Minute

func main() {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	var err error
	if spec := os.Getenv(envChild); spec != "" {
		err = runChild(spec)
	} else if shop := os.Getenv(envShop); shop != "" {
		err = runShop(shop)
	} else {
		err = run(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	ctx, stopSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cfg, err := loadConfig()
	if err != nil {
		return err
	}
	sender, err := framework.New(cfg)
	if err != nil {
		return err
	}
	if err := sender.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sender.Stop(context.Background())) }()

	// The scenarios mostly sleep, so all run at once, each on a queue of its own.
	sections := allSections()
	group, groupCtx := errgroup.WithContext(ctx)
	for _, section := range sections {
		for _, scenario := range section.scenarios {
			group.Go(func() error { return scenario.run(groupCtx, sender.Template()) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	display := screen{os.Stdout, wantsColour(os.Stdout)}
	display.draw(sections)

	// These keep the cores busy, which would upset the timing of the others.
	crashes := crashScenarios()
	group, groupCtx = errgroup.WithContext(ctx)
	for _, scenario := range crashes {
		group.Go(func() error { return scenario.run(groupCtx, sender.Template()) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	display.drawCrashes(len(sections)+1, crashes)
	return display.showPartitions(ctx, len(sections)+2, sender.Template())
}
