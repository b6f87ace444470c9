package faults_test

import (
	"context"
	"errors"
	"regexp"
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

// tracker follows numbered messages from their send to their handler or parking
// queue. It takes a byte for each, so that it does not hide a leak in a soak.
type tracker struct {
	mu      sync.Mutex
	marks   []mark
	sums    totals
	failure error // of the latest send that failed
}

type mark uint8

const (
	confirmed mark = 1 << iota // its send returned nil
	notSent                    // its send said that it never left
	arrived                    // it was handled or parked
)

type totals struct{ confirmed, failed, handled, parked, duplicates int }

func (tr *tracker) totals() totals {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.sums
}

// newID returns the number of a new message.
func (tr *tracker) newID() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.marks = append(tr.marks, 0)
	return len(tr.marks) - 1
}

// sent records the outcome of a send.
func (tr *tracker) sent(id int, err error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if err == nil {
		tr.marks[id] |= confirmed
		tr.sums.confirmed++
		return
	}
	if errors.Is(err, template.ErrNotSent) {
		tr.marks[id] |= notSent
	}
	tr.sums.failed++
	tr.failure = err
}

func (tr *tracker) handled(id int) { tr.arrive(id, &tr.sums.handled) }
func (tr *tracker) parked(id int)  { tr.arrive(id, &tr.sums.parked) }

func (tr *tracker) arrive(id int, count *int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.marks[id]&arrived != 0 {
		count = &tr.sums.duplicates
	}
	tr.marks[id] |= arrived
	*count++
}

// find returns the messages that have exactly these marks.
func (tr *tracker) find(marks mark) (ids []int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for id, m := range tr.marks {
		if m == marks {
			ids = append(ids, id)
		}
	}
	return ids
}

// worker returns a listener on "work" that records each message for which fn, if any, returns nil.
func (tr *tracker) worker(fn func(context.Context, *number) error, opts ...listener.Option) listener.Listener {
	return listener.Handle("work", func(ctx context.Context, m *number) error {
		if fn != nil {
			if err := fn(ctx, m); err != nil {
				return err
			}
		}
		tr.handled(m.Body)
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
func (s *scenario) fill(n int) {
	s.t.Helper()
	s.fillWith("work", n, func(id int) []byte { return []byte(strconv.Itoa(id)) })
}

// fillWith puts n new messages in a queue. A message's number must be the first in its body.
func (s *scenario) fillWith(queue string, n int, body func(id int) []byte) {
	s.t.Helper()
	messages, ids := make([]amqp.Publishing, n), make([]int, n)
	for i := range messages {
		ids[i] = s.newID()
		messages[i] = amqp.Publishing{Body: body(ids[i]), DeliveryMode: amqp.Persistent}
	}
	s.Publish(queue, messages...)
	for _, id := range ids {
		s.sent(id, nil)
	}
}

// send sends n new messages to "work", and requires their confirms.
func (s *scenario) send(app *framework.App, n int, opts ...template.Option) {
	s.t.Helper()
	s.sendAsync(app, "", "work", n, opts...)()
}

// sendAsync sends n new messages, and returns the function that requires their confirms.
func (s *scenario) sendAsync(app *framework.App, exchange, key string, n int, opts ...template.Option) (await func()) {
	ctx, pending := testapp.Context(s.t), map[int]*template.Pending{}
	for range n {
		id := s.newID()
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
func (s *scenario) load(app *framework.App, interval time.Duration) (stop func()) {
	done := make(chan struct{})
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for tick := time.Tick(interval); ; {
				select {
				case <-tick:
					id := s.newID()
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

// fastLoad is an interval of load that outruns a handler that takes a millisecond.
const fastLoad = 3 * time.Millisecond

// awaitFlow waits until n more messages have been confirmed, and n more handled.
func (s *scenario) awaitFlow(n int) {
	s.t.Helper()
	before := s.totals()
	testapp.Until(s.t, func() bool {
		now := s.totals()
		return now.confirmed >= before.confirmed+n && now.handled >= before.handled+n
	}, "%d more messages to get through", n)
}

func (s *scenario) awaitHandled(n int) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return s.totals().handled >= n }, "%d messages to be handled", n)
}

var firstNumber = regexp.MustCompile(`\d+`)

// collectParked moves what is in the parking queue, or the operator's queue of dead letters, to the tracker.
func (s *scenario) collectParked() {
	s.t.Helper()
	for _, queue := range []string{"work.dlq", "dead"} {
		if ready := s.Ready(queue); ready > 0 {
			for _, d := range s.Take(queue, ready) {
				id, err := strconv.Atoi(string(firstNumber.Find(d.Body)))
				require.NoError(s.t, err)
				s.parked(id)
			}
		}
	}
}

// awaitNoneLost waits until every confirmed message is handled or parked, and logs the totals.
func (s *scenario) awaitNoneLost() totals {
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
	assert.Empty(s.t, s.find(notSent|arrived), "messages arrived whose send returned ErrNotSent")
	sums := s.totals()
	require.Positive(s.t, sums.confirmed)
	s.t.Logf("nothing is lost: %+v", sums)
	if sums.failed > 0 {
		s.t.Log("the last failed send:", s.failure)
	}
	return sums
}

// awaitAllHandled is awaitNoneLost for faults that may neither fail a send nor park a message.
func (s *scenario) awaitAllHandled() totals {
	s.t.Helper()
	sums := s.awaitNoneLost()
	assert.NoError(s.t, s.failure, "%d sends failed", sums.failed)
	assert.Zero(s.t, sums.parked, "good messages were parked")
	return sums
}
