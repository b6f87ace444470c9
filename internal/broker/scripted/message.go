package scripted

import (
	"reflect"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Message is something to deliver. Its headers may be of any size and depth,
// and are sent in one frame even past the frame size, as RabbitMQ does.
type Message struct {
	amqp.Publishing
	Exchange, Key string
	Redelivered   bool
}

// Raw is a header value that is sent as it is: a type byte, and what follows it.
type Raw []byte

// properties lists a message's properties in the order of their flags, from the highest bit.
func properties(p *amqp.Publishing) []any {
	return []any{
		&p.ContentType, &p.ContentEncoding, &p.Headers, &p.DeliveryMode, &p.Priority, &p.CorrelationId,
		&p.ReplyTo, &p.Expiration, &p.MessageId, &p.Timestamp, &p.Type, &p.UserId, &p.AppId,
	}
}

func (m *Message) contentHeader() []byte {
	var flags uint16
	var present []any
	for i, property := range properties(&m.Publishing) {
		if value := reflect.ValueOf(property).Elem(); !value.IsZero() {
			flags |= 0x8000 >> i
			present = append(present, value.Interface())
		}
	}
	return append(encode(uint16(60), uint16(0), uint64(len(m.Body)), flags), encode(present...)...)
}

// readHeader reads a content header into p, and returns the size of its body.
func readHeader(payload []byte, p *amqp.Publishing) (size uint64) {
	var flags uint16
	d := &decoder{payload}
	d.scan(new(uint32), &size, &flags)
	for i, property := range properties(p) {
		if flags&(0x8000>>i) != 0 {
			d.scan(property)
		}
	}
	return size
}
