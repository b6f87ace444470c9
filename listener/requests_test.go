package listener_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestAReplyArrivesOrItsRequestIsParked(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Start("topology: {exchanges: [{name: known}], queues: [{name: work}]}", doubler())
	for replyTo, queue := range map[string]string{
		"/shop/replies": "/shop/replies", "shop/replies": "shop/replies", "known/replies": "known/replies",
		"/amq/queue/answers": "answers", "/queues/a%20b": "a b", "/queue/literal": "/queue/literal",
	} {
		r.Declare(queue, nil)
		r.Publish("work", amqp.Publishing{Body: []byte("1"), ReplyTo: replyTo})
		assert.Equal(t, "2", string(r.Take(queue, 1)[0].Body))
	}
	for _, replyTo := range []string{"/shop/nobody", "/amq/queue/nobody", "missing/key"} {
		r.Publish("work", amqp.Publishing{Body: []byte("1"), ReplyTo: "known/gone"}, amqp.Publishing{Body: []byte("1"), ReplyTo: replyTo})
		assert.Equal(t, replyTo, r.Take("work.dlq", 1)[0].ReplyTo)
	}
}

func TestAnExpiredRequestIsNotHandled(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	release, seen := make(chan struct{}), make(chan int, 10)
	app := r.Start(work+"template.reply-timeout: 2s\nlistener.simple.prefetch: 10",
		listener.Reply("work", func(ctx context.Context, m *number) (int, error) {
			if seen <- m.Body; m.Body == 1 {
				<-ctx.Done()
				assert.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
				<-release
			}
			assert.NotContains(t, m.Headers, "x-springhare-deadline")
			return m.Body, nil
		}))
	var callers sync.WaitGroup
	for i := 1; i <= 2; i++ { // the second waits in the listener's window, where the broker cannot expire it
		callers.Go(func() {
			_, err := template.Request[int](ctx, app.Template(), "", "work", i)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
		if i == 1 {
			require.Equal(t, 1, testapp.Next(t, seen))
		}
	}
	callers.Wait()
	time.Sleep(5 * time.Millisecond) // a deadline is rounded up
	close(release)

	testapp.Until(t, func() bool { return r.Log.Count("dropped an expired request") == 1 }, "the second to be dropped")
	require.NoError(t, app.Stop(ctx))
	assert.Empty(t, seen)
	assert.Equal(t, []int{0, -1, 0}, []int{r.Ready("work"), r.Ready("work.dlq"), r.Log.Count("the handler failed")})
}

func TestMiddlewareMayGiveEveryRequestOneCorrelationID(t *testing.T) {
	t.Parallel()
	r, ctx := testapp.New(t), testapp.Context(t)
	app := r.Run(r.Build(r.Config(work+"template.reply-timeout: 1m\nlistener.simple.concurrency: 8"),
		framework.SendMiddleware(func(next template.Sender) template.Sender {
			return func(ctx context.Context, out *template.Outgoing) error {
				out.CorrelationID = "trace"
				return next(ctx, out)
			}
		})), doubler())
	var callers sync.WaitGroup
	for i := range 300 {
		callers.Go(func() {
			reply, err := template.Request[int](ctx, app.Template(), "", "work", i)
			assert.NoError(t, err)
			assert.Equal(t, 2*i, reply)
		})
	}
	callers.Wait()
}

func TestAPacedListenerRecoversBehindAQueueOfRequests(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	var down, unanswered, answered atomic.Bool
	down.Store(true)
	app := r.Start(work+"template.reply-timeout: 1s\nlistener.simple.breaker: {enabled: true, window: 2, probe-interval: 200ms}",
		listener.Reply("work", func(ctx context.Context, _ *number) (int, error) {
			if deadline, _ := ctx.Deadline(); down.Load() || time.Until(deadline) < 300*time.Millisecond {
				return 0, errBoom
			}
			return 1, nil
		}))
	ctx, cancel := context.WithCancel(testapp.Context(t))
	var callers sync.WaitGroup
	defer callers.Wait()
	defer cancel()
	callers.Go(func() {
		for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
			callers.Go(func() {
				if _, err := template.Request[int](ctx, app.Template(), "", "work", 0); err == nil {
					answered.Store(true)
				} else {
					unanswered.Store(true)
				}
			})
		}
	})
	testapp.Until(t, func() bool { return unanswered.Load() && status(app).State == listener.BreakerOpen }, "requests to pile up")
	down.Store(false)
	testapp.Until(t, answered.Load, "an answer")
}
