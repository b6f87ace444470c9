package link

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/frames"
)

const (
	// socketBuffer is large enough to save most system calls. Larger writes cost the broker more.
	socketBuffer = 16 << 10
	// deliveryBuffer is for a connection that only receives. Reading several large
	// bodies at once saves more in system calls and wake-ups than it costs to copy them.
	deliveryBuffer = 512 << 10
)

// socket is what the AMQP client reads and writes. It reads in large pieces
// through the frame filter, and merges the writes made between cork and uncork into one.
//
// It is deliberately not a net.Conn. Given one, the client wakes a goroutine
// to move the read deadline for every frame; socket moves it once a read.
type socket struct {
	conn    net.Conn // TCP, or TLS over it
	tcp     net.Conn
	reader  *frames.Filter
	silence atomic.Int64 // how long the broker may say nothing, as a time.Duration
	readErr atomic.Pointer[error]
	closed  atomic.Bool

	mu     sync.Mutex
	corks  int
	merged []byte
	pair   [2][]byte // backs both
	both   net.Buffers
}

func newSocket(conn, tcp net.Conn, filtering frames.Options, receiveOnly bool) *socket {
	s, size := &socket{conn: conn, tcp: tcp}, socketBuffer
	if receiveOnly {
		size = deliveryBuffer
	}
	s.reader = frames.NewFilter(bufio.NewReaderSize(readFunc(s.receive), size), filtering)
	return s
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

// expectTraffic makes reads fail once the broker has been silent for d.
func (s *socket) expectTraffic(d time.Duration) {
	s.silence.Store(int64(d))
	s.extendDeadline()
}

func (s *socket) extendDeadline() {
	if d := s.silence.Load(); d > 0 {
		_ = s.tcp.SetReadDeadline(time.Now().Add(time.Duration(d))) // a closed socket fails the read too
	}
}

func (s *socket) receive(p []byte) (int, error) {
	s.extendDeadline()
	n, err := s.conn.Read(p)
	if err != nil {
		cause := err
		s.readErr.CompareAndSwap(nil, &cause)
		_ = s.Close() // the client's teardown would wait for a stuck writer
	}
	return n, err
}

func (s *socket) Read(p []byte) (int, error) { return s.reader.Read(p) }

func (s *socket) Write(p []byte) (n int, err error) {
	s.reader.Sending(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.closeOn(&err)
	if s.corks > 0 && len(s.merged)+len(p) <= socketBuffer {
		s.merged = append(s.merged, p...)
		return len(p), nil
	}
	if len(s.merged) == 0 {
		return s.conn.Write(p)
	}
	s.both = append(s.pair[:0], s.merged, p)
	s.merged = s.merged[:0]
	if _, err := s.both.WriteTo(s.conn); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corks++
}

func (s *socket) uncork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corks--
	if len(s.merged) > 0 {
		_, err := s.conn.Write(s.merged)
		s.closeOn(&err) // the reader reports the loss
		s.merged = s.merged[:0]
	}
}

// Close frees every reader and writer at once. It skips TLS's farewell, which
// could block.
func (s *socket) Close() error {
	s.closed.Store(true)
	return s.tcp.Close()
}

// closeOn closes the socket after a failed write. The client would do so only
// later, and until then the session would seem alive.
func (s *socket) closeOn(err *error) {
	if *err != nil {
		_ = s.Close()
	}
}
