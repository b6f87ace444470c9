package scripted

import (
	"cmp"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Method is an AMQP class and method number.
type Method uint32

// The methods that a client calls.
const (
	ConnectionOpen  Method = 10<<16 | 40
	ConnectionClose Method = 10<<16 | 50
	UpdateSecret    Method = 10<<16 | 70
	ChannelOpen     Method = 20<<16 | 10
	ChannelClose    Method = 20<<16 | 40
	ExchangeDeclare Method = 40<<16 | 10
	ExchangeDelete  Method = 40<<16 | 20
	ExchangeBind    Method = 40<<16 | 30
	QueueDeclare    Method = 50<<16 | 10
	QueueBind       Method = 50<<16 | 20
	QueuePurge      Method = 50<<16 | 30
	QueueDelete     Method = 50<<16 | 40
	QueueUnbind     Method = 50<<16 | 50
	Qos             Method = 60<<16 | 10
	Consume         Method = 60<<16 | 20
	Cancel          Method = 60<<16 | 30
	Publish         Method = 60<<16 | 40
	Get             Method = 60<<16 | 70
	Ack             Method = 60<<16 | 80
	Reject          Method = 60<<16 | 90
	Nack            Method = 60<<16 | 120
	ConfirmSelect   Method = 85<<16 | 10
)

// The rest of the protocol. The answer to a method m is m+1.
const (
	connectionStart     Method = 10<<16 | 10
	connectionTune      Method = 10<<16 | 30
	connectionBlocked   Method = 10<<16 | 60
	connectionUnblocked Method = 10<<16 | 61
	basicReturn         Method = 60<<16 | 50
	basicDeliver        Method = 60<<16 | 60
	basicGetEmpty       Method = 60<<16 | 72
)

func (m Method) String() string { return fmt.Sprintf("method %d.%d", m>>16, m&0xffff) }

// Call is a method that a client called, with the arguments that it has.
type Call struct {
	Method  Method
	Conn    *Conn
	Channel *Channel

	// Queue is also the destination of an exchange binding. Kind is an exchange's type.
	Queue, Exchange, Key, Kind, ConsumerTag string
	Args                                    amqp.Table
	// Tag is the delivery tag that is settled, or the number of a publish that awaits a confirm.
	Tag      uint64
	Prefetch int

	Passive, Durable, Exclusive, AutoAck bool
	Multiple, Requeue, Mandatory         bool
	// Message is what was published.
	Message amqp.Publishing

	noWait bool
}

// parse reads the arguments of the call's method.
func (c *Call) parse(d *decoder) {
	var unused bool
	switch c.Method {
	case ExchangeDeclare:
		d.scan(new(uint16), &c.Exchange, &c.Kind, bits{&c.Passive, &c.Durable, &unused, &unused, &c.noWait}, &c.Args)
	case ExchangeDelete:
		d.scan(new(uint16), &c.Exchange)
	case QueueDeclare:
		d.scan(new(uint16), &c.Queue, bits{&c.Passive, &c.Durable, &c.Exclusive, &unused, &c.noWait}, &c.Args)
	case QueueBind, ExchangeBind:
		d.scan(new(uint16), &c.Queue, &c.Exchange, &c.Key, bits{&c.noWait}, &c.Args)
	case QueueUnbind:
		d.scan(new(uint16), &c.Queue, &c.Exchange, &c.Key, &c.Args)
	case QueuePurge, QueueDelete:
		d.scan(new(uint16), &c.Queue)
	case Qos:
		var count uint16
		d.scan(new(uint32), &count)
		c.Prefetch = int(count)
	case Consume:
		d.scan(new(uint16), &c.Queue, &c.ConsumerTag, bits{&unused, &c.AutoAck, &c.Exclusive, &c.noWait}, &c.Args)
	case Cancel:
		d.scan(&c.ConsumerTag, bits{&c.noWait})
	case Publish:
		d.scan(new(uint16), &c.Exchange, &c.Key, bits{&c.Mandatory})
	case Get:
		d.scan(new(uint16), &c.Queue, bits{&c.AutoAck})
	case Ack, Nack:
		d.scan(&c.Tag, bits{&c.Multiple, &c.Requeue})
	case Reject:
		d.scan(&c.Tag, bits{&c.Requeue})
	case ConfirmSelect:
		d.scan(bits{&c.noWait})
	}
}

// Agree gives the usual answer: success, a confirm, or an empty queue.
func (c *Call) Agree() {
	var args []any
	switch c.Method {
	case Ack, Nack, Reject:
		return
	case Publish:
		if c.Tag > 0 {
			c.Channel.send(Ack, c.Tag, false)
		}
		return
	case Get:
		c.Channel.send(basicGetEmpty, "")
		return
	case QueueDeclare:
		c.Declared(0, 0)
		return
	case ConnectionOpen:
		args = []any{""}
	case ChannelOpen, QueuePurge, QueueDelete:
		args = []any{uint32(0)}
	case Consume, Cancel:
		args = []any{c.ConsumerTag}
	}
	if !c.noWait {
		c.Channel.send(c.Method+1, args...)
	}
}

// Declared answers a QueueDeclare with the queue's counts.
func (c *Call) Declared(messages, consumers int) {
	if !c.noWait {
		c.Channel.send(QueueDeclare+1, cmp.Or(c.Queue, "amq.gen-scripted"), uint32(messages), uint32(consumers))
	}
}

// Nack refuses a Publish.
func (c *Call) Nack() { c.Channel.send(Nack, c.Tag, false) }

// Return sends a Publish back as unroutable, and then confirms it.
func (c *Call) Return() {
	c.Channel.sendMessage(Message{Publishing: c.Message}, func() []byte {
		return encode(basicReturn, uint16(amqp.NoRoute), "NO_ROUTE", c.Exchange, c.Key)
	})
	c.Agree()
}

// Deliver sends a message to the consumer of a Consume, or as the answer to a
// Get. It returns the delivery tag.
func (c *Call) Deliver(m Message) (tag uint64) {
	c.Channel.sendMessage(m, func() []byte {
		c.Channel.delivered++
		if tag = c.Channel.delivered; c.Method == Get {
			return encode(Get+1, tag, m.Redelivered, m.Exchange, m.Key, uint32(0))
		}
		return encode(basicDeliver, c.ConsumerTag, tag, m.Redelivered, m.Exchange, m.Key)
	})
	return tag
}

// CancelConsumer cancels the consumer of a Consume, and leaves its channel open.
func (c *Call) CancelConsumer() { c.Channel.send(Cancel, c.ConsumerTag, true) }
