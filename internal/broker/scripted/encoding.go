package scripted

import (
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// fieldTypes has a value of the Go type for each type byte of a table, but for long strings and void.
var fieldTypes = map[byte]any{
	't': false, 'b': int8(0), 'B': uint8(0), 's': int16(0), 'u': uint16(0), 'I': int32(0), 'i': uint32(0), 'l': int64(0),
	'f': float32(0), 'd': float64(0), 'D': amqp.Decimal{}, 'T': time.Time{}, 'x': []byte{}, 'A': []any{}, 'F': amqp.Table{},
}

// encode writes values one after another. A string is a short string, and a []byte a long one.
func encode(values ...any) (b []byte) {
	for _, value := range values {
		switch v := value.(type) {
		case string:
			b = append(append(b, uint8(len(v))), v...)
		case []byte:
			b = append(binary.BigEndian.AppendUint32(b, uint32(len(v))), v...)
		case time.Time:
			b = append(b, encode(v.Unix())...)
		case []any:
			var items []byte
			for _, item := range v {
				items = append(items, encodeField(item)...)
			}
			b = append(b, encode(items)...)
		case amqp.Table:
			var entries []byte
			for _, name := range slices.Sorted(maps.Keys(v)) {
				entries = append(append(entries, encode(name)...), encodeField(v[name])...)
			}
			b = append(b, encode(entries)...)
		default:
			b, _ = binary.Append(b, binary.BigEndian, v) // every other type has a fixed size
		}
	}
	return b
}

func encodeField(value any) []byte {
	switch v := value.(type) {
	case nil:
		return []byte{'V'}
	case Raw:
		return v
	case string:
		return encode(uint8('S'), []byte(v))
	case int:
		value = int64(v)
	}
	for code, sample := range fieldTypes {
		if reflect.TypeOf(sample) == reflect.TypeOf(value) {
			return encode(code, value)
		}
	}
	panic(fmt.Sprintf("a table cannot hold a %T", value))
}

// decoder reads what a client wrote, and panics if that is malformed.
type decoder struct{ rest []byte }

// bits are flags that share a byte, from its lowest bit.
type bits []*bool

func (d *decoder) take(n int) (b []byte) {
	b, d.rest = d.rest[:n], d.rest[n:]
	return b
}

func (d *decoder) long() []byte { return d.take(int(binary.BigEndian.Uint32(d.take(4)))) }

func (d *decoder) scan(targets ...any) {
	for _, target := range targets {
		switch v := target.(type) {
		case bits:
			flags := d.take(1)[0]
			for i, flag := range v {
				*flag = flags&(1<<i) != 0
			}
		case *string:
			*v = string(d.take(int(d.take(1)[0])))
		case *[]byte:
			*v = d.long()
		case *time.Time:
			*v = time.Unix(int64(binary.BigEndian.Uint64(d.take(8))), 0)
		case *[]any:
			for items := (decoder{d.long()}); len(items.rest) > 0; {
				*v = append(*v, items.field())
			}
		case *amqp.Table:
			*v = d.table()
		default:
			_, _ = binary.Decode(d.take(binary.Size(v)), binary.BigEndian, v) // take has checked the size
		}
	}
}

func (d *decoder) table() amqp.Table {
	table := amqp.Table{}
	for entries := (decoder{d.long()}); len(entries.rest) > 0; {
		var name string
		entries.scan(&name)
		table[name] = entries.field()
	}
	return table
}

func (d *decoder) field() any {
	switch code := d.take(1)[0]; code {
	case 'V':
		return nil
	case 'S':
		return string(d.long())
	default:
		value := reflect.New(reflect.TypeOf(fieldTypes[code]))
		d.scan(value.Interface())
		return value.Elem().Interface()
	}
}
