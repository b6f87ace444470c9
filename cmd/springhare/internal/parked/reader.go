package parked

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// After a quietPeriod with no delivery the queue is asked whether it is empty. If
	// it is not, and stays silent for maxQuietPeriods, another consumer has it to itself.
	quietPeriod     = 250 * time.Millisecond
	maxQuietPeriods = 120
	// The broker searches a channel's unsettled deliveries for each single ack,
	// so these are spread: the nth channel is full with n times this many.
	channelShare = 16
	// answerTime is how long a queue may take to say whether it has a message.
	answerTime = 10 * time.Second
	// returnTime bounds the wait for a queue to have its messages back.
	returnTime = 5 * time.Second
)

// reader takes messages from a queue, and holds those that it does not ack until
// it releases them. A held message costs this process no memory.
type reader struct {
	session   *link.Session
	queue     string
	channels  []*readerChannel
	consumers int
	// singly is true once deliveries have been acked one by one.
	singly bool
}

// readerChannel is one channel of a reader.
type readerChannel struct {
	*link.Channel
	life context.Context
	// taken counts the unsettled deliveries, and held those of them that will stay so.
	taken, held int
}

// take returns the next n messages, or fewer if the queue runs out. Each call
// is a consumer of its own, so that the broker sends no more than was asked for.
func (r *reader) take(ctx context.Context, n int) (*readerChannel, []amqp.Delivery, error) {
	c, err := r.channel(ctx)
	if err != nil {
		return nil, nil, err
	}
	tag, deliveries, err := r.consume(ctx, c, n)
	if err != nil {
		return nil, nil, err
	}
	taken, err := r.await(ctx, c, deliveries, n)
	if err != nil {
		return nil, nil, err
	}
	c.taken += len(taken)
	late, err := c.cancel(ctx, tag, deliveries)
	return c, append(taken, late...), err
}

// takeFirst takes one message, if there is one, and returns how many there were.
// Unlike a count, it fails if a quorum queue has no leader.
func (r *reader) takeFirst(ctx context.Context) (*readerChannel, []amqp.Delivery, int, error) {
	c, err := r.channel(ctx)
	if err != nil {
		return nil, nil, 0, err
	}
	limit, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	var d amqp.Delivery
	var found bool
	err = c.Call(limit, func(ch *amqp.Channel) (err error) {
		d, found, err = ch.Get(r.queue, false)
		return err
	})
	switch {
	case wire.Code(err) == amqp.ResourceLocked: // a queue with a single active consumer cannot be asked
		return nil, nil, 0, nil
	case wire.Code(err) == amqp.InternalError, errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return nil, nil, 0, fmt.Errorf("%w: it does not answer", topology.ErrUnavailable)
	case err != nil || !found:
		return nil, nil, 0, topology.Missing(err)
	}
	c.taken++
	return c, []amqp.Delivery{d}, int(d.MessageCount) + 1, nil
}

func (r *reader) channel(ctx context.Context) (*readerChannel, error) {
	n := len(r.channels)
	if n > 0 && (!r.singly || r.channels[n-1].taken < n*channelShare) {
		return r.channels[n-1], nil
	}
	channel, err := r.session.Open(ctx)
	if n > 0 && errors.Is(err, amqp.ErrChannelMax) {
		return r.channels[n-1], nil
	}
	if err != nil {
		return nil, err
	}
	c := &readerChannel{Channel: channel, life: channel.Watch()}
	r.channels = append(r.channels, c)
	return c, nil
}

func (r *reader) consume(ctx context.Context, c *readerChannel, n int) (string, <-chan amqp.Delivery, error) {
	r.consumers++
	tag := fmt.Sprintf("springhare-parked-%09d", r.consumers)
	var deliveries <-chan amqp.Delivery
	err := c.Call(ctx, func(ch *amqp.Channel) (err error) {
		if err = ch.Qos(n, 0, false); err == nil {
			deliveries, err = ch.Consume(r.queue, tag, false, false, false, false, nil)
		}
		return err
	})
	if err != nil {
		return "", nil, topology.Missing(err)
	}
	return tag, deliveries, nil
}

