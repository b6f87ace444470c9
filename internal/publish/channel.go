package publish

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// sweepInterval is the longest that a confirm waits behind an older transfer to a slower queue.
const sweepInterval = 10 * time.Millisecond

// Why a lane gives up a channel that is still open.
var (
	errStalled = errors.New("its confirms had stopped")
	errSpared  = errors.New("the channel was no longer needed")
)

func givenUp(cause error) bool { return errors.Is(cause, errStalled) || errors.Is(cause, errSpared) }

// channel is a channel in confirm mode, with what the broker sends back on it.
type channel struct {
	*link.Channel
	// returns is unbuffered. The broker returns a message before it confirms
	// it, so a confirm that listen sees has had its return dealt with.
	returns chan amqp.Return
	replies <-chan amqp.Delivery
	// written is signalled when the oldest transfer has got its confirm to wait for.
	written chan struct{}
}

// openChannel waits for a channel, which also takes replies if asked.
func openChannel(ctx context.Context, session *link.Session, forRequests bool) (*channel, error) {
	open := session.AwaitOpen
	if forRequests { // whose replies may be this service's to send
		open = session.OpenHeld
	}
	opened, err := open(ctx)
	if err != nil {
		return nil, err
	}
	c := &channel{Channel: opened, returns: opened.Raw.NotifyReturn(make(chan amqp.Return)), written: make(chan struct{}, 1)}
	err = c.Call(ctx, func(ch *amqp.Channel) (err error) {
		if err = ch.Confirm(false); err == nil && forRequests {
			c.replies, err = ch.Consume(wire.DirectReplyTo, "", true, false, false, false, nil)
		}
		return err
	})
	if err != nil {
		c.Close(ctx)
		return nil, err
	}
	return c, nil
}

// listen passes confirms, returns and replies to q until the context ends. It
// calls stalled while one transfer has been the oldest for longer than stallTime.
// It waits for nothing else, since the connection's only reader waits for it.
func (c *channel) listen(ctx context.Context, q *queue, stallTime time.Duration, stalled func()) {
	sweep := time.NewTimer(sweepInterval)
	defer sweep.Stop()
	returns, replies, sweeping := c.returns, c.replies, true
	var lastSwept *amqp.DeferredConfirmation
	var oldestSince time.Time

	for swept := false; ; {
		var confirmed <-chan struct{}
		oldest := q.collect(c.Raw, swept)
		if oldest != nil && !c.Raw.IsClosed() {
			confirmed = oldest.Done()
			if !sweeping {
				sweeping = true
				sweep.Reset(sweepInterval)
			}
		}
		if swept {
			if oldest == nil || oldest != lastSwept || c.Session.Blocked() {
				lastSwept, oldestSince = oldest, time.Now()
			} else if time.Since(oldestSince) > stallTime {
				stalled()
			}
		}

		swept = false
		select {
		case <-confirmed:
		case <-c.written:
		case <-sweep.C:
			sweeping, swept = false, true
		case r, open := <-returns:
			if open {
				q.markReturned(&r)
			} else {
				returns = nil
			}
		case reply, open := <-replies:
			if open {
				q.answer(reply)
			} else {
				replies = nil
			}
		case <-ctx.Done():
			q.collect(c.Raw, true)
			return
		}
	}
}

// discardReturns keeps the connection's reader going until the channel has closed.
func (c *channel) discardReturns() {
	for range c.returns { //nolint:revive // nobody waits for them any more
	}
}
