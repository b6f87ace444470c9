package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework/inbox"
	"github.com/springhare/springhare/framework/outbox/pgxbox"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

const (
	writers = 16
	// latencyRate is the orders a second while latency is measured, and openRate those while the open transaction ages.
	latencyRate, openRate = 200, 1000
	// warmUp is left to a new replica, to connect and find its role.
	warmUp = time.Second
)

func (r *testbed) measureDrain(ctx context.Context) error {
	for _, s := range slices.Concat([]system{springhare}, watermills, rivers) {
		if err := r.with(ctx, s, false, func(rep replica) error { return r.fill(ctx, rep) }); err != nil {
			return err
		}
		if err := r.withRelay(ctx, s, func(replica) error { return r.watchDrain(ctx, s) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *testbed) fill(ctx context.Context, rep replica) error {
	filling, ctx := errgroup.WithContext(ctx)
	filling.SetLimit(4)
	for bodies := range slices.Chunk(slices.Repeat([][]byte{newBody()}, r.backlog), 1000) {
		filling.Go(func() error {
			return rep.inTx(ctx, func(ctx context.Context, tx pgx.Tx) error { return rep.store(ctx, tx, bodies...) })
		})
	}
	return filling.Wait()
}

// watchDrain times the queue's growth from its first message, which leaves out a relay's start.
func (r *testbed) watchDrain(ctx context.Context, s system) (err error) {
	var (
		first, depth int
		peak         uint64
		start        = time.Now()
		heap         = []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	)
	runtime.GC()
	for depth < r.backlog && (s.name == springhare.name || time.Since(start) < r.each) && task.Sleep(ctx, 20*time.Millisecond) {
		if depth, err = r.depth(ctx); err != nil {
			return err
		}
		if first == 0 && depth > 0 {
			first, start = depth, time.Now()
		}
		metrics.Read(heap)
		peak = max(peak, heap[0].Value.Uint64())
	}
	r.results.add(drained, s.name, float64(depth-first)/time.Since(start).Seconds())
	r.results.add(liveHeap, s.name, float64(peak)/1e6)
	return ctx.Err()
}

func (r *testbed) measureLatency(ctx context.Context) error {
	for _, s := range []system{watermills[0], rivers[0]} {
		if err := r.withRelay(ctx, s, func(rep replica) error { return r.timeOrders(ctx, s.name, rep) }); err != nil {
			return err
		}
	}
	return r.withRelay(ctx, springhare, func(leader replica) error {
		if err := r.timeOrders(ctx, onTheRelay, leader); err != nil {
			return err
		}
		if err := r.timeOrders(ctx, inOwnTx, ownTx{leader, plainTx{r.pool}}); err != nil {
			return err
		}
		return r.with(ctx, springhare, true, func(follower replica) error { return r.timeOrders(ctx, onAnother, follower) })
	})
}

// ownTx is a replica whose transactions the service begins and commits itself.
type ownTx struct {
	replica
	plain plainTx
}

func (o ownTx) inTx(ctx context.Context, fn func(context.Context, pgx.Tx) error) error {
	return o.plain.inTx(ctx, fn)
}

// timeOrders places orders at random intervals, and times each from the call of Commit to its handler.
func (r *testbed) timeOrders(ctx context.Context, name string, rep replica) error {
	var (
		mu        sync.Mutex
		committed []time.Time
		took      []float64
	)
	handler, err := r.newApp(ctx, []listener.Listener{listener.Handle(r.queue, func(_ context.Context, m *listener.Message[[]byte]) error {
		mu.Lock()
		defer mu.Unlock()
		took = append(took, float64(time.Since(committed[binary.BigEndian.Uint64(m.Body)]))/float64(time.Millisecond))
		return nil
	})})
	if err != nil {
		return err
	}
	task.Sleep(ctx, warmUp)
	for body, end := newBody(), time.Now().Add(r.each); err == nil && time.Now().Before(end); {
		task.Sleep(ctx, rand.N(2*time.Second/latencyRate))
		binary.BigEndian.PutUint64(body, uint64(len(committed)))
		err = placeOrder(ctx, rep, body, func() {
			mu.Lock()
			defer mu.Unlock()
			committed = append(committed, time.Now())
		})
	}
	task.Sleep(ctx, warmUp)
	if err := errors.Join(err, handler.Stop(context.WithoutCancel(ctx))); err != nil {
		return err
	}
	for len(took) < len(committed) { // these never came
		took = append(took, math.Inf(1))
	}
	slices.Sort(took)
	r.results.add(p50, name, took[len(took)/2])
	r.results.add(p99, name, took[len(took)*99/100])
	return nil
}

func (r *testbed) measureWriters(ctx context.Context) error {
	for _, s := range []system{springhare, watermills[0], rivers[0]} {
		err := r.withRelay(ctx, s, func(rep replica) error {
			task.Sleep(ctx, warmUp)
			commits, err := write(ctx, rep, r.each, 0)
			if err != nil {
				return err
			}
			depth, err := r.depth(ctx)
			r.results.add(committing, s.name, float64(commits)/r.each.Seconds())
			r.results.add(keepingUp, s.name, float64(depth)/r.each.Seconds())
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// write has the writers place orders for d, each pausing between them, and returns how many.
func write(ctx context.Context, rep replica, d, pause time.Duration) (int64, error) {
	var commits atomic.Int64
	writing, ctx := errgroup.WithContext(ctx)
	for end, i := time.Now().Add(d), 0; i < writers; i++ {
		writing.Go(func() (err error) {
			for body := newBody(); err == nil && task.Sleep(ctx, pause) && time.Now().Before(end); commits.Add(1) {
				err = placeOrder(ctx, rep, body, nil)
			}
			return err
		})
	}
	err := writing.Wait()
	return commits.Load(), err
}

// holdOpen begins a transaction that stays open to the end, and has every system take orders meanwhile.
func (r *testbed) holdOpen(ctx context.Context) error {
	tx, err := r.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() error { return tx.Rollback(context.WithoutCancel(ctx)) })
	systems := []system{springhare, watermills[0], rivers[0]}
	for _, s := range systems { // some create indexes in a way that waits for older snapshots
		if err := r.with(ctx, s, false, func(replica) error { return nil }); err != nil {
			return err
		}
	}
	if _, err := tx.Exec(ctx, insertOrder); err != nil {
		return err
	}
	loading, loadCtx := errgroup.WithContext(ctx)
	for _, s := range systems {
		loading.Go(func() error {
			err := r.with(loadCtx, s, true, func(rep replica) error {
				_, err := write(loadCtx, rep, r.open, writers*time.Second/openRate)
				return err
			})
			if err == nil {
				_, err = r.pool.Exec(loadCtx, "DELETE FROM "+s.table)
			}
			return err
		})
	}
	return loading.Wait()
}

func (r *testbed) measureInbox(ctx context.Context) error {
	for _, workers := range []int{1, writers} {
		for _, name := range []string{withoutInbox, withInbox} {
			rate, err := r.handleOrders(ctx, workers, name == withInbox)
			if err != nil {
				return err
			}
			r.results.add(handled(workers), name, rate)
		}
	}
	return nil
}

// handleOrders returns how many messages a second become a row, each in a transaction.
func (r *testbed) handleOrders(ctx context.Context, workers int, useInbox bool) (float64, error) {
	messages := int(r.each.Seconds() * 2000 * math.Sqrt(float64(workers)))
	if err := errors.Join(r.settle(ctx), r.fillQueue(ctx, messages)); err != nil {
		return 0, err
	}
	var (
		count atomic.Int64
		start time.Time
		took  = make(chan time.Duration, 1)
	)
	work := func(ctx context.Context, tx pgx.Tx, _ *listener.Message[[]byte]) error {
		if n := count.Add(1); n == int64(messages/10) {
			start = time.Now()
		} else if n == int64(messages) {
			took <- time.Since(start)
		}
		_, err := tx.Exec(ctx, insertOrder)
		return err
	}
	box, concurrency := pgxbox.New(r.pool), listener.Settings(func(s *config.Listener) { s.Concurrency = workers })
	l := listener.Handle(r.queue, func(ctx context.Context, m *listener.Message[[]byte]) error {
		return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error { return work(ctx, tx, m) })
	}, concurrency)
	if useInbox {
		l = inbox.Handle(box, r.queue, work, concurrency, listener.Name("orders"))
	}
	app, err := r.newApp(ctx, []listener.Listener{l}, box.Option())
	if err != nil {
		return 0, err
	}
	select {
	case d := <-took:
		return float64(messages-messages/10) / d.Seconds(), app.Stop(ctx)
	case <-ctx.Done():
		return 0, errors.Join(ctx.Err(), app.Stop(context.WithoutCancel(ctx)))
	}
}

func (r *testbed) fillQueue(ctx context.Context, messages int) error {
	sends, body := make([]*template.Pending, messages), newBody()
	for i := range sends {
		sends[i] = r.app.Template().SendAsync(ctx, "", r.queue, body)
	}
	for _, send := range sends {
		if err := send.Wait(ctx); err != nil {
			return fmt.Errorf("fill the queue: %w", err)
		}
	}
	return nil
}
