package faults_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestResendsKeepOrderAndID(t *testing.T) {
	t.Parallel()
	const each = 50
	s := newScenario(t)
	app := s.Start(classic)
	s.send(app, 1)

	// The first sends reach the queue, and their confirms never get back.
	s.proxy.SetLatency(time.Second)
	awaitUnknown := s.sendAsync(app, "", "work", each)
	testapp.Until(t, func() bool { return s.Ready("work") > 1 }, "the sends to arrive")
	s.cut(app)
	s.proxy.SetLatency(0)
	awaitWaiting := s.sendAsync(app, "", "work", each)
	s.restore(app)
	awaitUnknown()
	awaitWaiting()

	var ids []string
	for _, d := range s.Take("work", s.Ready("work")) {
		n, err := strconv.Atoi(string(d.Body))
		require.NoError(t, err)
		require.LessOrEqual(t, n, len(ids), "a message overtook another")
		if n == len(ids) {
			ids = append(ids, d.MessageId)
		}
		assert.NotEmpty(t, d.MessageId)
		assert.Equal(t, ids[n], d.MessageId)
		s.handled(n)
	}
	s.awaitAllHandled()
}

const (
	orderKeys    = 4
	smallWindows = "listener.simple: {concurrency: 4, prefetch: 5, requeue-delay: 1ms, shutdown-timeout: 20ms}\n"
)

// ordered returns a listener that takes a permit for each message, and fails
// the case if one starts beside or ahead of an earlier one of its key.
func ordered(s *scenario, permits <-chan struct{}) listener.Listener {
	var (
		mu     sync.Mutex
		busy   [orderKeys]bool
		done   [orderKeys]int
		failed = map[int]bool{}
		broken sync.Once
	)
	return s.worker(func(ctx context.Context, m *number) error {
		key, place := m.Body%orderKeys, m.Body/orderKeys
		mu.Lock()
		if busy[key] || place > done[key] {
			broken.Do(func() {
				s.t.Errorf("number %d of key %d started with %d done (busy: %t)", place, key, done[key], busy[key])
			})
		}
		busy[key] = true
		mu.Unlock()

		err := hold(ctx, permits)

		mu.Lock()
		defer mu.Unlock()
		busy[key] = false
		if m.Body%17 == 0 && !failed[m.Body] {
			failed[m.Body], err = true, errBoom
		}
		if err == nil {
			done[key] = max(done[key], place+1)
		}
		return err
	}, listener.OrderBy(func(m *number) string { return strconv.Itoa(m.Body % orderKeys) }))
}

func permit(t *testing.T, permits chan<- struct{}, n int) {
	t.Helper()
	for ctx := testapp.Context(t); n > 0; n-- {
		select {
		case permits <- struct{}{}:
		case <-ctx.Done():
			require.FailNow(t, "no handler is running")
		}
	}
}

func TestOrderByThroughResetsAndStops(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s, permits := newScenario(t), make(chan struct{})
		handler := ordered(s, permits)
		app := s.Start(work+smallWindows, handler)
		s.fill(400)
		for range 3 {
			permit(t, permits, 40)
			s.proxy.Reset()
			permit(t, permits, 40)
			s.stop(app)
			app = s.Start(work+smallWindows, handler)
		}
		close(permits)
		s.awaitAllHandled()
	})
}

// The broker notices a silent connection later than the application does, and
// until then the old consumer holds the head of the queue.
func TestOrderByWhileBrokerKeepsOldConsumer(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]string{
		"plain":                  quorum,
		"single active consumer": "topology.queues: [{name: work, type: quorum, single-active-consumer: true}]\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, permits := newScenario(t), make(chan struct{})
			second, addresses := s.twoAddresses()
			app := s.Start(work+smallWindows+addresses+"requested-heartbeat: 1s\naddress-shuffle-mode: inorder", ordered(s, permits))
			s.fill(100)
			permit(t, permits, 20)
			s.proxy.BlackHole()
			testapp.Until(t, func() bool { return app.Health().Connections[1].Address == second.Addr() }, "the failover")
			close(permits)
			s.awaitAllHandled()
		})
	}
}

// Just after a restart a quorum queue shows no consumer, and returns what a lost one held only once the next has begun.
func TestOrderWhenARestartedBrokerReturnsMessagesLate(t *testing.T) {
	t.Parallel()
	server, consumers := scripted.Start(t, scripted.Options{}), make(chan *scripted.Call, 10)
	server.On(scripted.Consume, func(c *scripted.Call) {
		if c.Agree(); c.Queue == "work" && c.Args["x-stream-offset"] == nil {
			consumers <- c
		}
	})
	deliver := func(c *scripted.Call, redelivered bool, ids ...int) {
		for _, id := range ids {
			c.Deliver(scripted.Message{Key: "work", Redelivered: redelivered, Publishing: amqp.Publishing{Body: []byte(strconv.Itoa(id))}})
		}
	}
	handled := make(chan int, 10)
	testapp.At(t, server.URL()).Start(quorum+"listener.simple.prefetch: 2", listener.Handle("work", func(_ context.Context, m *number) error {
		handled <- m.Body
		return nil
	}, oneKey()))

	testapp.Next(t, consumers).Conn.Drop()
	deliver(testapp.Next(t, consumers), false, 2, 3)
	deliver(testapp.Next(t, consumers), true, 0, 1)
	assert.Equal(t, []int{0, 1}, []int{testapp.Next(t, handled), testapp.Next(t, handled)})
}
