package consume

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"maps"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// memorySize bounds each of a memory's two generations.
const memorySize = 1 << 15

// fingerprint tells messages apart by their queue, stored count, body and id, or
// without an id by what else their sender gave them. It is the same in every process.
type fingerprint = uint64

func fingerprintOf(queue string, raw *amqp.Delivery) fingerprint {
	numbers := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(raw.Body))
	numbers = binary.BigEndian.AppendUint32(numbers, uint32(len(raw.Body)))
	numbers = binary.BigEndian.AppendUint32(numbers, uint32(wire.OriginOf(raw).Attempts))
	text := append(append(numbers, queue...), raw.MessageId...)
	if raw.MessageId == "" {
		headers := maps.Clone(raw.Headers)
		maps.DeleteFunc(headers, func(name string, _ any) bool { return wire.Bookkeeping(name) })
		text = fmt.Append(text, raw.RoutingKey, raw.CorrelationId, raw.Type, raw.Timestamp.Unix(), headers)
	}
	hash := fnv.New64a()
	hash.Write(text)
	return hash.Sum64()
}

// record is what this process knows of a message that went back to its queue unchanged.
type record struct {
	history
	// uncounted, if set, is a failure that the policy has yet to be told of.
	uncounted error
	// parked is true if its copy is safe, and only its ack was lost.
	parked bool
	// noted is true once a call with it has had a crash note, so that its retries have one too.
	noted bool
	// acked says which parts of a producer batch need no further call.
	acked []bool
}

// memory keeps records until their messages come again, since the broker can
// store a count only on a copy. It forgets the oldest. The zero memory is ready.
type memory struct {
	mu sync.Mutex
	// Equal messages have a record each, so that none is charged with another's attempts.
	young, old map[fingerprint][]record
	size       int // of young
}

func (m *memory) put(id fingerprint, r record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.young == nil || m.size >= memorySize {
		m.young, m.old, m.size = map[fingerprint][]record{}, m.young, 0
	}
	m.young[id] = append(m.young[id], r)
	m.size++
}

// peek returns the record that take would.
func (m *memory) peek(id fingerprint) (record, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, records := range [...][]record{m.old[id], m.young[id]} {
		if len(records) > 0 {
			return records[0], true
		}
	}
	return record{}, false
}

// take removes and returns the oldest record of a message.
func (m *memory) take(id fingerprint) (record, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	from := m.old
	if len(from[id]) == 0 {
		if from = m.young; len(from[id]) == 0 {
			return record{}, false
		}
		m.size--
	}
	r := from[id][0]
	if from[id] = from[id][1:]; len(from[id]) == 0 {
		delete(from, id)
	}
	return r, true
}
