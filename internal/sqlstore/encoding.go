package sqlstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// deepest bounds the nesting of a damaged row's headers. Sound ones stay far below it.
const deepest = 64

// The flags of a stored message.
const (
	flagMandatory = 1 << iota
	flagReply
)

// texts lists a message's text fields in their stored order.
func texts(m *wire.Envelope) [11]*string {
	p := &m.Publishing
	return [...]*string{
		&m.Exchange, &m.Key, &p.MessageId, &p.ContentType, &p.ContentEncoding,
		&p.CorrelationId, &p.ReplyTo, &p.Expiration, &p.Type, &p.UserId, &p.AppId,
	}
}

// Encode returns a message as it is stored; docs/stored.md has the layout.
// Its headers must be in the types of [wire.Table].
func Encode(m *wire.Envelope) []byte {
	p := &m.Publishing
	out := append(make([]byte, 0, len(m.Exchange)+len(m.Key)+wire.HeaderSize(p)+len(p.Body)), Format)
	for _, text := range texts(m) {
		out = appendSized(out, *text)
	}
	out = append(out, bit(m.Mandatory)*flagMandatory|bit(m.Requester != "")*flagReply, p.DeliveryMode, p.Priority)
	if out = binary.AppendVarint(out, p.Timestamp.Unix()); m.Requester != "" {
		out = appendSized(out, m.Requester)
	}
	return append(appendTable(out, p.Headers), p.Body...)
}

func bit(on bool) byte {
	if on {
		return 1
	}
	return 0
}

func appendSized[T string | []byte](out []byte, text T) []byte {
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}

func appendTable(out []byte, table amqp.Table) []byte {
	out = binary.AppendVarint(out, int64(len(table)))
	for name, value := range table {
		out = appendValue(appendSized(out, name), value)
	}
	return out
}

// appendValue marks each type with the letter that RabbitMQ gives it.
func appendValue(out []byte, value any) []byte {
	number := func(letter byte, n int64) []byte { return binary.AppendVarint(append(out, letter), n) }
	switch v := value.(type) {
	case nil:
		return append(out, 'V')
	case bool:
		return number('t', int64(bit(v)))
	case int8:
		return number('b', int64(v))
	case uint8:
		return number('B', int64(v))
	case int16:
		return number('s', int64(v))
	case int32:
		return number('I', int64(v))
	case int64:
		return number('l', v)
	case float32:
		return number('f', int64(math.Float32bits(v)))
	case float64:
		return number('d', int64(math.Float64bits(v)))
	case amqp.Decimal:
		return append(number('D', int64(v.Value)), v.Scale)
	case time.Time:
		return number('T', v.Unix())
	case string:
		return appendSized(append(out, 'S'), v)
	case []byte:
		return appendSized(append(out, 'x'), v)
	case amqp.Table:
		return appendTable(append(out, 'F'), v)
	case []any:
		out = number('A', int64(len(v)))
		for _, item := range v {
			out = appendValue(out, item)
		}
		return out
	}
	panic(fmt.Sprintf("a header of type %T has not been through wire.Table", value))
}

// Decode reads what [Encode] wrote. The body shares the memory of stored.
func Decode(stored []byte) (*wire.Envelope, error) {
	d, m := decoder{rest: stored}, new(wire.Envelope)
	if format := d.byte(); format != Format {
		return nil, fmt.Errorf("the stored message is of format %d, and this release reads %d", format, Format)
	}
	for _, text := range texts(m) {
		*text = string(d.sized())
	}
	p := &m.Publishing
	flags := d.byte()
	m.Mandatory, p.DeliveryMode, p.Priority = flags&flagMandatory != 0, d.byte(), d.byte()
	if at := time.Unix(d.number(), 0); !at.IsZero() {
		p.Timestamp = at
	}
	if flags&flagReply != 0 {
		m.Requester = string(d.sized())
	}
	p.Headers = d.table(0)
	if p.Body = d.rest; d.damaged {
		return nil, errors.New("the stored message is damaged")
	}
	return m, wire.Check(m.Exchange, m.Key, p)
}

// decoder returns zeros once it has met damage.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) fail() { d.rest, d.damaged = nil, true }

func (d *decoder) byte() (b byte) {
	if len(d.rest) == 0 {
		d.fail()
		return 0
	}
	b, d.rest = d.rest[0], d.rest[1:]
	return b
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// count reads how many things follow, each of which takes a byte at least.
func (d *decoder) count() int {
	n := d.number()
	if n < 0 || n > int64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) sized() (text []byte) {
	n := d.count()
	text, d.rest = d.rest[:n:n], d.rest[n:]
	return text
}

func (d *decoder) table(depth int) amqp.Table {
	n := d.count()
	if n == 0 {
		return nil
	}
	table := make(amqp.Table, n)
	for range n {
		name := string(d.sized())
		table[name] = d.value(depth + 1)
	}
	return table
}

func (d *decoder) value(depth int) any {
	if depth > deepest {
		d.fail()
	}
	switch d.byte() {
	case 'V':
		return nil
	case 't':
		return d.number() == 1
	case 'b':
		return int8(d.number())
	case 'B':
		return uint8(d.number())
	case 's':
		return int16(d.number())
	case 'I':
		return int32(d.number())
	case 'l':
		return d.number()
	case 'f':
		return math.Float32frombits(uint32(d.number()))
	case 'd':
		return math.Float64frombits(uint64(d.number()))
	case 'D':
		return amqp.Decimal{Value: int32(d.number()), Scale: d.byte()}
	case 'T':
		return time.Unix(d.number(), 0)
	case 'S':
		return string(d.sized())
	case 'x':
		return d.sized()
	case 'F':
		return d.table(depth)
	case 'A':
		items := make([]any, d.count())
		for i := range items {
			items[i] = d.value(depth + 1)
		}
		return items
	}
	d.fail()
	return nil
}
