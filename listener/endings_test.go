package listener_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestSomeoneElsesAutoDeleteQueueOutlivesResizesAndPauses(t *testing.T) {
	t.Parallel()
	for _, durable := range []bool{true, false} {
		t.Run(fmt.Sprint("durable ", durable), func(t *testing.T) {
			t.Parallel()
			r, ctx := testapp.New(t), testapp.Context(t)
			var refusal error
			r.Raw(func(ch *amqp.Channel) error {
				_, refusal = ch.QueueDeclare("work", durable, true, false, false, nil)
				return nil
			})
			if refusal != nil && !durable {
				t.Skip("this broker has no transient queues:", refusal)
			}
			r.Fill("work", 300)
			l, seen := spy(succeed[int])
			app := r.Start("listener.simple.exclusive: true", l)
			for i := range 300 {
				require.Equal(t, i, testapp.Next(t, seen).Body)
			}

			require.NoError(t, app.Pause(ctx, "work"))
			r.Fill("work", 1)
			require.NoError(t, app.Resume(ctx, "work"))
			assert.Zero(t, testapp.Next(t, seen).Body)
		})
	}
}

func TestAPauseOnATemporaryQueueWaitsForTheHandler(t *testing.T) {
	t.Parallel()
	r, started, finish := testapp.New(t), make(chan bool), make(chan bool)
	l, seen := spy(func(*number) error {
		close(started)
		<-finish
		return nil
	})
	app := r.Start("topology.queues: [{name: work, auto-delete: true}]", l)
	r.Fill("work", 1)
	testapp.Next(t, started)

	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, app.Pause(brief, "work"), context.DeadlineExceeded)
	close(finish)
	require.NoError(t, app.Pause(testapp.Context(t), "work"))
	assert.Len(t, seen, 1)
}

func TestAFunctionThatEndsItsGoroutineHasFailed(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"requeued": "listener.simple: {max-deliveries: 2, requeue-delay: 1ms}",
		"retried":  "listener.simple.retry: {enabled: true, max-attempts: 2, initial-interval: 1ms}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			var handled, recoveries atomic.Int32
			r.Start(work+settings, listener.Handle("work", func(_ context.Context, m *number) error {
				if m.Body == 0 {
					runtime.Goexit()
				}
				handled.Add(1)
				return nil
			}, listener.Recover(func(_ context.Context, _ *listener.Delivery, cause error) error {
				if recoveries.Add(1) == 1 {
					runtime.Goexit()
				}
				return listener.Reject(cause)
			})))
			r.Fill("work", 3)
			assert.Contains(t, r.Take("work.dlq", 1)[0].Headers["x-exception-message"], "Goexit")
			testapp.Until(t, func() bool { return handled.Load() == 2 }, "the others are not handled")
		})
	}
}

func TestAHandlerTimeoutLastsWhileAManualHandlerHoldsItsMessage(t *testing.T) {
	t.Parallel()
	r, contexts, held := testapp.New(t), make(chan context.Context, 2), make(chan *number, 2)
	r.Start(work+"listener.simple: {acknowledge-mode: manual, handler-timeout: 1h}", listener.Handle("work", func(ctx context.Context, m *number) error {
		contexts <- ctx
		held <- m
		return nil
	}))
	r.Fill("work", 2)
	ctx, first := testapp.Next(t, contexts), testapp.Next(t, held)
	require.NoError(t, testapp.Next(t, held).Ack()) // so the first call has returned
	require.NoError(t, ctx.Err())
	require.NoError(t, first.Ack())
	assert.Error(t, ctx.Err())
}

func TestABatchTimeoutRunsWhileAMessageWaitsBehindItsKey(t *testing.T) {
	t.Parallel()
	const n = 400 // a timeout for each pair would outlast the test's patience
	r := testapp.New(t)
	var handled atomic.Int32
	r.Start(work+"listener.simple.prefetch: 500", listener.Batch("work", func(_ context.Context, batch []*number) error {
		handled.Add(int32(len(batch)))
		return nil
	}, listener.OrderBy(func(m *number) string { return strconv.Itoa(m.Body % 2) })))
	r.Fill("work", n)
	testapp.Until(t, func() bool { return handled.Load() == n }, "the batches crawl")
}

func TestWaitingAsTheSettingsSayIsNoStall(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work+"listener.simple: {batch-timeout: 1h, stall-timeout: 1ms}",
		listener.Batch("work", func(context.Context, []*number) error { return nil }))
	r.Fill("work", 1)
	testapp.Until(t, func() bool { return status(app).Held == 1 }, "nothing is held")
	assert.Never(t, func() bool { return status(app).State == listener.Stalled }, 50*time.Millisecond, 5*time.Millisecond)
}

func TestAStandbyOfAQuorumQueueStaysOne(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Declare("work", amqp.Table{"x-queue-type": "quorum", "x-single-active-consumer": true})
	const holding = "listener.simple: {acknowledge-mode: manual, prefetch: 1}"
	l, seen := spy(succeed[int])
	r.Fill("work", 2)
	active := r.Start(holding, l)
	testapp.Next(t, seen)
	second := r.Start(holding, l)
	testapp.Until(t, func() bool { return status(second).State == listener.Standby }, "the second listener is not on standby")
	assert.Equal(t, listener.Running, status(active).State)
}

func TestAMessageThatIsSlowToParkHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r, finish := testapp.New(t), make(chan bool)
	defer close(finish)
	l, seen := spy(func(m *number) error {
		if m.Body == 0 {
			return listener.Reject(errBoom)
		}
		return nil
	}, listener.Recover(func(context.Context, *listener.Delivery, error) error {
		<-finish
		return nil
	}))
	r.Start(work, l)
	r.Fill("work", 50)
	for range 50 {
		testapp.Next(t, seen)
	}
}
