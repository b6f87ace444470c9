package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

const (
	partitions, orderKeys = 8, 40
	// RabbitMQ 3 never shares the partitions, so after this long it is enough that each has a reader.
	balanceLimit = 6 * time.Second
)

// partitionScenario starts and stops replicas while messages flow, and records who handles each partition.
type partitionScenario struct {
	queue    config.Queue
	replicas map[string]*framework.App
	sent     int
	steps    []partitionStep

	mu sync.Mutex
	// readers names the replica that last handled a message of each partition.
	readers             [partitions]string
	next                [orderKeys]int
	handled, outOfOrder int
}

type partitionStep struct {
	caption string
	readers [partitions]string
	took    time.Duration
}

// showPartitions runs the scenario on a queue of its own, which it removes even if interrupted, and draws it.
func (s screen) showPartitions(ctx context.Context, number int, sender *template.Template) (err error) {
	p := &partitionScenario{
		queue: config.Queue{Name: "springhare.demo-" + rand.Text(), Partitions: partitions}, replicas: map[string]*framework.App{},
	}
	admin := sender.Admin()
	cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*timeout)
	defer cancel()
	defer func() {
		for _, app := range p.replicas {
			err = errors.Join(err, app.Stop(cleanupCtx))
		}
		for _, suffix := range []string{"", ".crashes", ".dlq"} {
			err = errors.Join(err, admin.DeleteQueue(cleanupCtx, p.queue.Name+suffix))
		}
	}()
	if err := admin.Declare(cleanupCtx, config.Topology{Queues: []config.Queue{p.queue}}); err != nil {
		return err
	}
	for _, name := range []string{"A", "B", "C", "A", "B"} {
		if err := p.step(ctx, sender, name); err != nil {
			return err
		}
	}
	if err := until(ctx, func() (bool, error) { _, handled := p.progress(); return handled >= p.sent, nil }); err != nil {
		return err
	}
	s.drawPartitions(number, p)
	return nil
}

// step starts or stops a replica, and sends until the partitions are shared evenly.
func (p *partitionScenario) step(ctx context.Context, sender *template.Template, name string) error {
	change, caption := p.join, name+" joins"
	if p.replicas[name] != nil {
		change, caption = p.leave, name+" stops"
	}
	began := time.Now()
	if err := p.sendRound(ctx, sender); err != nil {
		return err
	}
	if err := change(ctx, name); err != nil {
		return err
	}
	var readers [partitions]string
	err := until(ctx, func() (bool, error) {
		readers, _ = p.progress()
		unread := slices.ContainsFunc(readers[:], func(name string) bool { return p.replicas[name] == nil })
		return p.even(readers) || (!unread && time.Since(began) > balanceLimit), p.sendRound(ctx, sender)
	})
	p.steps = append(p.steps, partitionStep{caption, readers, time.Since(began)})
	return err
}

func (p *partitionScenario) join(ctx context.Context, name string) error {
	cfg, err := loadConfig()
	if err != nil {
		return err
	}
	cfg.Topology.Queues = []config.Queue{p.queue}
	app, err := framework.New(cfg)
	if err != nil {
		return err
	}
	p.replicas[name] = app
	return errors.Join(app.Listen(listener.Handle(p.queue.Name, func(_ context.Context, m *listener.Message[int]) error {
		p.record(name, m)
		return nil
	})), app.Start(context.WithoutCancel(ctx)))
}

func (p *partitionScenario) leave(ctx context.Context, name string) error {
	defer delete(p.replicas, name)
	return p.replicas[name].Stop(context.WithoutCancel(ctx))
}

// sendRound sends the next number of each key.
func (p *partitionScenario) sendRound(ctx context.Context, sender *template.Template) (err error) {
	var sends [orderKeys]*template.Pending
	for key := range sends {
		sends[key] = sender.SendAsync(ctx, "", p.queue.Name, p.sent, template.OrderKey(strconv.Itoa(key)))
		p.sent++
	}
	for _, pending := range sends {
		err = cmp.Or(err, pending.Wait(ctx))
	}
	return err
}

func (p *partitionScenario) record(replica string, m *listener.Message[int]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key, round := m.Body%orderKeys, m.Body/orderKeys
	if round != p.next[key] {
		p.outOfOrder++
	}
	p.next[key], p.handled = round+1, p.handled+1
	p.readers[crc32.ChecksumIEEE([]byte(m.OrderKey))%partitions] = replica
}

func (p *partitionScenario) progress() (readers [partitions]string, handled int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readers, p.handled
}

// even reports whether the running replicas read all partitions, in shares that differ by one at most.
func (p *partitionScenario) even(readers [partitions]string) bool {
	total, least := 0, partitions/len(p.replicas)
	for name := range p.replicas {
		if share := strings.Count(strings.Join(readers[:], ""), name); share == least || share == least+1 {
			total += share
		} else {
			return false
		}
	}
	return total == partitions
}

func (s screen) drawPartitions(number int, p *partitionScenario) {
	fmt.Fprintf(s.out, "\n%s: replicas share them by themselves, and each key keeps its order\n\n", s.styled(bold, fmt.Sprintf("%d. Partitions", number)))
	fmt.Fprintf(s.out, "   %-12s", "partition")
	for partition := range partitions {
		fmt.Fprintf(s.out, " %d", partition)
	}
	styles := map[string]string{"A": green, "B": yellow, "C": blue}
	for _, step := range p.steps {
		fmt.Fprintf(s.out, "\n   %-12s", step.caption)
		for _, reader := range step.readers {
			fmt.Fprint(s.out, " ", s.styled(styles[reader], reader))
		}
		fmt.Fprintf(s.out, "   after %.1f s", step.took.Seconds())
	}
	fmt.Fprintf(s.out, "\n\n   %d messages with %d keys: %d repeated, %d out of order\n", p.sent, orderKeys, p.handled-p.sent, p.outOfOrder)
}
