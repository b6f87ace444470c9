//go:build faults

package faults_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

const (
	partitionCount = 8
	partitioned    = "topology.queues: [{name: work, partitions: 8}]\n"
	rebalanceLimit = 5 * time.Second
)

// fleet is the child processes that share the partitioned queue "work", and what they have done with each key.
// A message's id is its number among those of its key.
type fleet struct {
	*scenario
	queue, settings string
	spec            service.Spec
	// work is the replicas' handler.
	work     func(context.Context, service.Message) service.Result
	replicas []*fleetReplica
	started  int

	mu        sync.Mutex
	keys      []keyProgress
	successes int
	repeats   int
	faults    []string
}

type fleetReplica struct {
	*service.Service
	name string
	// excused is true once it is killed or cut off, so that its calls no longer count.
	excused atomic.Bool
}

type keyProgress struct {
	sent, done int
	// next follows the id that last succeeded. It is below done while messages are repeated.
	next    int
	running *fleetReplica
}

func newFleet(s *scenario, keys int, settings string, effort time.Duration) *fleet {
	f := &fleet{scenario: s, queue: partitioned, settings: settings + "\n", keys: make([]keyProgress, keys)}
	f.work = func(ctx context.Context, _ service.Message) service.Result {
		if !task.Sleep(ctx, effort) {
			return service.Fail
		}
		return service.Succeed
	}
	s.t.Cleanup(func() { assert.Empty(s.t, f.faults[:min(len(f.faults), 10)], "of %d faults", len(f.faults)) })
	return f
}

func (f *fleet) handle(ctx context.Context, r *fleetReplica, m service.Message) service.Result {
	index, _ := strconv.Atoi(m.Key)
	key := &f.keys[index]
	f.mu.Lock()
	if !r.excused.Load() {
		if key.running != nil && !key.running.excused.Load() {
			f.faults = append(f.faults, fmt.Sprintf("key %s is in %s and %s at once", m.Key, key.running.name, r.name))
		}
		if m.ID > key.next {
			f.faults = append(f.faults, fmt.Sprintf("%s got %d of key %s before %d", r.name, m.ID, m.Key, key.next))
		}
		key.running = r
	}
	f.mu.Unlock()

	result := f.work(ctx, m)

	f.mu.Lock()
	defer f.mu.Unlock()
	if key.running == r {
		key.running = nil
	}
	if result == service.Succeed {
		if f.successes++; m.ID < key.done {
			f.repeats++
		}
		if key.done = max(key.done, m.ID+1); !r.excused.Load() || m.ID >= key.next {
			key.next = m.ID + 1
		}
	}
	return result
}

// launch starts a replica, and waits until it listens.
func (f *fleet) launch() *fleetReplica {
	f.t.Helper()
	f.started++
	r, spec := &fleetReplica{name: "replica" + strconv.Itoa(f.started)}, f.spec
	spec.Config, spec.Queues = f.YAML(f.queue+f.settings+"connection-name: "+r.name), []string{"work"}
	var err error
	r.Service, err = service.Start(spec, service.Each(func(ctx context.Context, m service.Message) service.Result { return f.handle(ctx, r, m) }), &f.Log)
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		r.Close()
		assert.NoError(f.t, r.Err())
	})
	_, err = r.Health(testapp.Context(f.t))
	require.NoError(f.t, err)
	f.replicas = append(f.replicas, r)
	return r
}

func (f *fleet) removeOldest() (r *fleetReplica) {
	r, f.replicas = f.replicas[0], f.replicas[1:]
	return r
}

// join, stopOldest and killOldest each return once the partitions are shared evenly again.
func (f *fleet) join() {
	f.t.Helper()
	f.launch()
	f.within(rebalanceLimit, f.awaitBalance)
}

func (f *fleet) stopOldest() {
	f.t.Helper()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	r := f.removeOldest()
	stopping.Go(func() { assert.NoError(f.t, r.Stop(testapp.Context(f.t))) })
	f.within(rebalanceLimit, f.awaitBalance)
}

