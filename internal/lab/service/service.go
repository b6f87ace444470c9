// Package service runs a Springhare service in a child process, which can
// really crash, and restarts it as a supervisor would.
//
// The child passes each call of its handler to a [Handler] in the test, and does
// what that answers. So what the test knows of the calls outlives every crash.
// A test binary that uses the package must call [Main] first in its TestMain.
package service

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/springhare/springhare/framework"
)

// Spec describes a service.
type Spec struct {
	// Config is its application.yml.
	Config string
	// Queues get a listener each.
	Queues []string
	// Batch chooses listener.Batch over listener.Handle.
	Batch bool
	// Ordered adds listener.OrderBy, on the body's key.
	Ordered bool
}

// Body is the JSON that the service expects in a message.
type Body struct {
	ID      int    `json:"id"`
	Key     string `json:"key,omitempty"`
	Padding string `json:"padding,omitempty"`
}

// Message is what a [Handler] learns of a delivery.
type Message struct {
	ID          int
	Key, Queue  string
	Attempt     int
	Redelivered bool
}

// Result is what the service's handler does about a message.
type Result string

// The results. Panic and Exit end the whole call, and so a whole batch.
const (
	Succeed Result = "succeed" // with Ack, where the mode is manual
	Fail    Result = "fail"
	Requeue Result = "requeue"
	Reject  Result = "reject"
	Panic   Result = "panic"
	Exit    Result = "exit"
)

// Handler answers one call with a result for each message. Its context ends when
// that of the service's handler does, or with the cause [ErrExited].
type Handler func(ctx context.Context, call []Message) []Result

// Each returns a handler that asks fn about each message in turn.
func Each(fn func(context.Context, Message) Result) Handler {
	return func(ctx context.Context, call []Message) []Result {
		results := make([]Result, len(call))
		for i, m := range call {
			results[i] = fn(ctx, m)
		}
		return results
	}
}

// ErrExited says that the process ended before it could answer.
var ErrExited = errors.New("the process has exited")

// Usage is what a process holds just after a garbage collection.
type Usage struct{ Heap, Goroutines int }

// Service is a supervised child process. Its methods are safe for concurrent use.
type Service struct {
	crashes atomic.Int32
	done    chan struct{}

	mu       sync.Mutex
	current  *process
	stopping bool
	err      error
}

// Start starts a service that logs to log, without waiting for it to connect.
// It is started again after each [Exit] and [Service.Kill], until it is stopped or closed.
func Start(spec Spec, handler Handler, log io.Writer) (*Service, error) {
	first, err := launch(spec, handler, log)
	if err != nil {
		return nil, err
	}
	s := &Service{current: first, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for s.replace(s.process().wait(), func() (*process, error) { return launch(spec, handler, log) }) {
			s.crashes.Add(1)
		}
	}()
	return s, nil
}

// replace launches a successor to a process that has crashed, and reports whether there is one.
func (s *Service) replace(exit error, launch func() (*process, error)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(exit, errCrashed) {
		s.err = exit
		return false
	}
	if s.stopping {
		s.crashes.Add(1)
		return false
	}
	next, err := launch()
	if err != nil {
		s.err = err
		return false
	}
	s.current = next
	return true
}

func (s *Service) process() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Crashes counts the processes that an [Exit] or [Service.Kill] has ended.
func (s *Service) Crashes() int { return int(s.crashes.Load()) }

// Err returns why the service has ended unasked, as after a failed start, a data
// race or a panic of the library's. The log has the details.
func (s *Service) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Health returns the application's health, once it has started.
func (s *Service) Health(ctx context.Context) (framework.Health, error) {
	return ask[framework.Health](ctx, s.process(), "Health", "")
}

// Usage measures the process.
func (s *Service) Usage(ctx context.Context) (Usage, error) {
	return ask[Usage](ctx, s.process(), "Usage", "")
}

// Pause pauses the listener of a queue.
func (s *Service) Pause(ctx context.Context, queue string) error {
	_, err := ask[struct{}](ctx, s.process(), "Pause", queue)
	return err
}

// Resume resumes the listener of a queue.
func (s *Service) Resume(ctx context.Context, queue string) error {
	_, err := ask[struct{}](ctx, s.process(), "Resume", queue)
	return err
}

// Kill ends the current process as kill -9 does, and waits until it has gone.
func (s *Service) Kill() { s.process().kill() }

// Stop stops the service gracefully. It is an error if that leaves a goroutine behind.
func (s *Service) Stop(ctx context.Context) error {
	last := s.retire()
	_, err := ask[struct{}](ctx, last, "Stop", "")
	if errors.Is(err, ErrExited) {
		err = nil
	}
	last.dismiss()
	<-s.done
	return errors.Join(err, s.Err())
}

// Close kills the service for good, unless it has stopped.
func (s *Service) Close() {
	s.retire().kill()
	<-s.done
}

func (s *Service) retire() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	return s.current
}
