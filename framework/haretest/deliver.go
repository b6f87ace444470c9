package haretest

import (
	"context"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// Unsettled is the outcome of a message that has not come to an end: a manual handler
// has kept it, it waits for a retry, its listener has stopped, or it has had [MaxAttempts].
const Unsettled listener.Outcome = "unsettled"

// MaxAttempts is how often the kit lets one message be handled. It ends the
// test's wait for a message that would be retried for ever.
const MaxAttempts = 100

// Result is what became of a delivered message.
type Result struct {
	Queue string
	// Arrived is when a routed message reached its queue, on the clock of [Kit.Run].
	Arrived time.Duration
	// Outcome is Acked, Parked, Rejected or Recovered, or else [Unsettled].
	Outcome listener.Outcome
	// Err is why the last attempt failed: the handler's error, its panic, or a
	// [message.ErrUndecodable]. It is nil if that attempt succeeded.
	Err error
	// Attempts has the outcome of each attempt, in order.
	Attempts []Attempt

	tracked *tracked
}

// Attempt is one try at a message.
type Attempt struct {
	Outcome listener.Outcome
	Err     error
	// Delay is how long a Delayed message would have waited.
	Delay time.Duration
}

// Outcomes returns the outcome of each attempt.
func (r Result) Outcomes() []listener.Outcome {
	outcomes := make([]listener.Outcome, len(r.Attempts))
	for i, attempt := range r.Attempts {
		outcomes[i] = attempt.Outcome
	}
	return outcomes
}

// Wait returns the result once a manual handler has settled the message that it
// kept. It fails the test if that has not happened in 30 seconds.
func (r Result) Wait() Result {
	k := r.tracked.kit
	k.t.Helper()
	return k.deliverAndReport([]*tracked{r.tracked}, (*tracked).finished)[0]
}

// From is an option of [Kit.Deliver] that says where the message was sent.
// Without it, that is the default exchange with the queue's name as the key.
func From(exchange, key string) template.Option {
	return func(o *template.Outgoing) { o.Exchange, o.RoutingKey = exchange, key }
}

// Deliver gives a message to the listener of queue, and again each time that it
// is requeued or delayed. It encodes body as a send would, so a []byte can be any
// body at all. Of several listeners on the queue, it takes the first by name.
//
// It returns once the handler has returned and the message needs nothing more
// from the framework, and fails the test if that takes 30 seconds.
func (k *Kit) Deliver(queue string, body any, opts ...template.Option) Result {
	k.t.Helper()
	return k.DeliverAll(queue, []any{body}, opts...)[0]
}

// DeliverAll is [Kit.Deliver] for messages that arrive together. A batch listener
// gets them in batches of batch-size, and the rest with no wait for batch-timeout.
func (k *Kit) DeliverAll(queue string, bodies []any, opts ...template.Option) []Result {
	k.t.Helper()
	messages := make([]*tracked, len(bodies))
	for i, body := range bodies {
		messages[i] = &tracked{kit: k, queue: queue, next: new(k.compose(queue, body, opts))}
	}
	k.mu.Lock()
	listening, queues := k.consumer(queue) != nil, k.queues()
	k.mu.Unlock()
	if !listening {
		k.t.Fatalf("haretest: no running listener has the queue %q; those that run have %q", queue, queues)
	}
	return k.deliverAndReport(messages, (*tracked).idle)
}

// Ask is [Kit.Deliver] with a reply address. It also returns the listener's
// reply, or nil if there was none.
func Ask[R any](k *Kit, queue string, body any, opts ...template.Option) (*Message[R], Result) {
	k.t.Helper()
	address := wire.DirectReplyTo + "." + wire.NewID()
	result := k.Deliver(queue, body, append(slices.Clip(opts), template.ReplyTo(address))...)
	if len(Sent[[]byte](k, "", address)) == 0 {
		k.requireRelayed() // an inbox puts its reply in the outbox
	}
	replies := Sent[R](k, "", address)
	if len(replies) == 0 {
		return nil, result
	}
	return &replies[0], result
}

// Put leaves a message in a queue for [template.Receive]. No listener gets it.
func (k *Kit) Put(queue string, body any, opts ...template.Option) {
	k.t.Helper()
	d := k.compose(queue, body, opts)
	k.change(func() { k.receivable[queue] = append(k.receivable[queue], d) })
}

// compose makes the message that a template with default settings would send.
func (k *Kit) compose(queue string, body any, opts []template.Option) amqp.Delivery {
	k.t.Helper()
	var out template.Outgoing
	out.RoutingKey, out.Persistent, out.MessageID = queue, true, wire.NewID()
	for _, opt := range opts {
		opt(&out)
	}
	if err := k.converters().Encode(body, &out.Message); err != nil {
		k.t.Fatalf("haretest: %v", err)
	}
	m, err := codec.Publishing(&out.Message)
	if err != nil {
		k.t.Fatalf("haretest: %v", err)
	}
	return asDelivery(out.Exchange, out.RoutingKey, m)
}

// deliverAndReport delivers messages of one queue and returns their results. It fails the test if they are not done in time.
func (k *Kit) deliverAndReport(messages []*tracked, done func(*tracked) bool) []Result {
	k.t.Helper()
	limit := waitLimit
	if time.Now().Year() <= 2000 { // which is when the clock of a synctest bubble starts
		limit = bubbleLimit
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if !k.deliverUntil(ctx, messages, done) {
		k.t.Fatalf("haretest: a message of queue %q is still open after %s: its handler is blocked, or it waits for an Ack or Nack",
			messages[0].queue, limit)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	results := make([]Result, len(messages))
	for i, m := range messages {
		results[i] = m.result()
	}
	return results
}

// deliverUntil delivers messages of one queue in rounds, until none comes back. A
// round lasts until all of its messages are done, so batches are repeatable.
func (k *Kit) deliverUntil(ctx context.Context, messages []*tracked, done func(*tracked) bool) bool {
	for more := len(messages) > 0; more; more = k.deliverRound(ctx, messages) {
		open := messages
		ok := k.await(ctx, func() bool {
			for len(open) > 0 && done(open[0]) {
				open = open[1:]
			}
			return len(open) == 0 && !k.resubscribing(messages[0].queue)
		})
		if !ok {
			return false
		}
	}
	return true
}

// deliverRound delivers the messages that are due, and reports whether there were any.
func (k *Kit) deliverRound(ctx context.Context, messages []*tracked) bool {
	var (
		to    *subscription
		round []amqp.Delivery
	)
	k.change(func() {
		if to = k.consumer(messages[0].queue); to == nil {
			return
		}
		for _, m := range messages {
			if m.deliverable() {
				round = append(round, m.beginDelivery(to))
			}
		}
	})
	if len(round) > 0 {
		to.deliver(ctx, round)
	}
	return len(round) > 0
}
