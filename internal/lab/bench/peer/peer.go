// Package peer runs the workloads on the Go clients. All of them send
// persistent, mandatory, confirmed messages with an id, and ack after handling.
package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

// The clients.
const (
	Springhare = "Springhare"
	Bare       = "amqp091"
	Watermill  = "watermill"
)

// client is a connected library, set up for one job.
type client interface {
	// listen subscribes the job's workers, which pass on each message's number.
	listen(ctx context.Context, handle func(number int)) error
	send(ctx context.Context, body any) error
	close() error
}

var _, _ pipeliner = (*springhare)(nil), (*bare)(nil)

// pipeliner is a client that can send without waiting, and make requests. Watermill-amqp does neither.
type pipeliner interface {
	client
	sendAsync(ctx context.Context, body any) (wait func() error, err error)
	// serve answers each request with its own raw body.
	serve(ctx context.Context) error
	request(ctx context.Context, body any) ([]byte, error)
}

// Run connects the job's client and measures its workload.
func Run(ctx context.Context, j job.Job) (job.Result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	c, err := connect(ctx, j, fail)
	if err != nil {
		return job.Result{}, err
	}
	w := &workload{Job: j, client: c, tally: job.NewTally(j.Count)}
	result, err := w.measure(ctx)
	return result, errors.Join(err, context.Cause(ctx), c.close())
}

// connect gives the client fail for errors in the background.
func connect(ctx context.Context, j job.Job, fail func(error)) (client, error) {
	switch j.Client {
	case Springhare:
		return newSpringhare(ctx, j)
	case Bare:
		return newBare(j, fail)
	case Watermill:
		return newWatermill(j, fail)
	default:
		return nil, fmt.Errorf("no client %q", j.Client)
	}
}

type workload struct {
	job.Job
	client client
	tally  *job.Tally
	epoch  time.Time
	// latencies holds, for a message under way, minus the time since epoch at which it set out.
	latencies []atomic.Int64
}

func (w *workload) measure(ctx context.Context) (job.Result, error) {
	work, err := w.prepare(ctx)
	if err != nil {
		return job.Result{}, err
	}
	result, err := job.Measure(w.Job, func() error {
		if err := work(); err != nil {
			return err
		}
		return w.tally.Wait(ctx)
	})
	result.Count, result.FirstAt = w.tally.Count(), w.tally.FirstAt()
	if n := len(w.latencies); n > 0 {
		sorted := make([]time.Duration, n)
		for i := range sorted {
			sorted[i] = time.Duration(w.latencies[i].Load())
		}
		slices.Sort(sorted)
		result.P50, result.P99 = sorted[n/2], sorted[n*99/100]
	}
	return result, err
}

// prepare does what is not timed, and returns what is.
func (w *workload) prepare(ctx context.Context) (func() error, error) {
	switch w.Kind {
	case job.Consume:
		return func() error { return w.client.listen(ctx, w.tally.Add) }, nil
	case job.Share:
		return func() error {
			return errors.Join(w.client.listen(ctx, w.after(time.Millisecond)), w.client.listen(ctx, w.after(10*time.Millisecond)))
		}, nil
	case job.Send:
		return w.senders(ctx, func(number int, body any) error {
			err := w.client.send(ctx, body)
			w.arrive(number)
			return err
		}), nil
	case job.Relay:
		return w.senders(ctx, func(_ int, body any) error { return w.client.send(ctx, body) }), w.client.listen(ctx, w.arrive)
	}

	c, ok := w.client.(pipeliner)
	if !ok {
		return nil, fmt.Errorf("%s cannot %s", w.Client, w.Kind)
	}
	pipeline := func() error {
		return job.Pipeline(w.Job, func(body any) (func() error, error) { return c.sendAsync(ctx, body) })
	}
	switch w.Kind {
	case job.Async:
		return func() error {
			err := pipeline()
			for number := 0; err == nil && number < w.Count; number++ {
				w.tally.Add(number) // confirmed; the parent also counts them in the queue
			}
			return err
		}, nil
	case job.Stream:
		return pipeline, c.listen(ctx, w.tally.Add)
	case job.Request:
		return w.senders(ctx, func(number int, body any) error {
			reply, err := c.request(ctx, body)
			if err == nil && job.Number(reply) != number {
				err = fmt.Errorf("request %d got the reply to %d", number, job.Number(reply))
			}
			w.arrive(number)
			return err
		}), c.serve(ctx)
	default:
		return nil, fmt.Errorf("no workload %q", w.Kind)
	}
}

func (w *workload) after(pause time.Duration) func(int) {
	return func(number int) {
		time.Sleep(pause)
		w.tally.Add(number)
	}
}

func (w *workload) depart(number int) { w.latencies[number].Store(-int64(time.Since(w.epoch))) }

func (w *workload) arrive(number int) {
	w.latencies[number].Add(int64(time.Since(w.epoch)))
	w.tally.Add(number)
}

// senders returns the work of sharing out the job's messages among its senders.
func (w *workload) senders(ctx context.Context, send func(number int, body any) error) func() error {
	w.epoch, w.latencies = time.Now(), make([]atomic.Int64, w.Count)
	bodies := make([]func(int) any, w.Senders)
	for i := range bodies {
		bodies[i] = job.Bodies(w.Job)
	}
	return func() error {
		group, ctx := errgroup.WithContext(ctx)
		next := w.flatOut()
		if w.Rate > 0 {
			next = w.paced(ctx, group)
		}
		for _, body := range bodies {
			group.Go(func() error {
				for number, ok := next(); ok; number, ok = next() {
					if err := send(number, body(number)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return group.Wait()
	}
}

func (w *workload) flatOut() func() (int, bool) {
	var taken atomic.Int64
	return func() (int, bool) {
		number := int(taken.Add(1)) - 1
		if number >= w.Count {
			return 0, false
		}
		w.depart(number)
		return number, true
	}
}

// paced releases the messages that are due each millisecond. It does not wait for
// the senders, so the time that a message spends waiting for one counts as latency.
func (w *workload) paced(ctx context.Context, group *errgroup.Group) func() (int, bool) {
	due := make(chan int, w.Count)
	group.Go(func() error {
		defer close(due)
		start := time.Now()
		for number := 0; number < w.Count && ctx.Err() == nil; number++ {
			time.Sleep(time.Duration(float64(number)/w.Rate*1000)*time.Millisecond - time.Since(start))
			w.depart(number)
			due <- number
		}
		return nil
	})
	return func() (int, bool) {
		number, ok := <-due
		return number, ok
	}
}
