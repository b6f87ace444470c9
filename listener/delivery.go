package listener

import (
	"strings"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/consume"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// Message is a delivery with its body decoded. It has the fields and methods of
// [Delivery], such as Attempt and Ack, and of [message.Message], such as Headers.
//
// A test may build one by hand, and then ask [Delivery.Settled] what the handler did with it.
type Message[T any] struct {
	Body T
	Delivery
}

// Delivery is one attempt at a received message: its properties, headers and raw
// bytes. Each attempt starts from the message as it came.
type Delivery struct {
	message.Message
	// Listener and Queue name where it arrived.
	Listener, Queue string
	// Redelivered is true if a handler may have seen the message before.
	Redelivered bool
	// Attempt is 1 the first time, and rises with each failed call.
	Attempt int

	call    *consume.Call
	binding *binding
	// within is the *Message[T] that holds this delivery, and decoded says if its Body is set.
	within       any
	decoded      bool
	inflatedBy   int // bytes
	replyOptions []template.Option
	batch        []*Delivery // set on the stand-in that middleware sees for a batch
	onFail       func(error)
}

// newMessage allocates a delivery together with the message that its handler will get.
func newMessage[T any]() *Delivery {
	m := new(Message[T])
	m.within = m
	return &m.Delivery
}

// fill sets a delivery from a call.
func (d *Delivery) fill(b *binding, c *consume.Call) *Delivery {
	d.Message, d.Listener, d.Queue = codec.FromDelivery(c.Raw()), c.Listener(), c.Queue()
	d.Redelivered, d.Attempt, d.call, d.binding = c.Redelivered(), c.Attempt, c, b
	if b.contentType != "" && codec.Untyped(d.ContentType) {
		_, parameters, _ := strings.Cut(d.ContentType, ";")
		d.ContentType = strings.TrimSuffix(b.contentType+";"+parameters, ";")
	}
	return d
}

// decode returns the message for a handler. Middleware may have replaced the
// delivery by a copy, or may call the handler again, and each of those gets a message of its own.
func decode[T any](d *Delivery) (*Message[T], error) {
	m, ok := d.within.(*Message[T])
	if !ok || &m.Delivery != d {
		m = &Message[T]{Delivery: *d}
		m.decoded = false
	}
	decoded := m.decoded
	if m.within, m.decoded = nil, false; decoded {
		return m, nil
	}
	size, err := d.binding.Codec.DecodeSized(&m.Message, &m.Body)
	if err != nil {
		return nil, Reject(err)
	}
	m.inflatedBy = max(size-len(m.Raw), 0)
	return m, nil
}

// attempt returns the engine's side of the delivery. For one built by hand it only keeps a record.
func (d *Delivery) attempt() *consume.Call {
	if d.call == nil {
		d.call = new(consume.Call)
	}
	return d.call
}

// Ack tells the broker that the message is dealt with. It may be called from
// any goroutine, also after the handler has returned.
func (d *Delivery) Ack() error { return d.settle((*consume.Call).Ack) }

// Nack gives up on the message: with requeue as [Requeue] does, and without as
// [Reject] does. It may be called from any goroutine, and takes effect once the
// handler has returned.
func (d *Delivery) Nack(requeue bool) error {
	return d.settle(func(c *consume.Call) error { return c.Nack(requeue) })
}

func (d *Delivery) settle(how func(*consume.Call) error) (first error) {
	if d.batch == nil {
		return how(d.attempt())
	}
	for _, member := range d.batch {
		if err := how(member.call); first == nil {
			first = err
		}
	}
	return first
}

// Fail fails this one message of a batch, as if a handler of its own had
// returned err. Call it before the batch's handler returns.
func (d *Delivery) Fail(err error) {
	d.attempt().Fail(err)
	if d.onFail != nil {
		d.onFail(err)
	}
}

// Settled reports whether Ack, Nack or Fail has been called. The error is nil
// after Ack, a [Requeue] or a [Reject] after Nack, and else what Fail was given.
func (d *Delivery) Settled() (bool, error) { return d.attempt().Settled() }

// Tag returns the broker's number for the delivery, which is unique on its channel.
func (d *Delivery) Tag() uint64 { return d.attempt().Tag() }

// Batch is for middleware, which runs once for a whole batch and sees a copy of
// its first message. It returns all of the batch, or nil if there is none.
func (d *Delivery) Batch() []*Delivery { return d.batch }
