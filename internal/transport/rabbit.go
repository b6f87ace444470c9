package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/frames"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// rabbit is the transport to a real broker. It publishes and consumes on
// separate connections, since a resource alarm stops the broker from reading
// a connection that has published, acks included.
type rabbit struct {
	publishing, consuming, raw *link.Link
	publisher                  *publish.Publisher
	topology                   *topology.Registry
	routes, exits, copies      checkCache // of delay queues and of delayed sends' keys on publishing, and of the rest on consuming
	forwarders                 *forwarders
	readingNotes               chan struct{}
	frameSize                  atomic.Int64 // as last seen
}

// New returns a transport to RabbitMQ. It sets the Role and Prepare of options itself.
func New(options link.Options, registry *topology.Registry) Transport {
	r := &rabbit{topology: registry, readingNotes: make(chan struct{}, 1)}
	r.forwarders = newForwarders(r, logs.NewThrottle(options.Log))
	r.frameSize.Store(wire.DefaultFrameSize)
	options.Spool, options.Budget = new(frames.Spool), link.NewBudget()
	registry.IsolateOn(spareConnection(options))

	options.Role, options.Prepare = "publishing", func(ctx context.Context, s *link.Session) error {
		r.frameSize.Store(int64(s.FrameSize()))
		r.forwarders.start()
		s.AwaitUnblocked(ctx) // a later try must not keep its turn through an alarm
		return registry.InTurn(ctx, func() error { return registry.Shared().Declare(ctx, s) })
	}
	r.publishing = link.New(options)
	r.publishing.MaxChannels, r.publishing.Forwarder = publish.MaxChannels, forwarderTag
	r.publisher = publish.New(r.publishing)

	options.Role, options.Prepare = "raw", func(context.Context, *link.Session) error { return nil }
	r.raw = link.New(options)
	r.raw.WholeBodies = true

	options.ReceiveOnly = true
	options.Role, options.Prepare = "consuming", func(ctx context.Context, s *link.Session) error {
		return registry.Exclusive().Declare(ctx, s)
	}
	r.consuming = link.New(options)
	return r
}

func (r *rabbit) Start(ctx context.Context) error {
	if err := start(ctx, r.publishing); err != nil || r.topology.Exclusive().Empty() {
		return err
	}
	return start(ctx, r.consuming)
}

func (r *rabbit) Connect(ctx context.Context) (bool, error) {
	if r.consuming.Status().Connects == 0 {
		if err := start(ctx, r.consuming); err != nil {
			return false, err
		}
	}
	return r.consuming.Config.FailFast || r.consuming.Outage() == nil, nil
}

func (r *rabbit) Close(ctx context.Context) error {
	err := r.forwarders.stop(ctx)
	// The consuming connection goes last: its exclusive queues may be where sends are bound.
	err = errors.Join(err, r.publisher.Close(ctx))
	farewell, cancel := task.Reserve(ctx, time.Second/2)
	defer cancel()
	r.consuming.Close(farewell)
	r.raw.Close(farewell)
	return err
}

func (r *rabbit) Connections() []link.Status {
	all := []link.Status{r.publishing.Status()}
	for _, l := range [...]*link.Link{r.consuming, r.raw} {
		if status := l.Status(); status.Opened {
			all = append(all, status)
		}
	}
	return all
}

func (r *rabbit) Publish(ctx context.Context, s *publish.Send) error {
	r.steerPartitioned(s)
	if s.Delay > 0 {
		return r.publishDelayed(ctx, s)
	}
	return r.publisher.Publish(ctx, s)
}

func (r *rabbit) FrameSize() int { return int(r.frameSize.Load()) }

func (r *rabbit) Session(ctx context.Context) (*link.Session, error) {
	return r.withTopology(ctx, r.consuming)
}

func (r *rabbit) RawSession(ctx context.Context) (*link.Session, error) {
	return r.withTopology(ctx, r.raw)
}

// withTopology returns a session of l once the publishing connection has declared the topology.
func (r *rabbit) withTopology(ctx context.Context, l *link.Link) (*link.Session, error) {
	if r.publishing.Status().Connects == 0 {
		if _, err := r.publishing.Session(ctx); err != nil {
			return nil, err
		}
	}
	return l.Session(ctx)
}

// retrying runs fn on a session of l, and again on the next if the connection fails under it.
func retrying(ctx context.Context, l *link.Link, fn func(*link.Session) error) error {
	for {
		session, err := l.Session(ctx)
		if err != nil {
			return err
		}
		if err := fn(session); err == nil || wire.Refusal(err) || session.Alive() {
			return err
		}
	}
}

// retryingFewTimes is retrying for calls over which the broker may close the
// connection, which others share. The third time that it does, they are refused.
func retryingFewTimes(ctx context.Context, l *link.Link, fn func(*link.Session) error) error {
	var refusal error
	left := 3
	err := retrying(ctx, l, func(session *link.Session) error {
		err := fn(session)
		if wire.Code(err) == amqp.InternalError {
			if left--; left == 0 {
				refusal = fmt.Errorf("%w, by closing the connection each time, as it does over a long name that is not ASCII: %w", wire.ErrRefused, err)
				return nil
			}
		}
		return err
	})
	return cmp.Or(refusal, err)
}
