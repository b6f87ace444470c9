package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/template"
)

const routingKey = "job"

// fixture is what a scenario needs: a durable queue behind a direct exchange of
// the same name, and an application for the listeners.
type fixture struct {
	queue    string
	profile  string
	cfg      *config.Config
	sender   *template.Template
	app      *framework.App
	recorder recorder
	children []*process
}

// run runs the scenario on a new fixture, which it removes even if interrupted.
func (sc *scenario) run(ctx context.Context, sender *template.Template) (err error) {
	cfg, err := loadConfig(sc.profile)
	if err != nil {
		return err
	}
	sc.settings = fmt.Sprint("acknowledge-mode: ", cfg.Listener.AcknowledgeMode)
	if cfg.Listener.AcknowledgeMode != config.AcknowledgeNone {
		sc.settings += fmt.Sprint(", prefetch: ", cfg.Listener.Prefetch)
	}

	f := &fixture{queue: "springhare.demo-" + rand.Text(), profile: sc.profile, cfg: cfg, sender: sender}
	if f.app, err = framework.New(cfg); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.cleanUp(context.WithoutCancel(ctx))) }()
	// A declaration that was cut short might reach the broker after the deletion.
	if err := f.declare(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if err := f.app.Start(ctx); err != nil {
		return err
	}
	sc.rows, err = sc.steps(ctx, f)
	return err
}

func (f *fixture) declare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return f.sender.Admin().Declare(ctx, config.Topology{
		Exchanges: []config.Exchange{{Name: f.queue, Type: "direct"}},
		Queues:    []config.Queue{{Name: f.queue, Bindings: []config.Binding{{Exchange: f.queue, Key: routingKey}}}},
	})
}

func (f *fixture) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	errs := []error{f.app.Stop(ctx)}
	for _, p := range f.children {
		errs = append(errs, p.stop(ctx))
	}
	admin := f.sender.Admin()
	return errors.Join(append(errs, admin.DeleteQueue(ctx, f.queue), admin.DeleteExchange(ctx, f.queue))...)
}

func (f *fixture) listen(_ context.Context, w worker) error {
	return f.app.Listen(w.listener(f.cfg, f.queue, f.recorder.add(w.Name)))
}

func (f *fixture) listenInChild(ctx context.Context, w worker) error {
	p, err := startProcess(childSpec{f.profile, f.queue, w}, f.recorder.add(w.Name))
	if err != nil {
		return err
	}
	f.children = append(f.children, p)
	return until(ctx, p.listening)
}

// send sends the numbered messages in one burst.
func (f *fixture) send(ctx context.Context) error {
	var sends [messages]*template.Pending
	for i := range sends {
		sends[i] = f.sender.SendAsync(ctx, f.queue, routingKey, i)
	}
	for _, pending := range sends {
		if err := pending.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// awaitAll returns each listener's share, once every message is handled.
func (f *fixture) awaitAll(ctx context.Context) ([]row, error) {
	err := until(ctx, func() (bool, error) { return f.recorder.total() >= messages, nil })
	return f.recorder.rows(), err
}

// awaitReady returns the queue's depth, once no message is on its way to or from a listener.
func (f *fixture) awaitReady(ctx context.Context, held func() int) (int, error) {
	var queue template.QueueInfo
	err := until(ctx, func() (done bool, err error) {
		queue, err = f.sender.Admin().Inspect(ctx, f.queue)
		return queue.Ready+held() >= messages, err
	})
	return queue.Ready, err
}

// recorder records which listener handled which message.
type recorder struct {
	mu     sync.Mutex
	shares []row
}

// add adds a listener, and returns the function that records its messages.
func (r *recorder) add(name string) func(number int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.shares)
	r.shares = append(r.shares, row{name: name})
	return func(number int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.shares[i].numbers = append(r.shares[i].numbers, number)
	}
}

func (r *recorder) rows() []row {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.shares)
}

func (r *recorder) total() (n int) {
	for _, share := range r.rows() {
		n += len(share.numbers)
	}
	return n
}

// until polls a condition.
func until(ctx context.Context, condition func() (bool, error)) error {
	for {
		if met, err := condition(); met || err != nil {
			return err
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
