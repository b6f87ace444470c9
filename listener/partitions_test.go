package listener_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

const partitioned = "topology.queues: [{name: work, partitions: 8}]\n"

// keyChecker fails the test if a key's messages overlap, repeat or come out of order.
type keyChecker struct {
	t       *testing.T
	next    []atomic.Int64
	busy    []atomic.Bool
	handled atomic.Int64
}

func newKeyChecker(t *testing.T, keys int) *keyChecker {
	return &keyChecker{t: t, next: make([]atomic.Int64, keys), busy: make([]atomic.Bool, keys)}
}

// listener counts its own calls in mine.
func (k *keyChecker) listener(mine *atomic.Int64, opts ...listener.Option) listener.Listener {
	return listener.Handle("work", func(_ context.Context, m *number) error {
		key := m.Body % len(k.next)
		assert.Equal(k.t, strconv.Itoa(key), m.OrderKey)
		assert.False(k.t, k.busy[key].Swap(true), "key %d is in two handlers", key)
		assert.Equal(k.t, int64(m.Body/len(k.next)), k.next[key].Add(1)-1, "key %d", key)
		time.Sleep(time.Millisecond) // the handler's work
		k.busy[key].Store(false)
		mine.Add(1)
		k.handled.Add(1)
		return nil
	}, opts...)
}

// send sends numbers from 0 until the context ends, and returns how many.
func (k *keyChecker) send(ctx context.Context, t *template.Template) (sent int64) {
	for ; ctx.Err() == nil; sent++ {
		key := strconv.Itoa(int(sent) % len(k.next))
		assert.NoError(k.t, t.Send(context.WithoutCancel(ctx), "", "work", sent, template.OrderKey(key)))
	}
	return sent
}

// shares returns how many partitions each application reads, or nil while they disagree.
func shares(apps ...*framework.App) []int {
	counts := map[string]int{}
	owners := func(app *framework.App) (all []string) {
		for _, p := range status(app).Partitions {
			all = append(all, p.Owner)
		}
		return all
	}
	for _, app := range apps {
		if !slices.Equal(owners(app), owners(apps[0])) {
			return nil
		}
	}
	for _, owner := range owners(apps[0]) {
		if counts[owner]++; owner == "" {
			return nil
		}
	}
	return slices.Sorted(maps.Values(counts))
}

func TestPartitionsMoveAsReplicasComeAndGo(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"self-sizing": "concurrency: 4", "a number": "concurrency: 4, prefetch: 6"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, keys := testapp.New(t), newKeyChecker(t, 61)
			r.NeedsVersion4()
			sender := r.Start(partitioned).Template()
			ctx, stopSending := context.WithCancel(t.Context())
			defer stopSending()
			var sent int64
			var sending sync.WaitGroup
			sending.Go(func() { sent = keys.send(ctx, sender) })

			var apps []*framework.App
			var calls []*atomic.Int64
			settle := func(want ...int) {
				testapp.Until(t, func() bool { return slices.Equal(shares(apps...), want) }, "shares of %v", want)
				for i, mine := range calls {
					before := mine.Load()
					testapp.Until(t, func() bool { return mine.Load() > before+20 }, "replica %d to work", i)
				}
			}
			for _, want := range [][]int{{8}, {4, 4}, {2, 3, 3}} {
				calls = append(calls, new(atomic.Int64))
				apps = append(apps, r.Start(partitioned+"listener.simple: {"+settings+"}", keys.listener(calls[len(apps)])))
				settle(want...)
			}
			for _, want := range [][]int{{4, 4}, {8}} {
				require.NoError(t, apps[0].Stop(testapp.Context(t)))
				apps, calls = apps[1:], calls[1:]
				settle(want...)
			}
			stopSending()
			sending.Wait()
			testapp.Until(t, func() bool { return keys.handled.Load() == sent }, "every message")
		})
	}
}

func TestAPartitionedListenerHoldsLittleAndParksInOneQueue(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	release := make(chan struct{})
	l, seen := spy(func(m *number) error {
		if <-release; m.Body%10 == 0 {
			return listener.Reject(errBoom)
		}
		return nil
	})
	app := r.Start(partitioned, l)
	for i := range 100 {
		var opts []template.Option
		if i < 90 { // the others have no key
			opts = append(opts, template.OrderKey(strconv.Itoa(i)))
		}
		require.NoError(t, app.Template().Send(ctx, "", "work", i, opts...))
	}
	testapp.Until(t, func() bool {
		s, depth := status(app), 0
		for _, p := range s.Partitions {
			depth += p.Ready
		}
		return s.Held == 8 && depth == 92
	}, "one message of each partition to be held, and health to show the rest")

	close(release)
	for range 100 {
		assert.Equal(t, "work", testapp.Next(t, seen).Queue)
	}
	r.AwaitReady("work.dlq", 10)
}

func TestAPlainQueueIsOrderedByTheSendersKey(t *testing.T) {
	t.Parallel()
	r, keys := testapp.New(t), newKeyChecker(t, 5)
	app := r.Start(work+"listener.simple.concurrency: 8", keys.listener(new(atomic.Int64), listener.OrderByKey()))
	for i := range 500 {
		app.Template().SendAsync(testapp.Context(t), "", "work", i, template.OrderKey(strconv.Itoa(i%5)))
	}
	testapp.Until(t, func() bool { return keys.handled.Load() == 500 }, "every message")
	assert.ErrorIs(t, app.Template().Send(testapp.Context(t), "", "work", 0, template.OrderKey("k"), template.Priority(9)), template.ErrInvalid)
}
