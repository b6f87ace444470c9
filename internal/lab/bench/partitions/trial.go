package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"testing/fstest"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/template"
)

// waitLimit bounds one trial.
const waitLimit = 3 * time.Minute

// trial drains one backlog. With no partitions, its queue is a quorum queue with a single active consumer.
type trial struct {
	Name                          string
	Partitions, Replicas, Workers int
	Effort                        time.Duration
	Messages                      int
}

// newApp returns an application on the broker that make names, with the trial's queue in its topology.
func (t trial) newApp(queue string) (*framework.App, error) {
	url := os.Getenv(broker.EnvBroker)
	if url == "" {
		return nil, errors.New(broker.EnvBroker + " names no broker: use make bench-partitions")
	}
	cfg, err := config.Load(config.FS(fstest.MapFS{"application.yml": {Data: []byte("spring.rabbitmq.addresses: " + strconv.Quote(url))}}))
	if err != nil {
		return nil, err
	}
	cfg.Listener.Concurrency = t.Workers
	cfg.Topology.Queues = []config.Queue{{Name: queue, Type: config.Quorum, SingleActiveConsumer: true, Partitions: t.Partitions}}
	return framework.New(cfg)
}

// measure returns the messages that are handled in a second.
func (t trial) measure(ctx context.Context) (rate float64, err error) {
	steady, release := context.WithTimeout(context.WithoutCancel(ctx), 2*waitLimit)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	queue := "springhare.bench-" + rand.Text()
	app, err := t.newApp(queue)
	if err != nil {
		return 0, err
	}
	if err := app.Start(ctx); err != nil {
		return 0, err
	}
	defer func() {
		admin := app.Template().Admin()
		err = errors.Join(err, admin.DeleteQueue(steady, queue), admin.DeleteQueue(steady, queue+".dlq"), app.Stop(steady))
	}()
	if err := t.fill(ctx, app.Template(), queue); err != nil {
		return 0, err
	}

	var replicas []*replica
	for range t.Replicas {
		r, failure := startReplica(ctx, replicaSpec{t, queue})
		if failure != nil {
			return 0, failure
		}
		defer func() { err = errors.Join(err, r.stop()) }()
		replicas = append(replicas, r)
	}
	return t.time(ctx, replicas)
}

func (t trial) fill(ctx context.Context, sender *template.Template, queue string) error {
	body, sends := make([]byte, bodySize), make([]*template.Pending, t.Messages)
	for i := range sends {
		sends[i] = sender.SendAsync(ctx, "", queue, body, template.OrderKey(strconv.Itoa(i%keys)))
	}
	for _, send := range sends {
		if err := send.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// time returns the rate from when each replica has done a fifth of its share until four fifths of all are done.
func (t trial) time(ctx context.Context, replicas []*replica) (float64, error) {
	var since time.Time
	var before int
	for task.Sleep(ctx, reportEvery) {
		total, least := 0, t.Messages
		for _, r := range replicas {
			n := int(r.handled.Load())
			total, least = total+n, min(least, n)
		}
		switch over := 5*total >= 4*t.Messages; {
		case over && since.IsZero():
			return 0, errors.New("the replicas did not share the backlog")
		case over:
			return float64(total-before) / time.Since(since).Seconds(), nil
		case since.IsZero() && 5*least*t.Replicas >= t.Messages:
			since, before = time.Now(), total
		}
	}
	return 0, ctx.Err()
}
