package consume

import (
	"slices"
	"sync"
	"time"

	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// attemptNotes carries the histories of ordered messages from one subscription to the next, which
// may be in another process. A copy with the count in a header would be out of order.
type attemptNotes struct {
	from *source

	mu sync.Mutex
	// taken is true from the first of a series of redeliveries until its end.
	taken bool
	// found are the messages in the notes that were taken, and left those that are going back.
	found, left []fingerprint
}

func (n *attemptNotes) kind() string { return wire.Clip("attempts "+n.from.from, 255) }

// arrived is told of each delivery. Before the first redelivery it moves the notes into memory.
func (n *attemptNotes) arrived(redelivered bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.taken == redelivered {
		return
	}
	if n.taken, n.found = redelivered, nil; !redelivered {
		return
	}
	for _, note := range n.from.takeNotes(n.kind()) {
		for entry := range slices.Chunk(note.Numbers[:len(note.Numbers)&^3], 4) {
			noted := history{attempts: int(entry[1]), requeues: int(entry[2]), due: time.UnixMilli(int64(entry[3]))}
			r, _ := n.from.queue.memory.take(entry[0])
			if r.attempts < noted.attempts {
				r = record{history: noted}
			}
			n.from.queue.memory.put(entry[0], r)
			n.found = append(n.found, entry[0])
		}
	}
}

// leave is told of a message that is going back to its queue, and is in memory.
func (n *attemptNotes) leave(id fingerprint) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.left = append(n.left, id)
}

// put notes the messages that have gone back or have yet to come. If that fails, their attempts start again.
func (n *attemptNotes) put() {
	n.mu.Lock()
	defer n.mu.Unlock()
	note := transport.Note{Kind: n.kind()}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append(n.left, n.found...)))) {
		if r, known := n.from.queue.memory.peek(id); known {
			note.Numbers = append(note.Numbers, id, uint64(r.attempts), uint64(r.requeues), uint64(max(r.due.UnixMilli(), 0)))
		}
	}
	if len(note.Numbers) > 0 {
		n.from.putNote(note)
	}
}
