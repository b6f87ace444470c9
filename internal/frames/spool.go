package frames

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// Spool keeps the bodies that are past the inbound limit in temporary files, so
// that their messages can be copied. The prefetch windows bound how many there
// are. The zero Spool is ready.
type Spool struct {
	mu     sync.Mutex
	bodies map[string]*spooled // by stand-in
	count  atomic.Int64
}

// delivery names the delivery that a body came with.
type delivery struct {
	filter  *Filter
	channel uint16
	tag     uint64
}

type spooled struct {
	delivery
	file *os.File
	size int
	err  error // the first failure to write
}

// Write reports no failure, since the connection must go on. Lend does.
func (b *spooled) Write(p []byte) (int, error) {
	if b.size += len(p); b.err == nil {
		_, b.err = b.file.Write(p)
	}
	return len(p), nil
}

// Lend calls use with the body that a stand-in replaces. The bytes are mapped
// from their file, and are valid only during the call.
func (s *Spool) Lend(standIn []byte, use func(body []byte)) error {
	body, unmap, err := s.view(standIn)
	if err != nil {
		return fmt.Errorf("read the body back from its temporary file: %w", err)
	}
	defer unmap()
	use(body)
	return nil
}

func (s *Spool) view(standIn []byte) (body []byte, unmap func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch b := s.bodies[string(standIn)]; {
	case b == nil:
		return nil, nil, errors.New("its delivery has been settled, or has lost its channel")
	case b.err != nil:
		return nil, nil, b.err
	default:
		return mapFile(b.file, b.size)
	}
}

func (s *Spool) create(standIn []byte, d delivery) (io.Writer, error) {
	file, err := os.CreateTemp("", "springhare-body-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // so that a crash leaves nothing; where this fails, release does it
	b := &spooled{delivery: d, file: file}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bodies == nil {
		s.bodies = map[string]*spooled{}
	}
	s.bodies[string(standIn)] = b
	s.count.Add(1)
	return b, nil
}

func (s *Spool) empty() bool { return s.count.Load() == 0 }

func (s *Spool) release(match func(delivery) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for standIn, b := range s.bodies {
		if match(b.delivery) {
			delete(s.bodies, standIn)
			s.count.Add(-1)
			_ = b.file.Close() // its content no longer matters
			_ = os.Remove(b.file.Name())
		}
	}
}
