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

// Unsettled is the outcome of a message whose fate is open: a manual handler
// has kept it, its listener has stopped, or it has had [MaxAttempts].
const Unsettled listener.Outcome = "unsettled"

// MaxAttempts is how often the kit lets one message be handled. It ends the
// test's wait for a message that would be retried for ever.
const MaxAttempts = 100

// Result is what became of a delivered message.
type Result struct {
	// Outcome is Acked, Parked, Rejected or Recovered, or else [Unsettled].
	Outcome listener.Outcome
	// Err is why the last attempt failed: the handler's error, its panic, or a
	// [message.ErrUndecodable]. It is nil if that attempt succeeded.
	Err error
	// Attempts has the outcome of each attempt, in order.
	Attempts []Attempt

	flight *flight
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
	k := r.flight.kit
	k.t.Helper()
	return k.follow([]*flight{r.flight}, (*flight).landed)[0]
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
	flights := make([]*flight, len(bodies))
	for i, body := range bodies {
		flights[i] = &flight{kit: k, queue: queue, next: new(k.compose(queue, body, opts))}
	}
	k.mu.Lock()
	listening, queues := k.consumer(queue) != nil, k.queues()
	k.mu.Unlock()
	if !listening {
		k.t.Fatalf("haretest: no running listener has the queue %q; those that run have %q", queue, queues)
	}
	return k.follow(flights, (*flight).resting)
}

// Ask is [Kit.Deliver] with a reply address. It also returns the listener's
// reply, or nil if there was none.
func Ask[R any](k *Kit, queue string, body any, opts ...template.Option) (*Message[R], Result) {
	k.t.Helper()
	address := wire.DirectReplyTo + "." + wire.NewID()
	result := k.Deliver(queue, body, append(slices.Clip(opts), template.ReplyTo(address))...)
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
	k.change(func() { k.stock[queue] = append(k.stock[queue], d) })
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
	return arrival(out.Exchange, out.RoutingKey, m)
}

// follow delivers messages of one queue in rounds, until none comes back. A
// round lasts until all of its messages are done, so batches are repeatable.
func (k *Kit) follow(flights []*flight, done func(*flight) bool) []Result {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for more := len(flights) > 0; more; more = k.launch(ctx, flights) {
		open := flights
		finished := k.await(ctx, func() bool {
			for len(open) > 0 && done(open[0]) {
				open = open[1:]
			}
			return len(open) == 0 && !k.resubscribing(flights[0].queue)
		})
		if !finished {
			k.t.Fatalf("haretest: a message of queue %q is still open after %s: its handler is blocked, or it waits for an Ack or Nack",
				flights[0].queue, patience)
		}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	results := make([]Result, len(flights))
	for i, f := range flights {
		results[i] = f.result()
	}
	return results
}

// launch delivers the messages that are due, and reports whether there were any.
func (k *Kit) launch(ctx context.Context, flights []*flight) bool {
	var (
		to    *subscription
		round []amqp.Delivery
	)
	k.change(func() {
		if to = k.consumer(flights[0].queue); to == nil {
			return
		}
		for _, f := range flights {
			if f.next != nil && f.calls < MaxAttempts {
				round = append(round, f.depart(to))
			}
		}
	})
	if len(round) > 0 {
		to.deliver(ctx, round)
	}
	return len(round) > 0
}
