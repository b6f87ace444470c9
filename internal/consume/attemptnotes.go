package consume

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// attemptNotes carries the histories of ordered messages from one subscription to the next, which
// may be in another process. A copy with the count in a header would be out of order.
type attemptNotes struct {
	from  *source
	taken sync.Once

	mu      sync.Mutex
	numbers []uint64 // four for each message
}

func (n *attemptNotes) kind() string { return wire.Clip("attempts "+n.from.from, 255) }

// add records a message that is going back to its queue.
func (n *attemptNotes) add(id fingerprint, h history) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.numbers = append(n.numbers, id, uint64(h.attempts), uint64(h.requeues), uint64(max(h.due.UnixMilli(), 0)))
}

// put stores what has been recorded. If that fails, the attempts start again.
func (n *attemptNotes) put() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.numbers) > 0 {
		ctx, cancel := context.WithTimeout(n.from.closing, orderNoteTimeout)
		defer cancel()
		_ = n.from.Transport.PutNote(ctx, n.from.queue.name, transport.Note{Kind: n.kind(), Numbers: n.numbers})
	}
}

// take moves the notes of earlier subscriptions into memory, the first time that it is called.
func (n *attemptNotes) take() {
	n.taken.Do(func() {
		for _, note := range n.from.takeNotes(n.kind()) {
			for entry := range slices.Chunk(note.Numbers[:len(note.Numbers)&^3], 4) {
				noted := history{attempts: int(entry[1]), requeues: int(entry[2]), due: time.UnixMilli(int64(entry[3]))}
				r, _ := n.from.queue.memory.take(entry[0])
				if r.attempts < noted.attempts {
					r = record{history: noted}
				}
				n.from.queue.memory.put(entry[0], r)
			}
		}
	})
}
