package listener_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func batchSpy(fn func([]*number) error, opts ...listener.Option) (listener.Listener, <-chan []int) {
	seen := make(chan []int, 100)
	return listener.Batch("work", func(_ context.Context, batch []*number) error {
		bodies := make([]int, len(batch))
		for i, m := range batch {
			bodies[i] = m.Body
		}
		seen <- bodies
		return fn(batch)
	}, opts...), seen
}

func TestBatchesCloseWhenFull(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	sizes := make(chan int, 10)
	l, seen := batchSpy(func([]*number) error { return nil }, listener.Use(func(next listener.Handler) listener.Handler {
		return func(ctx context.Context, d *listener.Delivery) error {
			sizes <- len(d.Batch())
			return next(ctx, d)
		}
	}))
	app := r.Start(work+"listener.simple: {batch-size: 4, batch-timeout: 1h, prefetch: 1}", l)
	r.Fill("work", 10)
	assert.Equal(t, [][]int{{0, 1, 2, 3}, {4, 5, 6, 7}}, [][]int{testapp.Next(t, seen), testapp.Next(t, seen)})
	assert.Equal(t, 4, testapp.Next(t, sizes))
	r.AwaitReady("work", 0)
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Equal(t, []int{8, 9}, testapp.Next(t, seen), "a stop does not wait for the last batch to fill")
	assert.Zero(t, r.Ready("work"))
}

func TestAShortBatchClosesInTime(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := batchSpy(func([]*number) error { return nil })
	r.Start(work+"listener.simple: {batch-size: 100, batch-timeout: 10ms, concurrency: 3}", l)
	for range 3 {
		r.Fill("work", 1)
		assert.Equal(t, []int{0}, testapp.Next(t, seen))
	}
}

func TestSingleMessagesOfABatchFail(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := batchSpy(func(batch []*number) error {
		for _, m := range batch {
			if m.Body == 1 {
				m.Fail(errBoom)
			}
		}
		return nil
	})
	app := r.Start(work+"listener.simple: {batch-size: 4, batch-timeout: 1h, retry: {enabled: true, max-attempts: 2, initial-interval: 1ms}}", l)
	r.Publish("work", amqp.Publishing{Body: []byte("0")}, amqp.Publishing{Body: []byte("1")}, amqp.Publishing{Body: []byte("?")}, amqp.Publishing{Body: []byte("3")})
	assert.Equal(t, [][]int{{0, 1, 3}, {1}}, [][]int{testapp.Next(t, seen), testapp.Next(t, seen)})
	parked := r.Take("work.dlq", 2)
	assert.ElementsMatch(t, []string{"?", "1"}, []string{string(parked[0].Body), string(parked[1].Body)})
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Zero(t, r.Ready("work"))
}

func producerBatch(parts ...string) amqp.Publishing {
	bodies := make([][]byte, len(parts))
	for i, part := range parts {
		bodies[i] = []byte(part)
	}
	return wire.Pack(amqp.Publishing{MessageId: "id"}, bodies)
}

func TestProducerBatchesArriveAsSingleMessages(t *testing.T) {
	t.Parallel()
	for _, compression := range []string{"none", "gzip"} {
		t.Run(compression, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			l, seen := spy(succeed[int])
			app := r.Start(work+"template: {batch-size: 50, compression: "+compression+"}\nlistener.simple.auto-startup: false", l)
			pending := make([]*template.Pending, 2000)
			for i := range pending {
				pending[i] = app.Template().SendAsync(testapp.Context(t), "", "work", i)
			}
			for _, p := range pending {
				require.NoError(t, p.Wait(testapp.Context(t)))
			}
			assert.Less(t, r.Ready("work"), 1000)

			require.NoError(t, app.Resume(testapp.Context(t), "work"))
			ids := map[string]bool{}
			for i := range pending {
				m := testapp.Next(t, seen)
				require.Equal(t, i, m.Body)
				ids[m.MessageID] = true
			}
			assert.Len(t, ids, len(pending))
			require.NoError(t, app.Stop(testapp.Context(t)))
			assert.Zero(t, r.Ready("work"))
		})
	}
}

func TestOneBadPartLosesNoOther(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(m *number) error {
		if m.Body == 2 && m.Attempt == 1 {
			return errBoom
		}
		return nil
	})
	app := r.Start(work+"listener.simple.requeue-delay: 1ms", l)
	damaged := producerBatch("4", "55555")
	damaged.Body = damaged.Body[:len(damaged.Body)-1]
	r.Publish("work", producerBatch("1", "2", "?", "3"), damaged)

	var calls []string
	for range 5 {
		m := testapp.Next(t, seen)
		calls = append(calls, fmt.Sprint(m.Body, " ", m.MessageID, " ", m.Attempt))
	}
	assert.ElementsMatch(t, []string{"1 id#1 1", "2 id#2 1", "3 id#4 1", "4 id#1 1", "2 id#2 2"}, calls)
	parked := r.Take("work.dlq", 2)
	assert.ElementsMatch(t, [][]byte{[]byte("?"), damaged.Body}, [][]byte{parked[0].Body, parked[1].Body})
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Zero(t, r.Ready("work"))
}

