package publish

import (
	"context"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// Send is one message and, in time, its outcome. Nobody may change it, or the
// memory it points to, once it is published.
type Send struct {
	Exchange, Key string
	Mandatory     bool
	Message       amqp.Publishing
	// Borrowed is true if the body is the application's, and valid only until Publish returns.
	Borrowed bool
	// Timeout bounds the whole send; 0 is unlimited.
	Timeout time.Duration
	// Delay holds the message in the broker before it reaches Exchange.
	Delay time.Duration
	// Batchable lets the message share a producer batch with its neighbours.
	Batchable bool
	// Request keeps the send open until the reply with its correlation id comes.
	Request bool
	// OnDone, if set, gets the outcome. Confirms wait for it, so it must not
	// block, log or call the application.
	OnDone func(error)

	// Reply is the answer to a Request that ended without error.
	Reply *amqp.Delivery

	deadline time.Time
	done     chan struct{}
	err      error
	finish   sync.Once
	buffer   *[]byte // pooled memory that holds the body
	queue    *queue  // nil unless a Publisher has accepted the send
	progress         // the queue's to read and write
}

// Deadline returns when the send times out, or zero if it does not. The first
// call starts the Timeout, so that work done before publishing counts against it.
func (s *Send) Deadline() time.Time {
	if s.deadline.IsZero() && s.Timeout > 0 {
		s.deadline = time.Now().Add(s.Timeout)
	}
	return s.deadline
}

// Within returns a context that also ends at the send's Deadline.
func (s *Send) Within(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.Deadline().IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, s.deadline)
}

// Begin makes the send ready to be waited for. A transport calls it on accepting it.
func (s *Send) Begin() { s.done = make(chan struct{}) }

// Finish sets the outcome, unless there is one, of a send that no Publisher has accepted.
func (s *Send) Finish(reply *amqp.Delivery, err error) {
	s.finish.Do(func() {
		s.Reply, s.err = reply, err
		s.announce()
	})
}

// Done is closed once there is an outcome.
func (s *Send) Done() <-chan struct{} { return s.done }

// Err returns the outcome, once Done is closed.
func (s *Send) Err() error { return s.err }

// Wait returns the outcome, and gives the send up if the context ends first. One
// that is given up before it was written is never written.
func (s *Send) Wait(ctx context.Context) error {
	if s.queue != nil && s.queue.await(s) {
		defer s.queue.resumed()
	}
	select {
	case <-s.done:
	case <-ctx.Done():
		if s.queue != nil {
			s.queue.giveUp(s, ctx.Err())
		} else {
			s.Finish(nil, fmt.Errorf("%w: %w", wire.ErrNotSent, ctx.Err()))
		}
		<-s.done
	}
	return s.err
}

func (s *Send) announce() {
	if s.OnDone != nil {
		s.OnDone(s.err)
	}
	close(s.done)
}
