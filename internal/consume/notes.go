package consume

import (
	"context"
	"time"

	"github.com/springhare/springhare/internal/transport"
)

// handoverTimeout bounds the leaving and reading of order notes and attempt notes.
const handoverTimeout = 2 * time.Second

// putNote leaves a note for the next process, which must be able to do without it.
func (s *source) putNote(note transport.Note) {
	ctx, cancel := context.WithTimeout(s.closing, handoverTimeout)
	defer cancel()
	_ = s.Transport.PutNote(ctx, s.queue.name, note)
}

// takeNotes removes and returns the notes of one kind that earlier processes have left.
func (s *source) takeNotes(kind string) []transport.Note {
	ctx, cancel := context.WithTimeout(s.settling, handoverTimeout)
	defer cancel()
	notes, _ := s.Transport.Notes(ctx, s.queue.name, kind, func(transport.Note) bool { return true })
	return notes
}
