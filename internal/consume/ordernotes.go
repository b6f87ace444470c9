package consume

import (
	"cmp"
	"context"
	"slices"

	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// mark is a fingerprint plus a count of returns, so that it fits only until the message is taken again.
type mark = uint64

func (s *source) orderNoteKind() string { return wire.Clip("order "+s.from, 255) }

// noteOrder tells the next process of the messages that sub leaves in order.
func (s *source) noteOrder(sub *subscription) {
	if marks, _ := sub.leaves(); len(marks) > 0 && !sub.gone() {
		s.putNote(transport.Note{Kind: s.orderNoteKind(), Numbers: marks}) // without it they are sorted
	}
}

// hasOrderNote reports whether an earlier process has left messages in order.
func (s *source) hasOrderNote(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	notes, _ := s.Transport.Notes(ctx, s.queue.name, s.orderNoteKind(), nil)
	return len(notes) > 0
}

// takeOrderNotes returns the marks of the note that begins with first.
func (s *source) takeOrderNotes(first mark) []mark {
	for _, note := range s.takeNotes(s.orderNoteKind()) {
		if beginsWith(note.Numbers, first) {
			return note.Numbers
		}
	}
	return nil
}

func beginsWith(marks []mark, first mark) bool { return len(marks) > 0 && marks[0] == first }

// leaves returns the marks of the returned messages that its successor would find if
// the subscription closed now, unless those would be out of order.
func (s *subscription) leaves() (marks []mark, inOrder bool) {
	if s.returned == nil {
		return nil, false
	}
	marks, held := s.returned.waiting(), s.acker.unsettled()
	switch {
	case s.returned.gathering(), len(marks) > 0 && len(held) > 0, !slices.IsSortedFunc(held, func(a, b *job) int { return cmp.Compare(a.place, b.place) }):
		return nil, false
	case len(held) == 0:
		return marks, true
	}
	marks = make([]mark, len(held))
	for i, j := range held {
		marks[i] = j.mark + 1
	}
	return marks, true
}
