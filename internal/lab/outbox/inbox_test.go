package outbox_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework/inbox"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func message(id string, n int) amqp.Publishing {
	return amqp.Publishing{MessageId: id, Body: []byte(strconv.Itoa(n))}
}

// counted counts the calls of a listener that have returned nil, duplicates included.
func counted(n *atomic.Int64) listener.Option {
	return listener.Use(func(next listener.Handler) listener.Handler {
		return func(ctx context.Context, d *listener.Delivery) error {
			err := next(ctx, d)
			if err == nil {
				n.Add(int64(max(len(d.Batch()), 1)))
			}
			return err
		}
	})
}

func (s *stage) await(n *atomic.Int64, want int64) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return n.Load() >= want }, "%d calls", want)
}

func duplicates(s *stage) {
	out, other := s.queue+".out", s.queue+".other"
	s.Declare(out, nil)
	s.Declare(other, nil)
	var calls atomic.Int64
	r := s.start("listener.simple.acknowledge-mode: manual")
	r.listen(r.handle(func(ctx context.Context, in tx, m *number) error {
		require.NoError(s.t, r.Send(ctx, in, "", out, m.Body))
		return record(ctx, in, m)
	}, counted(&calls)))
	s.Publish(s.queue, message("a", 1), message("A", 2), message("a", 3), message("a ", 4))
	s.await(&calls, 4)
	r.flush()
	assert.Equal(s.t, []int{1, 2, 4}, s.effects())
	assert.ElementsMatch(s.t, []int{1, 2, 4}, s.take(out, s.Ready(out)))
	r.stop()
	assert.Zero(s.t, s.Ready(s.queue), "all are acked")

	s.queue = other
	r = s.start("")
	r.listen(r.handle(record))
	s.Publish(other, message("a", 5))
	s.awaitCount("effects WHERE n = 5", 1) // each listener has its own record
}

func racingCopies(s *stage) {
	const copies = 3
	var arrived, calls, handled atomic.Int64
	arriving := listener.Use(func(next listener.Handler) listener.Handler {
		return func(ctx context.Context, d *listener.Delivery) error {
			arrived.Add(1)
			return next(ctx, d)
		}
	})
	for range copies {
		r := s.start("listener.simple.prefetch: 1")
		r.listen(r.handle(func(ctx context.Context, in tx, m *number) error {
			s.await(&arrived, copies)
			if err := record(ctx, in, m); err != nil || handled.Add(1) > 1 {
				return err
			}
			return errBoom // which leaves the others to race for the id
		}, arriving, counted(&calls)))
	}
	s.Publish(s.queue, message("a", 1), message("a", 1), message("a", 1))
	s.await(&calls, copies)
	assert.Equal(s.t, []int{1}, s.effects())
	assert.EqualValues(s.t, 2, handled.Load())
}

func failureRollsBack(s *stage) {
	out := s.queue + ".out"
	s.Declare(out, nil)
	var mended atomic.Bool
	r := s.start("")
	r.listen(r.handle(func(ctx context.Context, in tx, m *number) error {
		require.NoError(s.t, record(ctx, in, m))
		require.NoError(s.t, r.Send(ctx, in, "", out, m.Body, template.OrderKey("k")))
		switch {
		case m.Body == 0 && m.Attempt == 1:
			require.NoError(s.t, m.Ack()) // which must not take effect
			return errBoom
		case m.Body == 1 && m.Attempt == 1:
			panic(errBoom)
		case m.Body == 2 && m.Attempt == 1:
			return m.Nack(true)
		case m.Body == 3 && !mended.Load():
			return listener.Reject(errBoom)
		}
		return nil
	}, listener.OrderBy(func(*number) string { return "k" })))
	s.Publish(s.queue, message("0", 0), message("1", 1), message("2", 2), message("3", 3), message("4", 4))
	assert.Equal(s.t, []int{0, 1, 2, 4}, s.take(out, 4))

	parked := s.Take(s.queue+".dlq", 1)[0]
	mended.Store(true)
	s.Publish(s.queue, amqp.Publishing{MessageId: parked.MessageId, Body: parked.Body})
	assert.Equal(s.t, []int{3}, s.take(out, 1))
	assert.Equal(s.t, upTo(5), s.effects())
}

