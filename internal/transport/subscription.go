package transport

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// A broker's channel holds back settlements for a quorum queue while
// uncommittedLimit of them are still being committed, and forgets those if it
// is closed. Starting or cancelling a consumer waits for the commit. Where
// neither is possible, closing allows commitTime.
const (
	uncommittedLimit = 32
	commitTime       = 400 * time.Millisecond
)

// departureTime bounds the wait for a queue to notice that its consumer has gone.
const departureTime = 2 * time.Second

type subscription struct {
	consumer   Consumer
	queue      topology.Traits
	channel    *link.Channel
	tag        string // the listener's name, since it need only be unique on the channel
	deliveries <-chan amqp.Delivery
	life       context.Context
	roundTrip  time.Duration

	// uncommitted counts the settlements sent since the last wait for a commit.
	uncommitted atomic.Int64

	mu        sync.Mutex // serialises the channel's synchronous calls
	cancelled bool
	outranked bool
}

func (r *rabbit) subscribe(ctx context.Context, session *link.Session, c Consumer) (*subscription, error) {
	channel, err := session.OpenFor(ctx, c.Name+"\x00"+c.Queue)
	if err != nil {
		return nil, err
	}
	s := &subscription{
		consumer: c, queue: r.topology.Traits(c.Queue), channel: channel, tag: wire.Clip(c.Name, 200), life: channel.Watch(),
	}
	session.WillRestore(s.tag)
	err = channel.Call(ctx, func(ch *amqp.Channel) (err error) {
		asked := time.Now()
		if err := ch.Qos(c.Window, 0, false); err != nil {
			return err
		}
		s.roundTrip = time.Since(asked)
		s.deliveries, err = ch.Consume(c.Queue, s.tag, false, c.Settings.Exclusive, false, false, c.Arguments)
		return err
	})
	if err != nil {
		channel.Close(ctx)
		return nil, err
	}
	return s, nil
}

func (s *subscription) Deliveries() iter.Seq[[]amqp.Delivery] {
	return func(yield func([]amqp.Delivery) bool) {
		one := make([]amqp.Delivery, 1) // the client hands them over singly
		for one[0] = range s.deliveries {
			if s.channel.Session.Restore(&one[0]) && !yield(one) {
				return
			}
			clear(one)
		}
	}
}

func (s *subscription) Window() int              { return s.consumer.Window }
func (s *subscription) RoundTrip() time.Duration { return s.roundTrip }

func (s *subscription) Life() context.Context {
	if s.channel.Raw.IsClosed() {
		<-s.life.Done() // the news is on its way
	}
	return s.life
}

func (s *subscription) Settle(settlements []Settlement) {
	s.uncommitted.Add(int64(len(settlements)))
	if len(settlements) > 1 {
		s.channel.Session.Cork()
		defer s.channel.Session.Uncork()
	}
	for _, settlement := range settlements {
		if settlement.send(s.channel.Raw) != nil {
			return
		}
	}
}

func (s *subscription) Cancel(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uncommitted.Store(0)
	// A cancel that fails has closed the channel, which stops deliveries too.
	s.cancelled = s.channel.Call(ctx, func(ch *amqp.Channel) error { return ch.Cancel(s.tag, false) }) == nil
}

func (s *subscription) Outranked() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outranked = s.queue.Quorum // a classic queue does not act on it
}

func (s *subscription) Close(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uncommitted.Load() >= uncommittedLimit {
		s.awaitCommit(ctx)
	}
	// Closing hands the rest back too, but newer brokers count that as a failure.
	// Older ones do not, and lose the order over a nack.
	// If closing takes an outranked consumer's last message past the delivery limit,
	// RabbitMQ 4.2 keeps that consumer, and later makes it the active one for good.
	if (s.cancelled || s.outranked) && s.channel.Session.BrokerMajor() >= 4 {
		_ = s.channel.Raw.Nack(0, true, true)
	}
	// A quorum queue learns of a closed channel later than the client does, and
	// meanwhile gives the next consumer what is behind the messages that it returns.
	if s.cancelled || !s.queue.Quorum || s.queue.SingleActive || s.life.Err() != nil {
		s.channel.Close(ctx)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, departureTime)
	defer cancel()
	before, _ := topology.Inspect(ctx, s.channel.Session, s.consumer.Queue) // with no answer there is no wait
	s.channel.Close(ctx)
	awaitConsumers(ctx, s.channel.Session, s.consumer.Queue, before.Consumers-1)
}

func (s *subscription) awaitCommit(ctx context.Context) {
	if s.queue.Declared && s.queue.SingleActive && !s.cancelled {
		// A second consumer is sent nothing while the first is there.
		_ = s.channel.Call(ctx, func(ch *amqp.Channel) error { // if it fails, so has the channel
			if _, err := ch.Consume(s.consumer.Queue, s.tag+"-2", false, false, false, false, s.consumer.Arguments); err != nil {
				return err
			}
			return ch.Cancel(s.tag+"-2", false)
		})
		return
	}
	ctx, cancel := task.Either(ctx, s.life)
	defer cancel()
	task.Sleep(ctx, commitTime)
}
