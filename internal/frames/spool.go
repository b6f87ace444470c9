package frames

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/springhare/springhare/internal/wire"
)

// Spool keeps the bodies that the client has got stand-ins for. Those past the
// inbound limit are in temporary files, so that their messages can be copied.
// The prefetch windows bound how many there are. The zero Spool is ready.
type Spool struct {
	mu     sync.Mutex
	bodies map[uint64]*body // by serial number
	serial uint64
	count  atomic.Int64
}

// delivery names the delivery that a body came with.
type delivery struct {
	filter  *Filter
	channel uint16
	tag     uint64
}

var errGone = errors.New("its delivery has been settled, or has lost its channel")

// Lend calls use with the body that a stand-in replaces. The bytes are mapped
// from their file, and are valid only during the call.
func (s *Spool) Lend(standIn []byte, use func(body []byte)) error {
	content, unmap, err := s.view(standIn)
	if err != nil {
		return fmt.Errorf("read the body back from its temporary file: %w", err)
	}
	defer unmap()
	use(content)
	return nil
}

func (s *Spool) view(standIn []byte) (content []byte, unmap func(), err error) {
	which, _ := wire.AsStandIn(standIn)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch b := s.bodies[which.Serial]; {
	case b == nil || b.file == nil:
		return nil, nil, errGone
	case b.err != nil:
		return nil, nil, b.err
	default:
		return mapFile(b.file, int(b.Size))
	}
}

// add gives a body its serial number, and keeps it.
func (s *Spool) add(b *body) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bodies == nil {
		s.bodies = map[uint64]*body{}
	}
	s.serial++
	b.Serial, s.bodies[s.serial] = s.serial, b
	s.count.Add(1)
}

// take removes a body that is in memory and returns it, or nil.
func (s *Spool) take(serial uint64) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.bodies[serial]
	if b == nil {
		return nil
	}
	s.remove(b)
	return b.memory
}

// Free lets go of the body that a stand-in replaces. It ignores any other body.
func (s *Spool) Free(standIn []byte) {
	if which, ok := wire.AsStandIn(standIn); ok {
		s.take(which.Serial)
	}
}

func (s *Spool) empty() bool { return s.count.Load() == 0 }

func (s *Spool) release(match func(delivery) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.bodies {
		if match(b.delivery) {
			s.remove(b)
		}
	}
}

func (s *Spool) remove(b *body) {
	delete(s.bodies, b.Serial)
	s.count.Add(-1)
	if b.file != nil {
		_ = b.file.Close() // its content no longer matters
		_ = os.Remove(b.file.Name())
	}
}