func (r *reader) await(ctx context.Context, c *readerChannel, deliveries <-chan amqp.Delivery, n int) ([]amqp.Delivery, error) {
	taken := make([]amqp.Delivery, 0, n)
	silence := time.NewTimer(quietPeriod)
	defer silence.Stop()
	for quiet := 0; len(taken) < n; silence.Reset(quietPeriod) {
		select {
		case d, open := <-deliveries:
			if !open {
				return nil, c.lost()
			}
			taken, quiet = append(taken, d), 0
		case <-silence.C:
			q, err := topology.Inspect(ctx, r.session, r.queue)
			// An empty queue may have sent messages that are still on their way.
			if quiet++; err != nil || (q.Messages == 0 && quiet >= 8) {
				return taken, err
			}
			if quiet == maxQuietPeriods {
				return nil, errors.New("it has messages but delivers none; it may have a single active consumer")
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return taken, nil
}

// cancel ends a consumer, and returns what was still on its way.
func (c *readerChannel) cancel(ctx context.Context, tag string, deliveries <-chan amqp.Delivery) (late []amqp.Delivery, err error) {
	if err := c.Call(ctx, func(ch *amqp.Channel) error { return ch.Cancel(tag, false) }); err != nil {
		return nil, err
	}
	for d := range deliveries {
		late = append(late, d)
	}
	c.taken += len(late)
	return late, nil
}

// lost says why deliveries ended unasked.
func (c *readerChannel) lost() error {
	if !c.Raw.IsClosed() {
		return wire.ErrNoQueue // the broker cancels the consumers of a deleted queue
	}
	<-c.life.Done()
	if cause := context.Cause(c.life); !wire.Refusal(cause) {
		return fmt.Errorf("%w: %w", wire.ErrDisconnected, cause)
	}
	return context.Cause(c.life)
}

// settle acks the given tags of the oldest take that is not yet settled, and holds the rest of its size.
func (r *reader) settle(c *readerChannel, size int, tags []uint64) error {
	c.held += size - len(tags)
	c.taken -= len(tags)
	if len(tags) == 0 {
		return nil
	}
	merged := c.held == 0
	if merged {
		tags = tags[len(tags)-1:]
	}
	r.singly = r.singly || !merged
	c.Session.Cork()
	defer c.Session.Uncork()
	for _, tag := range tags {
		if err := c.Raw.Ack(tag, merged); err != nil {
			return fmt.Errorf("%w: %w", wire.ErrDisconnected, err)
		}
	}
	return nil
}

// commit waits until a quorum queue has stored the single acks, which it would
// forget if their channel closed first. Starting and cancelling a consumer does
// that. The one message that this may take goes back with the others.
func (r *reader) commit(ctx context.Context) error {
	if !r.singly {
		return nil
	}
	c := r.channels[len(r.channels)-1]
	tag, deliveries, err := r.consume(ctx, c, 1)
	if err == nil {
		_, err = c.cancel(ctx, tag, deliveries)
	}
	return err
}

// release gives back what is held, oldest first, and waits until the queue has it.
// It closes the channels, since a nack would send a message to the end of a
// quorum queue that has no delivery limit.
func (r *reader) release(ctx context.Context) {
	for _, c := range r.channels {
		before, err := topology.Inspect(ctx, r.session, r.queue)
		c.Close(ctx)
		if err == nil && c.taken > 0 {
			r.awaitDepth(ctx, before.Messages+c.taken)
		}
	}
}

func (r *reader) awaitDepth(ctx context.Context, depth int) {
	ctx, cancel := context.WithTimeout(ctx, returnTime)
	defer cancel()
	for pauses := task.Backoff(time.Millisecond, quietPeriod); ; {
		q, err := topology.Inspect(ctx, r.session, r.queue)
		if err != nil || q.Messages >= depth || !task.Sleep(ctx, pauses.NextBackOff()) {
			return
		}
	}
}
