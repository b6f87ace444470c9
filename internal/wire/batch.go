package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Spring's producer batch is one message whose body repeats a big-endian
// four-byte length and a payload. The parts share its properties.
const (
	headerBatchFormat = "springBatchFormat"
	headerBatchSize   = "amqp_batchSize"
	batchFormat       = "lengthHeader4"
	lengthSize        = 4
	maxParts          = 100_000
)

// PartSize returns the bytes that a body takes in a producer batch.
func PartSize(body []byte) int { return lengthSize + len(body) }

// Pack returns a batch of bodies with the properties of first.
func Pack(first amqp.Publishing, bodies [][]byte) amqp.Publishing {
	size := 0
	for _, body := range bodies {
		size += PartSize(body)
	}
	first.Body = make([]byte, 0, size)
	for _, body := range bodies {
		first.Body = append(binary.BigEndian.AppendUint32(first.Body, uint32(len(body))), body...)
	}
	headers := amqp.Table{headerBatchFormat: batchFormat, headerBatchSize: int32(len(bodies))}
	maps.Copy(headers, first.Headers)
	first.Headers = headers
	return first
}

// IsBatch reports whether a delivery is a producer batch.
func IsBatch(d *amqp.Delivery) bool {
	format, _ := Text(d.Headers[headerBatchFormat])
	return format == batchFormat
}

// Batch is an unpacked producer batch.
type Batch struct {
	shared amqp.Delivery
	bodies [][]byte
}

// Unpack splits a producer batch, inflating it to at most limit bytes. With an
// error it still returns the parts that came before the damage.
func Unpack(d *amqp.Delivery, limit int64) (Batch, error) {
	rest, charset, err := Inflate(d.Body, d.ContentEncoding, limit)
	if err != nil {
		return Batch{}, err
	}
	b := Batch{shared: *d}
	b.shared.ContentEncoding = charset
	b.shared.Headers = maps.Clone(d.Headers)
	for _, name := range []string{headerBatchFormat, headerBatchSize, HeaderAutoDecompress} {
		delete(b.shared.Headers, name)
	}
	if len(rest) == 0 {
		return b, errors.New("the producer batch is empty")
	}
	for len(rest) > 0 {
		if len(b.bodies) == maxParts {
			return Batch{}, fmt.Errorf("the producer batch has more than %d parts", maxParts)
		}
		if len(rest) < lengthSize || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-lengthSize) {
			if len(b.bodies) == 0 && charset != "" {
				return b, fmt.Errorf("part 1 of the producer batch is cut short, or %q names a compression other than gzip and deflate", charset)
			}
			return b, fmt.Errorf("part %d of the producer batch is cut short", len(b.bodies)+1)
		}
		end := lengthSize + int(binary.BigEndian.Uint32(rest))
		b.bodies, rest = append(b.bodies, rest[lengthSize:end:end]), rest[end:]
	}
	return b, nil
}

// Len returns the number of parts.
func (b *Batch) Len() int { return len(b.bodies) }

// Part returns part i as a delivery. It gets an id of its own, the same at
// each delivery, so that a handler that drops repeated ids drops no part.
func (b *Batch) Part(i int) amqp.Delivery {
	part := b.shared
	part.Body = b.bodies[i]
	if part.MessageId != "" {
		part.MessageId = derive(part.MessageId, "#"+strconv.Itoa(i+1))
	}
	return part
}
