package listener

import (
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// Message is a delivery with its body decoded. It has the fields and methods of
// [Delivery], such as Attempt and Ack, and of [message.Message], such as Headers.
type Message[T any] struct {
	Body T
	*Delivery
}

// Delivery is a received message: its properties, headers and raw bytes.
type Delivery struct {
	message.Message
	// Listener and Queue name where it arrived.
	Listener, Queue string
	// Redelivered is true if a handler may have seen the message before.
	Redelivered bool
	// Attempt is 1 the first time, and rises with each retry and requeue. For a
	// classic queue, requeues are counted in this process only.
	Attempt int

	run   *run
	sub   *subscription
	raw   *amqp.Delivery // as it came, whatever middleware does to the fields above
	entry *ledgerEntry   // shared by the parts of a producer batch, and by retries
	whole *producerBatch // set for a part of one
	state atomic.Uint32
	// nacked tells the breaker that the handler asked for a requeue.
	nacked atomic.Bool

	calls        int  // failed calls of the handler with this very delivery
	remembered   bool // the tally has a count for it
	decoded      any  // a *Message[T] left by OrderBy for the first call
	failure      error
	replyOptions []template.Option
	batch        []*Delivery // set on the stand-in that middleware sees for a batch

	// These belong to the backlog.
	key              string
	queued           time.Time
	running, settled bool
}

// Who may still settle a delivery.
const (
	unsettled     uint32 = iota
	replying             // an Ack now must wait for the reply
	ackAfterReply        // and one has come
	settled
)

func newDelivery(sub *subscription, raw *amqp.Delivery, entry *ledgerEntry) *Delivery {
	r, origin := sub.feed.run, wire.OriginOf(raw)
	d := &Delivery{
		Message: codec.FromDelivery(raw), Listener: r.name, Queue: sub.feed.queue,
		Redelivered: raw.Redelivered || origin.Returned, Attempt: origin.Attempts + wire.DeliveryCount(raw) + 1,
		run: r, sub: sub, raw: raw, entry: entry,
	}
	if raw.Redelivered {
		attempts := r.tally.get(d)
		d.Attempt, d.remembered = max(d.Attempt, attempts+1), attempts > 0
	}
	return d
}

func decode[T any](d *Delivery) (*Message[T], error) {
	if m, ok := d.decoded.(*Message[T]); ok {
		d.decoded = nil
		return m, nil
	}
	m := &Message[T]{Delivery: d}
	if err := d.run.parts.Codec.Decode(&d.Message, &m.Body); err != nil {
		return nil, Reject(err)
	}
	return m, nil
}

// Ack tells the broker that the message is dealt with. It may be called from
// any goroutine, also after the handler has returned.
func (d *Delivery) Ack() error {
	if d.state.CompareAndSwap(replying, ackAfterReply) {
		return nil
	}
	return d.settleByHand(func(d *Delivery) { d.run.ack(d) })
}

// Nack gives up on the message: with requeue as [Requeue] does, and without as
// [Reject] does. It may be called from any goroutine.
func (d *Delivery) Nack(requeue bool) error {
	d.state.CompareAndSwap(replying, unsettled)
	return d.settleByHand(func(d *Delivery) {
		d.nacked.Store(requeue)
		d.run.fail(d, &marked{cause: errNacked, final: !requeue})
	})
}

func (d *Delivery) settleByHand(settle func(*Delivery)) error {
	switch {
	case d.batch != nil:
		var first error
		for _, member := range d.batch {
			if err := member.settleByHand(settle); first == nil {
				first = err
			}
		}
		return first
	case d.sub == nil: // made by hand, and not by a listener
		return ErrStale
	case !d.claim():
		return ErrSettled
	case d.sub.gone():
		return ErrStale
	}
	settle(d)
	return nil
}

// claim takes the one right to settle the delivery.
func (d *Delivery) claim() bool { return d.state.CompareAndSwap(unsettled, settled) }

// Tag returns the broker's number for the delivery, which is unique on its channel.
func (d *Delivery) Tag() uint64 {
	if d.raw == nil {
		return 0
	}
	return d.raw.DeliveryTag
}

// Fail fails this one message of a batch, as if a handler of its own had
// returned err. Call it before the batch's handler returns.
func (d *Delivery) Fail(err error) { d.failure = err }

// Batch is for middleware, which runs once for a whole batch and sees a copy of
// its first message. It returns all of the batch, or nil if there is none.
func (d *Delivery) Batch() []*Delivery { return d.batch }
