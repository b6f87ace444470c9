// Package transport is the seam between the template and listeners above, and
// the broker below. The test kit replaces what is below it, and nothing else.
package transport

import (
	"context"
	"iter"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// Transport moves messages. Every method ends with its context.
type Transport interface {
	// Start connects and declares the topology.
	Start(ctx context.Context) error
	// Close waits for open sends and disconnects.
	Close(ctx context.Context) error
	// Connections returns the state of those in use.
	Connections() []link.Status

	// Publish accepts a send. After a nil error the send gets an outcome.
	Publish(ctx context.Context, s *publish.Send) error
	// FrameSize returns the room for one message's properties and headers.
	FrameSize() int

	// Connect opens the consuming connection, on the terms of Start. It
	// reports false if it has left an absent broker to the background.
	Connect(ctx context.Context) (bool, error)
	// Prepare waits for a connection, and makes sure that a listener can read its
	// queue and that its failures have somewhere to go. Call it before the first
	// Subscribe, and read the queue's traits afterwards. See [topology.Pending] for its error.
	Prepare(ctx context.Context, l topology.Listening) error
	// Subscribe waits for a connection and starts a consumer.
	Subscribe(ctx context.Context, c Consumer) (Subscription, error)
	// Inspect returns how many messages are ready in a queue, and how many consumers it has.
	Inspect(ctx context.Context, queue string) (amqp.Queue, error)
	// Get fetches one message, or nil if there is none. The caller settles it once.
	Get(ctx context.Context, queue string) (d *amqp.Delivery, settle func(context.Context, Verdict) error, err error)

	// HasDeadLetters reports whether the dead-letter exchange that the topology
	// gives queue exists now. If it does not, a reject deletes the message.
	HasDeadLetters(ctx context.Context, queue string) (bool, error)
	// Park stores a copy of d in the parking queue of queue.
	Park(ctx context.Context, queue string, d *amqp.Delivery, why wire.Failure) error
	// PrepareReturn does ahead of time what the first Return with this delay would wait for.
	PrepareReturn(ctx context.Context, queue string, delay time.Duration) error
	// Return stores a copy of d, marked with origin, that joins the end of queue after delay.
	Return(ctx context.Context, queue string, d *amqp.Delivery, origin wire.Origin, delay time.Duration) error
	// PutNote keeps a note about messages of queue for six hours.
	PutNote(ctx context.Context, queue string, note Note) error
	// Notes returns those of a kind about messages of queue, and removes those that remove, unless nil, asks for.
	Notes(ctx context.Context, queue, kind string, remove func(Note) bool) ([]Note, error)

	// Session waits for the consuming connection, on which administration is
	// done because no resource alarm blocks it. Nothing may be published on it.
	Session(ctx context.Context) (*link.Session, error)
	// RawSession waits for a connection that is for raw channels alone, so that
	// what is done on them harms no send and no listener.
	RawSession(ctx context.Context) (*link.Session, error)
}

// Consumer describes a subscription.
type Consumer struct {
	Queue string
	// Partition, if set, is the partition of Queue to read, as this Member of those that share them.
	Partition, Member string
	// Name labels the consumer in the broker's tools.
	Name      string
	Window    int
	Settings  *config.Listener
	Arguments amqp.Table
	// Declare declares the queue first, even if it exists, since it may be new to the topology.
	Declare bool
	// Succeeds, unless zero, is when a consumer was lost that this one must not
	// overtake. It then waits for the broker to notice that loss too.
	Succeeds time.Time
}

// NoWindow is the window of a subscription that has no limit.
const NoWindow = math.MaxInt32

// Subscription is one consumer on a channel of its own. Its delivery tags rise.
type Subscription interface {
	// Deliveries yields those that arrive together, in a slice that it may reuse.
	// It ends after a cancel, by either side, and with the channel.
	Deliveries() iter.Seq[[]amqp.Delivery]
	// Window returns how many deliveries may be unsettled, which may be [NoWindow].
	Window() int
	// Life ends, with the cause, when the channel closes. Asked for after
	// Deliveries has ended, it is live only if the consumer was cancelled.
	Life() context.Context
	// RoundTrip returns how long the broker took to answer while subscribing.
	RoundTrip() time.Duration
	// Settle sends the settlements in one write. A failure ends Life.
	Settle(settlements []Settlement)
	// Cancel stops new deliveries.
	Cancel(ctx context.Context)
	// Outranked tells a single active consumer that one of a higher priority waits for its place.
	Outranked()
	// Close hands back the unsettled deliveries and closes the channel.
	Close(ctx context.Context)
}

// Verdict is what the broker is told about a delivery.
type Verdict uint8

// The verdicts. Newer brokers count a Requeue against the delivery limit, and not a HandBack.
const (
	Ack        Verdict = iota
	AckThrough         // this delivery and every unsettled one before it
	Requeue            // it failed
	HandBack           // it was not started
	Reject             // dead-letter it, or drop it
)

// Settlement is a verdict on a delivery.
type Settlement struct {
	Tag     uint64
	Verdict Verdict
}

func (s Settlement) send(ch *amqp.Channel) error {
	switch s.Verdict {
	case Ack, AckThrough:
		return ch.Ack(s.Tag, s.Verdict == AckThrough)
	case HandBack:
		return ch.Nack(s.Tag, false, true)
	default:
		return ch.Reject(s.Tag, s.Verdict == Requeue)
	}
}
