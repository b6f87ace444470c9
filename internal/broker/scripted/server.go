// Package scripted is an AMQP 0-9-1 server for tests. It does on demand what a
// real broker cannot be made to do: withhold a confirm, pose as another version,
// or send what no client would publish.
//
// It keeps no queues and routes nothing. It records each method that a client
// calls, and agrees to it unless the test has scripted another answer.
package scripted

import (
	"cmp"
	"net"
	"slices"
	"sync"
	"testing"
	"time"
)

// waitLimit is how long Next waits before it fails the test.
const waitLimit = 30 * time.Second

// Options say what the server tells its clients.
type Options struct {
	// Version is "4.2.5" unless set.
	Version string
	// ChannelMax is 2047 unless set, and FrameMax 131072.
	ChannelMax, FrameMax int
}

// Server listens on loopback until its test ends.
type Server struct {
	t        testing.TB
	options  Options
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	stopped bool
	conns   []*Conn
	scripts map[Method]func(*Call)
	calls   []*Call
	unseen  map[Method][]*Call // not yet returned by Next
	changed chan struct{}      // closed and replaced at each call
}

// Start starts a server.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{
		t: t, listener: listener,
		options: Options{cmp.Or(options.Version, "4.2.5"), cmp.Or(options.ChannelMax, 2047), cmp.Or(options.FrameMax, 131072)},
		scripts: map[Method]func(*Call){}, unseen: map[Method][]*Call{}, changed: make(chan struct{}),
	}
	s.running.Go(s.accept)
	t.Cleanup(s.Stop)
	return s
}

// Addr returns the host and port.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// URL returns an address with a login. Any other login would do as well.
func (s *Server) URL() string { return "amqp://guest:guest@" + s.Addr() + "/" }

// On scripts the answer to a method, and nil brings back the usual one. The
// script runs on the connection's only reader, so while it waits the server
// reads nothing there. It may also keep the call, and answer later or never.
func (s *Server) On(method Method, script func(*Call)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scripts[method] = script
}

// Withhold is the script that does not answer.
func Withhold(*Call) {}

// Next waits for the oldest call of a method that it has not yet returned. The
// call's script has run by then. Only the test's goroutine may use it.
func (s *Server) Next(method Method) *Call {
	s.t.Helper()
	for limit := time.After(waitLimit); ; {
		s.mu.Lock()
		unseen, changed := s.unseen[method], s.changed
		if len(unseen) > 0 {
			s.unseen[method] = unseen[1:]
			s.mu.Unlock()
			return unseen[0]
		}
		s.mu.Unlock()
		select {
		case <-changed:
		case <-limit:
			s.t.Fatalf("no client called %s", method)
		}
	}
}

// Calls returns all calls of the given methods so far, oldest first. The last may be unanswered.
func (s *Server) Calls(methods ...Method) []*Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c *Call) bool { return !slices.Contains(methods, c.Method) })
}

// Stop drops every connection, and takes no new ones.
func (s *Server) Stop() {
	_ = s.listener.Close() // it fails only the second time
	s.mu.Lock()
	s.stopped = true
	for _, c := range s.conns {
		c.Drop()
	}
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.Accept()
		if err != nil {
			return
		}
		c := &Conn{server: s, socket: socket}
		s.mu.Lock()
		if s.conns = append(s.conns, c); s.stopped {
			c.Drop()
		}
		s.mu.Unlock()
		s.running.Go(c.serve)
	}
}

// handle answers a call. Calls has it before the client has the answer, and Next after.
func (s *Server) handle(call *Call) {
	s.mu.Lock()
	s.calls = append(s.calls, call)
	script := s.scripts[call.Method]
	s.mu.Unlock()
	if script == nil {
		script = (*Call).Agree
	}
	script(call)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.unseen[call.Method] = append(s.unseen[call.Method], call)
	close(s.changed)
	s.changed = make(chan struct{})
}
