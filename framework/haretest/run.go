package haretest

import (
	"cmp"
	"math"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// maxSteps ends a run in which messages cause each other for ever.
const maxSteps = 10_000

// Option changes a kit.
type Option func(*Kit)

// Routing has the kit route what the service sends by the application's topology.
// A send that no queue takes then fails as it would on a broker. A request goes to
// its listener at once, with what is ahead of it in its queue. Other messages wait for [Kit.Run].
func Routing() Option {
	return func(k *Kit) { k.routing = &routing{replies: map[string]*amqp.Delivery{}, parking: map[string]bool{}} }
}

// Run gives routed messages to their listeners, and then those that the listeners
// send, also through an outbox, until none is left. It does not wait for a delay or an expiry,
// but moves the kit's own clock to it, so messages come in the order that they would on a broker.
//
// It returns the result of each message that a listener has had since the last
// run, by time of arrival. A message for a queue with no listener stays there for [template.Receive].
func (k *Kit) Run() []Result {
	k.t.Helper()
	return k.run(math.MaxInt64, false)
}

// RunFor is [Kit.Run] for what happens in the next d on the kit's clock.
func (k *Kit) RunFor(d time.Duration) []Result {
	k.t.Helper()
	return k.run(d, true)
}

func (k *Kit) run(end time.Duration, bounded bool) (results []Result) {
	k.t.Helper()
	r := k.routing
	if r == nil {
		k.t.Fatal("haretest: Run needs a kit made with haretest.New(t, haretest.Routing())")
	}
	if bounded {
		k.change(func() { end += r.now })
	}
	for step, more := 0, true; more; step++ {
		if step == maxSteps {
			k.t.Fatalf("haretest: messages still cause others after %d steps; if they are meant to, use RunFor", maxSteps)
		}
		k.requireRelayed()
		var round []*tracked
		k.change(func() {
			r.queued = slices.DeleteFunc(r.queued, func(m *tracked) bool {
				gone := m.next == nil && m.finished()
				if gone {
					results = m.report(results)
				}
				return gone
			})
			round = k.nextRound()
			more = len(round) > 0 || r.advance(end)
		})
		k.deliverAndReport(round, (*tracked).idle)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if bounded {
		r.now = max(r.now, end)
	}
	for _, m := range r.queued {
		results = m.report(results)
	}
	slices.SortStableFunc(results, func(a, b Result) int { return cmp.Compare(a.Arrived, b.Arrived) })
	return results
}

// report adds the message's result, if a listener has had it since it was last reported.
func (m *tracked) report(results []Result) []Result {
	if events := len(m.attempts) + m.calls; events > m.reported {
		m.reported = events
		return append(results, m.result())
	}
	return results
}

// nextRound returns the oldest message that a listener can take now, and the others of its queue.
func (k *Kit) nextRound() []*tracked {
	for _, m := range k.routing.queued {
		if m.deliverable() && k.consumer(m.queue) != nil {
			return k.dueIn(m.queue)
		}
	}
	return nil
}

// dueIn returns the routed messages that a listener of the queue can take now, oldest first.
func (k *Kit) dueIn(queue string) []*tracked {
	return slices.DeleteFunc(slices.Clone(k.routing.queued), func(m *tracked) bool { return m.queue != queue || !m.deliverable() })
}