func TestAStopInsideAProducerBatchRepeatsNoPart(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	first, second := newStepper(), newStepper()
	settings := work + "listener.simple.shutdown-timeout: 1ms"
	app := r.Start(settings, first.listener())
	r.Publish("work", producerBatch("0", "1", "2", "3"), producerBatch("4", "5"))
	assert.Equal(t, []int{0, 1}, first.step(t, 2))
	testapp.Next(t, first.started)
	require.NoError(t, app.Stop(testapp.Context(t)))

	app = r.Start(work, second.listener())
	assert.ElementsMatch(t, []int{2, 3, 4, 5}, second.step(t, 4))
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Zero(t, r.Ready("work"))
}

func TestAStopThatRunsShortOfTimeEndsBetweenProducerBatches(t *testing.T) {
	t.Parallel()
	const batches, parts = 100, 10
	r := testapp.New(t)
	l, seen := spy(func(*number) error {
		time.Sleep(10 * time.Millisecond) // the handler's work
		return nil
	}, byRemainder(1))
	app := r.Start(work+"listener.simple: {shutdown-timeout: 6s, prefetch: 100}", l)
	r.Publish("work", slices.Repeat([]amqp.Publishing{producerBatch(slices.Repeat([]string{"0"}, parts)...)}, batches)...)
	testapp.Until(t, func() bool { return r.Ready("work") == 0 && len(seen) > 0 }, "the window to fill")
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Zero(t, len(seen)%parts)
	r.AwaitReady("work", batches-len(seen)/parts)
}

func TestAStopDoesNotWaitForRoomThatAPausedPartHolds(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	l, seen := spy(func(*listener.Message[[]byte]) error { return listener.RetryAfter(errBoom, time.Hour) }, listener.OrderByKey())
	app := r.Start(work+"listener.simple: {shutdown-timeout: 1h, prefetch: 10, max-prefetch-size: 1KB}", l)
	large := producerBatch(strings.Repeat("x", 1000))
	r.Publish("work", large, large)
	testapp.Next(t, seen)
	testapp.Until(t, func() bool { return status(app).Held == 2 }, "the second batch")
	paused := make(chan error, 1)
	go func() { paused <- app.Pause(t.Context(), "work") }() // with no deadline to cut it short
	require.NoError(t, testapp.Next(t, paused))
	r.AwaitReady("work", 2)
}

func TestAStopInsideAProducerBatchKeepsTheOrder(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	first, second := newStepper(), newStepper()
	app := r.Start(work+"listener.simple.shutdown-timeout: 1ms", first.listener(byRemainder(1)))
	r.Publish("work", producerBatch("0", "1", "2"), producerBatch("3", "4"))
	first.step(t, 1)
	testapp.Next(t, first.started)
	require.NoError(t, app.Stop(testapp.Context(t)))

	r.AwaitReady("work", 2)
	r.Start(work, second.listener(byRemainder(1)))
	assert.Equal(t, []int{0, 1, 2, 3, 4}, second.step(t, 5))
}

func TestAPartInAPauseHoldsUpNoOtherKeyAndRepeatsNoPart(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, r *testapp.Broker, work string) {
		l, seen := spy(func(m *number) error {
			if m.Body == 0 {
				return listener.RetryAfter(errBoom, time.Hour)
			}
			return nil
		}, byRemainder(100))
		app := r.Start(work+"listener.simple.auto-startup: false", l)
		r.Publish("work", producerBatch("0", "1"), producerBatch("2", "3"), producerBatch("4", "5"))
		require.NoError(t, app.Resume(testapp.Context(t), "work"))
		for want := range 6 {
			require.Equal(t, want, testapp.Next(t, seen).Body)
		}
	})
}

func TestABatchOfCompressedBodiesComesInPiecesThatFitTheMemory(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	sizes := make(chan int, 10)
	app := r.Start(work+"template.compression: gzip\nlistener.simple: {max-prefetch-size: 1MB, batch-size: 10, batch-timeout: 1h, prefetch: 10, max-deliveries: 1}",
		listener.Batch("work", func(_ context.Context, batch []*listener.Message[string]) error {
			if sizes <- len(batch); batch[0].Body[0] == '4' {
				panic(errBoom)
			}
			return nil
		}))
	for i := range 10 {
		require.NoError(t, app.Template().Send(t.Context(), "", "work", strings.Repeat(fmt.Sprint(i), 300<<10)))
	}
	assert.Equal(t, []int{4, 4, 2}, []int{testapp.Next(t, sizes), testapp.Next(t, sizes), testapp.Next(t, sizes)})
	require.NoError(t, app.Stop(testapp.Context(t)))
	assert.Equal(t, []int{0, 4}, []int{r.Ready("work"), r.Ready("work.dlq")})
}