func idsAndKeys(s *stage) {
	r := s.start("")
	r.listen(r.handle(record))
	s.Publish(s.queue, message("", 1))
	assert.Contains(s.t, s.Take(s.queue+".dlq", 1)[0].Headers["x-exception-message"], "has no id")
	require.NoError(s.t, r.app.Remove(s.ctx, s.queue))

	var calls atomic.Int64
	r.listen(r.handle(record, counted(&calls), inbox.Key(func(m *number) string { return strings.Repeat("long", 100) + strconv.Itoa(m.Body) })))
	s.Publish(s.queue, message("", 1), message("a", 1), message("a", 2))
	s.await(&calls, 3)
	assert.Equal(s.t, []int{1, 2}, s.effects())
}

func batches(s *stage) {
	const size = 6
	var calls atomic.Int64
	seen := make(chan []int, 10)
	r := s.start("listener.simple: {batch-size: 6, batch-timeout: 1h, prefetch: 6}")
	r.listen(r.batch(func(ctx context.Context, in tx, all []*number) error {
		var bodies []int
		for _, m := range all {
			require.NoError(s.t, record(ctx, in, m))
			if bodies = append(bodies, m.Body); m.Body < 0 {
				m.Fail(listener.Reject(errBoom))
			}
		}
		seen <- bodies
		return nil
	}, counted(&calls)))

	s.Publish(s.queue, message("f", 0), message("e", 1), message("d", 2), message("c", 3), message("b", 4), message("a", 5))
	assert.Equal(s.t, upTo(size), testapp.Next(s.t, seen))
	s.Publish(s.queue, message("z", 6), message("a", 100), message("z", 100), message("", 100), message("bad", -1), message("y", 7))
	assert.Equal(s.t, []int{6, -1, 7}, testapp.Next(s.t, seen))
	assert.Equal(s.t, []int{6, 7}, testapp.Next(s.t, seen))
	s.await(&calls, 2*size)

	assert.Equal(s.t, upTo(8), s.effects())
	assert.Equal(s.t, 8, s.count("springhare_inbox"), "the failed one can be replayed")
	assert.ElementsMatch(s.t, []int{100, -1}, s.take(s.queue+".dlq", 2))
}

func batchCalledAgain(s *stage) {
	var calls atomic.Int64
	r := s.start("listener.simple: {batch-size: 2, batch-timeout: 1h, prefetch: 2}")
	r.listen(r.batch(func(ctx context.Context, in tx, all []*number) error {
		for _, m := range all {
			if m.Body < 0 {
				m.Fail(listener.Reject(errBoom))
			}
			if m.Body > 0 {
				assert.NoError(s.t, m.Ack(), "an earlier call's Ack is forgotten")
			}
			assert.Equal(s.t, "as sent", m.Headers["note"])
			m.Body, m.Headers["note"] = m.Body*100, "changed"
			require.NoError(s.t, record(ctx, in, m))
		}
		return nil
	}, counted(&calls)))
	good, bad := message("good", 1), message("bad", -1)
	good.Headers, bad.Headers = amqp.Table{"note": "as sent"}, amqp.Table{"note": "as sent"}
	s.Publish(s.queue, good, bad)
	s.await(&calls, 2)
	assert.Equal(s.t, []int{100}, s.effects())
}

// On PostgreSQL, a statement that fails makes the rest of its transaction fail.
func failedStatement(s *stage) {
	var calls atomic.Int64
	r := s.start("listener.simple: {batch-size: 5, batch-timeout: 1h, prefetch: 5, default-requeue-rejected: false}")
	r.listen(r.batch(func(ctx context.Context, in tx, all []*number) error {
		for _, m := range all {
			if err := execute(ctx, in, "INSERT INTO effects VALUES (NULLIF(%d, -1))", m.Body); err != nil {
				m.Fail(err)
			}
		}
		return nil
	}, counted(&calls)))
	s.Publish(s.queue, message("a", 0), message("b", -1), message("c", 1), message("d", -1), message("e", 2))
	s.await(&calls, 5)
	assert.Equal(s.t, upTo(3), s.effects())
	assert.Equal(s.t, []int{-1, -1}, s.take(s.queue+".dlq", 2))
}

