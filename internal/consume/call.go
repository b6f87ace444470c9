package consume

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// Call is one attempt at a message. The zero Call belongs to no listener, and only
// records how it is settled.
type Call struct {
	// Attempt is 1 plus the number of failed calls.
	Attempt int
	// Prepared is for [Spec.Key] to leave work that the handler would repeat.
	Prepared any

	job     *job
	began   time.Duration
	state   atomic.Uint32
	failure error
	// release, unless nil, tells the handler's context that the call has ended.
	release func()
	// logContext is the context that middleware gave the handler, once that has returned.
	logContext atomic.Pointer[context.Context]
}

// The states of a call.
const (
	running  uint32 = iota
	replying        // running, and an Ack must wait for the reply
	held            // a manual handler has returned without settling
	acked
	// These three take effect when the handler returns.
	ackAsked
	requeueAsked
	rejectAsked
	ended
	revoked // the channel closed first
)

// Raw returns the message as it came. Nobody may change it.
func (c *Call) Raw() *amqp.Delivery { return &c.job.raw }

// Listener returns the name of the listener.
func (c *Call) Listener() string { return c.job.sub.source.Name }

// Queue returns the queue that the listener named.
func (c *Call) Queue() string { return c.job.sub.source.queue.name }

// BytesPerWorker returns a worker's share of max-prefetch-size.
func (c *Call) BytesPerWorker() int64 {
	l := c.job.sub.source.listener
	return l.settings.MaxPrefetchSize / int64(l.workers())
}

// Redelivered reports whether a handler may have seen the message before.
func (c *Call) Redelivered() bool {
	return c.Attempt > 1 || c.job.raw.Redelivered || wire.OriginOf(&c.job.raw).Returned
}

// RetriedInPlace reports whether the handler has had this very delivery before. It is for the handler's goroutine.
func (c *Call) RetriedInPlace() bool { return c.job != nil && c.job.calls > 1 }

// LogWith gives the context for log lines about the call. The first one given counts.
func (c *Call) LogWith(ctx context.Context) { c.logContext.CompareAndSwap(nil, &ctx) }

// Tag returns the broker's number for the delivery, or 0.
func (c *Call) Tag() uint64 {
	if c.job == nil {
		return 0
	}
	return c.job.raw.DeliveryTag
}

// DeferAck makes an Ack wait until the handler has returned nil, and forgets one that is waiting.
func (c *Call) DeferAck() { c.move(replying, running, ackAsked) }

// Fail fails this call of a batch, whatever the handler returns.
func (c *Call) Fail(err error) { c.failure = err }

// Ack settles the message. It may be called from any goroutine.
func (c *Call) Ack() error {
	if c.state.CompareAndSwap(replying, ackAsked) {
		return c.stale()
	}
	if !c.move(acked, running, held) {
		return c.refusal()
	}
	if c.job == nil {
		return nil
	}
	err := c.stale()
	c.job.sub.source.settler.ack(c)
	return err
}

// Nack fails the message. It may be called from any goroutine.
func (c *Call) Nack(requeue bool) error {
	asked := rejectAsked
	if requeue {
		asked = requeueAsked
	}
	if c.move(asked, running, replying) {
		return c.stale()
	}
	if !c.state.CompareAndSwap(held, asked) {
		return c.refusal()
	}
	err := c.stale()
	c.job.sub.source.settler.nackHeld(c)
	return err
}

// Settled reports whether Ack, Nack or Fail has been called, and the failure if there is one.
func (c *Call) Settled() (bool, error) {
	state := c.state.Load()
	failure := cmp.Or(nackError(state), c.failure)
	return failure != nil || state == acked || state == ackAsked, failure
}

func nackError(state uint32) error {
	switch state {
	case requeueAsked:
		return Requeue(errNacked)
	case rejectAsked:
		return Reject(errNacked)
	}
	return nil
}

// move changes the state if it is one of states.
func (c *Call) move(to uint32, states ...uint32) bool {
	for _, from := range states {
		if c.state.CompareAndSwap(from, to) {
			return true
		}
	}
	return false
}

func (c *Call) stale() error {
	if c.job != nil && c.job.sub.gone() {
		return ErrStale
	}
	return nil
}

func (c *Call) refusal() error {
	if c.state.Load() == revoked {
		return ErrStale
	}
	return ErrSettled
}