func (f *fleet) killOldest() {
	f.t.Helper()
	r := f.removeOldest()
	r.kill()
	f.within(time.Second, func() {
		testapp.Until(f.t, func() bool { return f.shares()[r.name] == 0 }, "the others to take over")
	})
	f.within(2*rebalanceLimit, f.awaitBalance) // the others first have to miss its heartbeats
}

func (r *fleetReplica) kill() {
	r.excused.Store(true)
	r.Close()
}

var replicaInTag = regexp.MustCompile(`@(replica\d+)/`)

// shares asks the broker how many partitions each replica reads.
func (f *fleet) shares() map[string]int {
	tags, _ := f.admin.Eval(f.t.Context(), fmt.Sprintf(
		`[proplists:get_value(consumer_tag, C) || C <- rabbit_amqqueue:consumers_all(<<%q>>), proplists:get_value(active, C)]`, f.vhost))
	shares := map[string]int{}
	for _, match := range replicaInTag.FindAllStringSubmatch(tags, -1) {
		shares[match[1]]++
	}
	return shares
}

func (f *fleet) awaitBalance() {
	f.t.Helper()
	var shares map[string]int
	ctx, least := testapp.Context(f.t), partitionCount/len(f.replicas)
	for ; ; task.Sleep(ctx, 100*time.Millisecond) {
		require.NoError(f.t, ctx.Err(), "%d replicas have the shares %v", len(f.replicas), shares)
		shares = f.shares()
		total := 0
		for _, r := range f.replicas {
			if n := shares[r.name]; n == least || n == least+1 {
				total += n
			}
		}
		if total == partitionCount && len(shares) == len(f.replicas) {
			return
		}
	}
}

// nextMessage returns the body and the option of a key's next message.
func (f *fleet) nextMessage(key int) (service.Body, template.Option) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keys[key].sent++
	return service.Body{ID: f.keys[key].sent - 1, Key: strconv.Itoa(key)}, template.OrderKey(strconv.Itoa(key))
}

// sendEach sends n messages of each key, in runs of the same key, and waits for the confirms.
func (f *fleet) sendEach(t *template.Template, n, run, padding int, opts ...template.Option) {
	var sends []*template.Pending
	for i := range n * len(f.keys) {
		body, key := f.nextMessage(i / run % len(f.keys))
		body.Padding = strings.Repeat("x", padding)
		sends = append(sends, t.SendAsync(f.t.Context(), "", "work", body, append(opts, key)...))
	}
	for _, send := range sends {
		if err := send.Wait(f.t.Context()); f.t.Context().Err() == nil {
			assert.NoError(f.t, err)
		}
	}
}

// repeat calls fn with a pause in between, until it is stopped.
func (f *fleet) repeat(pause time.Duration, fn func()) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for fn(); task.Sleep(ctx, pause); {
			fn()
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func (f *fleet) counts() (successes, repeats, left int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range f.keys {
		left += key.sent - key.done
	}
	return f.successes, f.repeats, left
}

// awaitCalls waits until n more calls have succeeded, or nothing is left.
func (f *fleet) awaitCalls(n int) {
	f.t.Helper()
	before, _, _ := f.counts()
	testapp.Until(f.t, func() bool {
		successes, _, left := f.counts()
		return successes >= before+n || left == 0
	}, "%d more calls", n)
}

// finish waits until every message is handled and acked, and returns how many were repeated.
func (f *fleet) finish() int {
	f.t.Helper()
	testapp.Until(f.t, func() bool { _, _, left := f.counts(); return left == 0 }, "every message")
	if f.queue == partitioned {
		for _, partition := range wire.PartitionQueues("work", partitionCount) {
			f.awaitQueue(partition, 0, 0)
		}
	}
	successes, repeats, _ := f.counts()
	f.t.Log(successes, "calls succeeded, with", repeats, "repeats")
	return repeats
}

// unacked returns how many messages the broker has given to the replicas.
func (f *fleet) unacked() (n int) {
	for _, partition := range wire.PartitionQueues("work", partitionCount) {
		q, err := f.admin.Queue(f.t.Context(), f.vhost, partition)
		require.NoError(f.t, err)
		n += q.Unacked
	}
	return n
}
