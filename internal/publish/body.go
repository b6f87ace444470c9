package publish

import (
	"bytes"
	"math/bits"
	"sync"
)

// Copies of at least this size are pooled, which spares the collector.
const pooledFrom = 64

// buffers holds a pool for each power of two.
var buffers [bits.UintSize]sync.Pool

// ownBody replaces a borrowed body by a copy. Even a caller that waits may give
// up, and reuse its bytes, while they are being written to a full socket.
func (s *Send) ownBody() {
	body := s.Message.Body
	if len(body) < pooledFrom {
		s.Message.Body = bytes.Clone(body)
		return
	}
	class := bits.Len(uint(len(body) - 1))
	if s.buffer, _ = buffers[class].Get().(*[]byte); s.buffer == nil {
		s.buffer = new(make([]byte, 1<<class))
	}
	s.Message.Body = (*s.buffer)[:copy(*s.buffer, body)]
}

// freeBody gives the copy back. Nothing may be writing it.
func (s *Send) freeBody() {
	if s.buffer != nil {
		buffers[bits.Len(uint(len(*s.buffer)-1))].Put(s.buffer)
	}
}
