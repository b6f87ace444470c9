package faults_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// ledger follows numbered messages from their send to their handler or parking
// queue. It takes a byte for each, so that it does not hide a leak in a soak.
type ledger struct {
	mu      sync.Mutex
	marks   []mark
	sums    totals
	failure error // of the latest send that failed
}

type mark uint8

const (
	confirmed mark = 1 << iota // its send returned nil
	withheld                   // its send said that it never left
	arrived                    // it was handled or parked
)

type totals struct{ confirmed, failed, handled, parked, duplicates int }

func (l *ledger) totals() totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sums
}

// issue returns the number of a new message.
func (l *ledger) issue() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marks = append(l.marks, 0)
	return len(l.marks) - 1
}

// sent enters the outcome of a send.
func (l *ledger) sent(id int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.marks[id] |= confirmed
		l.sums.confirmed++
		return
	}
	if errors.Is(err, template.ErrNotSent) {
		l.marks[id] |= withheld
	}
	l.sums.failed++
	l.failure = err
}

func (l *ledger) handled(id int) { l.arrive(id, &l.sums.handled) }
func (l *ledger) parked(id int)  { l.arrive(id, &l.sums.parked) }

func (l *ledger) arrive(id int, count *int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.marks[id]&arrived != 0 {
		count = &l.sums.duplicates
	}
	l.marks[id] |= arrived
	*count++
}

// find returns the messages that have exactly these marks.
func (l *ledger) find(marks mark) (ids []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, m := range l.marks {
		if m == marks {
			ids = append(ids, id)
		}
	}
	return ids
}

// worker returns a listener on "work" that enters each message for which fn, if any, returns nil.
func (l *ledger) worker(fn func(context.Context, *number) error, opts ...listener.Option) listener.Listener {
	return listener.Handle("work", func(ctx context.Context, m *number) error {
		if fn != nil {
			if err := fn(ctx, m); err != nil {
				return err
			}
		}
		l.handled(m.Body)
		return nil
	}, opts...)
}

// taking returns a handler that needs d for each message.
func taking(d time.Duration) func(context.Context, *number) error {
	return func(context.Context, *number) error {
		time.Sleep(d)
		return nil
	}
}

// fill puts n new messages in "work" with a bare client.
func (s *stage) fill(n int) {
	s.t.Helper()
	messages, ids := make([]amqp.Publishing, n), make([]int, n)
	for i := range messages {
		ids[i] = s.issue()
		messages[i] = amqp.Publishing{Body: []byte(strconv.Itoa(ids[i])), DeliveryMode: amqp.Persistent}
	}
	s.Publish("work", messages...)
	for _, id := range ids {
		s.sent(id, nil)
	}
}

// send sends n new messages to "work", and requires their confirms.
func (s *stage) send(app *framework.App, n int, opts ...template.Option) {
	s.t.Helper()
	s.sendAsync(app, "", "work", n, opts...)()
}

// sendAsync sends n new messages, and returns the function that requires their confirms.
func (s *stage) sendAsync(app *framework.App, exchange, key string, n int, opts ...template.Option) (await func()) {
	ctx, pending := testapp.Context(s.t), map[int]*template.Pending{}
	for range n {
		id := s.issue()
		pending[id] = app.Template().SendAsync(ctx, exchange, key, id, opts...)
	}
	return func() {
		s.t.Helper()
		for id, p := range pending {
			require.NoError(s.t, p.Wait(testapp.Context(s.t)))
			s.sent(id, nil)
		}
	}
}

// load has four goroutines each send to "work" once an interval, until stop is
// called or the case ends. They never send a message twice.
func (s *stage) load(app *framework.App, interval time.Duration) (stop func()) {
	done := make(chan struct{})
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for tick := time.Tick(interval); ; {
				select {
				case <-tick:
					id := s.issue()
					s.sent(id, app.Template().Send(s.t.Context(), "", "work", id))
				case <-done:
					return
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		close(done)
		senders.Wait()
	})
	s.t.Cleanup(stop)
	return stop
}

// brisk is an interval of load that outruns a handler that takes a millisecond.
const brisk = 3 * time.Millisecond

// awaitFlow waits until n more messages have been confirmed, and n more handled.
func (s *stage) awaitFlow(n int) {
	s.t.Helper()
	before := s.totals()
	testapp.Until(s.t, func() bool {
		now := s.totals()
		return now.confirmed >= before.confirmed+n && now.handled >= before.handled+n
	}, "%d more messages to get through", n)
}

func (s *stage) awaitHandled(n int) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return s.totals().handled >= n }, "%d messages to be handled", n)
}

// collectParked moves what is in the parking queue to the ledger.
func (s *stage) collectParked() {
	s.t.Helper()
	if s.Ready("work.dlq") <= 0 {
		return
	}
	s.Raw(func(ch *amqp.Channel) error {
		for {
			d, found, err := ch.Get("work.dlq", true)
			if !found {
				return err
			}
			id, err := strconv.Atoi(string(d.Body))
			require.NoError(s.t, err)
			s.parked(id)
		}
	})
}

// balance waits until every confirmed message is handled or parked, and logs the totals.
func (s *stage) balance() totals {
	s.t.Helper()
	missing, progress := s.find(confirmed), time.Now()
	for len(missing) > 0 {
		require.Less(s.t, time.Since(progress), testapp.Patience, "%d messages are lost, from number %d; %+v", len(missing), missing[0], s.totals())
		time.Sleep(50 * time.Millisecond)
		before := len(missing)
		if missing = s.find(confirmed); len(missing) < before {
			progress = time.Now()
		} else {
			s.collectParked()
		}
	}
	assert.Empty(s.t, s.find(withheld|arrived), "messages arrived whose send returned ErrNotSent")
	sums := s.totals()
	require.Positive(s.t, sums.confirmed)
	s.t.Logf("nothing is lost: %+v", sums)
	if sums.failed > 0 {
		s.t.Log("the last failed send:", s.failure)
	}
	return sums
}

// balanceClean is balance for faults that may neither fail a send nor park a message.
func (s *stage) balanceClean() totals {
	s.t.Helper()
	sums := s.balance()
	assert.NoError(s.t, s.failure, "%d sends failed", sums.failed)
	assert.Zero(s.t, sums.parked, "good messages were parked")
	return sums
}
