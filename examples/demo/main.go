// Demo plays round robin, fair dispatch and throttling on a real RabbitMQ, and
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

// patience bounds the whole demo, and again the clearing up after it.
const patience = 2 * time.Minute

func main() {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	var err error
	if job := os.Getenv(envJob); job != "" {
		err = runJob(job)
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
	ctx, unhook := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer unhook()
	ctx, cancel := context.WithTimeout(ctx, patience)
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

	// The scenes mostly sleep, so all play at once, each on a queue of its own.
	acts := programme()
	playing, sceneCtx := errgroup.WithContext(ctx)
	for _, act := range acts {
		for _, scene := range act.scenes {
			playing.Go(func() error { return scene.perform(sceneCtx, sender.Template()) })
		}
	}
	if err := playing.Wait(); err != nil {
		return err
	}
	display := screen{os.Stdout, wantsColour(os.Stdout)}
	display.draw(acts)

	// These keep the cores busy, which would upset the timing of the others.
	crashes := crashScenes()
	playing, sceneCtx = errgroup.WithContext(ctx)
	for _, scene := range crashes {
		playing.Go(func() error { return scene.perform(sceneCtx, sender.Template()) })
	}
	if err := playing.Wait(); err != nil {
		return err
	}
	display.drawCrashes(len(acts)+1, crashes)
	return display.playPartitions(ctx, len(acts)+2, sender.Template())
}