func deadlockInBatch(s *stage) {
	if s.database.Dialect != outbox.MySQL {
		s.t.Skip("only MySQL goes on outside a transaction that it has ended")
	}
	s.sql("CREATE TABLE locks (n int PRIMARY KEY)")
	rival, err := s.db.BeginTx(s.ctx, nil)
	require.NoError(s.t, err)
	for n := range 50 { // MySQL ends the transaction that has done less.
		require.NoError(s.t, execute(s.ctx, rival, "INSERT INTO locks VALUES (%d)", n))
	}
	deadlock := func(ctx context.Context, in tx) error {
		var rivalWaits sync.WaitGroup
		defer rivalWaits.Wait()
		assert.NoError(s.t, execute(ctx, in, "INSERT INTO locks VALUES (-1)"))
		rivalWaits.Go(func() {
			assert.NoError(s.t, execute(s.ctx, rival, "INSERT INTO locks VALUES (-1)"))
			assert.NoError(s.t, rival.Rollback())
		})
		return execute(ctx, in, "INSERT INTO locks VALUES (0)")
	}

	var calls atomic.Int64
	r := s.start("listener.simple: {batch-size: 3, batch-timeout: 1h, prefetch: 3, default-requeue-rejected: false}")
	r.listen(r.batch(func(ctx context.Context, in tx, all []*number) error {
		for _, m := range all {
			if m.Body < 0 {
				m.Fail(deadlock(ctx, in))
			} else if err := record(ctx, in, m); err != nil {
				m.Fail(err)
			}
		}
		return nil
	}, counted(&calls)))
	s.Publish(s.queue, message("a", 0), message("b", -1), message("c", 1))
	s.await(&calls, 3)
	assert.Equal(s.t, upTo(2), s.effects())
	assert.Equal(s.t, []int{-1}, s.take(s.queue+".dlq", 1))
}

func replyAddresses(s *stage) {
	slashed := s.queue + "/answers"
	s.Declare(slashed, nil)
	var calls atomic.Int64
	r := s.start("")
	r.listen(r.reply(func(_ context.Context, _ tx, m *number) (int, error) { return m.Body, nil }, counted(&calls)))
	ask := func(n int, replyTo string) {
		request := message(strconv.Itoa(n), n)
		request.ReplyTo = replyTo
		s.Publish(s.queue, request)
		s.await(&calls, int64(n))
	}
	ask(1, slashed)
	ask(2, "amq.direct/gone")
	ask(3, "/gone")
	r.flush()
	assert.Equal(s.t, []int{1}, s.take(slashed, 1))

	ask(4, "/amq/queue/missing")
	s.awaitCount("springhare_held WHERE last_error LIKE '%key \"missing\"%'", 1)
}

func replies(s *stage) {
	answers := s.queue + ".answers"
	s.Declare(answers, nil)
	r := s.start("template.reply-timeout: 60s")
	r.listen(r.reply(func(ctx context.Context, in tx, m *number) (int, error) {
		if err := record(ctx, in, m); err != nil || m.Body != 2 || m.Attempt > 1 {
			return 10*m.Body + m.Attempt, err
		}
		// The reply is ready, and then the transaction fails.
		ctx.Value(abortKey{}).(context.CancelFunc)()
		return -1, nil
	}, listener.SendTo("", answers), listener.Use(abortable)))

	answer, err := template.Request[int](s.ctx, r.app.Template(), "", s.queue, 1)
	require.NoError(s.t, err)
	assert.Equal(s.t, 11, answer)
	assert.Equal(s.t, []int{1}, s.effects(), "the commit came first")

	s.Publish(s.queue, message("two", 2))
	reply := s.Take(answers, 1)[0]
	assert.Equal(s.t, "22", string(reply.Body))
	assert.Equal(s.t, "two", reply.CorrelationId)
	assert.Equal(s.t, []int{1, 2}, s.effects())
}

type abortKey struct{}

func abortable(next listener.Handler) listener.Handler {
	return func(ctx context.Context, d *listener.Delivery) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return next(context.WithValue(ctx, abortKey{}, cancel), d)
	}
}

func idsExpire(s *stage) {
	r := s.start("", outbox.KeepIDs(time.Second))
	rows := []string{"('other', 'kept', 9000000000000)"}
	for n := range 1100 {
		rows = append(rows, "('other', '"+strconv.Itoa(n)+"', 1)")
	}
	s.sql("INSERT INTO springhare_inbox (listener, message_id, expires_at) VALUES %s", strings.Join(rows, ", "))
	r.listen(r.handle(record))
	s.Publish(s.queue, message("a", 1))
	s.awaitCount("effects", 1)
	s.awaitCount("springhare_inbox", 1)
	s.Publish(s.queue, message("a", 2))
	s.awaitCount("effects", 2)
}
