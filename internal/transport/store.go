package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// A quorum queue deletes a message that comes back to it more than 20 times,
// whether or not anyone touched it. So before that a message is renewed: a
// copy joins the end of its queue, and the original is acked.
const (
	// RenewOnReturn is the delivery count from which a message is renewed instead of given back.
	RenewOnReturn = 15
	// RenewOnArrival is the count from which it is renewed unseen, since a crash
	// would give it back too. Queues known to dead-letter need none of that.
	RenewOnArrival = 17
)

// Worn reports whether a delivery has come back to its queue at least limit
// times, and the queue's delivery limit is Springhare's to deal with.
func Worn(d *amqp.Delivery, queue topology.Traits, limit int) bool {
	return !queue.OwnLimit && wire.DeliveryCount(d) >= limit
}

func (r *rabbit) Park(ctx context.Context, queue string, d *amqp.Delivery, why wire.Failure) error {
	return r.store(ctx, wire.ParkingQueue(queue), wire.Parked(d, why, r.FrameSize()), func(s *link.Session) error {
		if own := r.topology.Queue(wire.ParkingQueue(queue)); !own.Empty() {
			return own.Declare(ctx, s)
		}
		return topology.EnsureParking(ctx, s, queue, r.topology.Traits(queue).Quorum)
	})
}

func (r *rabbit) Return(ctx context.Context, queue string, d *amqp.Delivery, origin wire.Origin, delay time.Duration) error {
	target, plan := queue, r.topology.Queue(queue)
	if delay > 0 {
		target, plan = wire.RetryQueue(queue, delay), topology.Retry(queue, delay)
	}
	return r.store(ctx, target, wire.Returning(d, origin), func(s *link.Session) error { return plan.Declare(ctx, s) })
}

// store sends m straight to a queue and awaits the confirm. If the queue turns
// out to be missing, it declares it and sends again.
func (r *rabbit) store(ctx context.Context, queue string, m amqp.Publishing, declare func(*link.Session) error) error {
	send := func() error {
		s := &publish.Send{Key: queue, Mandatory: true, Message: m, Timeout: r.publishing.Config.Template.SendTimeout}
		if err := r.publisher.Publish(ctx, s); err != nil {
			return err
		}
		return s.Wait(ctx)
	}
	err := send()
	if errors.Is(err, wire.ErrUnroutable) {
		if err = r.declareOnce(ctx, r.consuming, queue, declare); err == nil {
			err = send()
		}
	}
	if err != nil {
		return fmt.Errorf("store in queue %q: %w", queue, err)
	}
	return nil
}

// declareOnce lets the callers that miss the same thing at the same time share one declaration.
func (r *rabbit) declareOnce(ctx context.Context, l *link.Link, what string, declare func(*link.Session) error) error {
	for {
		var mine bool
		shared := r.declaring.DoChan(what, func() (any, error) {
			mine = true
			return nil, retrying(ctx, l, declare)
		})
		select {
		case result := <-shared:
			cutShort := errors.Is(result.Err, context.Canceled) || errors.Is(result.Err, context.DeadlineExceeded)
			if mine || !cutShort { // another caller's deadline says nothing about this one's
				return result.Err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
