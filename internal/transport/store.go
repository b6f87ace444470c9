package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// deathRoom is what dead-lettering may add to the headers of a copy.
const deathRoom = 2560

func (r *rabbit) Park(ctx context.Context, queue string, d *amqp.Delivery, why wire.Failure) error {
	parking := wire.ParkingQueue(queue)
	return r.store(ctx, parking, func(ctx context.Context, session *link.Session) error {
		err := r.sendCopy(ctx, session, parking, wire.Parked(d, why, r.FrameSize()), func() error {
			if own := r.topology.Queue(parking); !own.Empty() {
				return own.Declare(ctx, session)
			}
			return topology.EnsureParking(ctx, session, queue, r.topology.Traits(queue).Quorum)
		})
		if err != nil {
			return err
		}
		return r.copies.awaitSaved(ctx, session, parking)
	})
}

func (r *rabbit) Return(ctx context.Context, queue string, d *amqp.Delivery, origin wire.Origin, delay time.Duration) error {
	m := wire.Returning(d, origin)
	if size, limit := wire.HeaderSize(&m), r.FrameSize()-deathRoom; size > limit {
		return fmt.Errorf("%w: the headers take %d bytes, and the limit for a retry is %d", wire.ErrInvalid, size, limit)
	}
	// The caller has other ways to retry, so it is not kept waiting for the broker.
	if err := r.publisher.Obstacle(); err != nil {
		return fmt.Errorf("%w: %w", wire.ErrNotSent, err)
	}
	if delay <= 0 { // the copy is as safe as the original, whose queue it shares
		return r.store(ctx, queue, func(ctx context.Context, session *link.Session) error {
			return r.sendCopy(ctx, session, queue, m, func() error { return r.topology.Queue(queue).Declare(ctx, session) })
		})
	}
	return r.retry(ctx, queue, m, delay)
}

// retry stores m, which joins queue after delay.
func (r *rabbit) retry(ctx context.Context, queue string, m amqp.Publishing, delay time.Duration) error {
	if topology.HighPriority(m.Priority) {
		// A user who is refused this queue may have been given the ordinary one.
		if err := r.storeRetry(ctx, queue, topology.RetryQueue(queue, delay, true), m); !errors.Is(err, wire.ErrRefused) {
			return err
		}
	}
	return r.storeRetry(ctx, queue, topology.RetryQueue(queue, delay, false), m)
}

func (r *rabbit) storeRetry(ctx context.Context, queue string, retry config.Queue, m amqp.Publishing) error {
	return r.useRetryQueue(ctx, queue, retry, func(ctx context.Context, session *link.Session, declare func() error) error {
		r.copies.renewLease(ctx, session, retry)
		return r.sendCopy(ctx, session, retry.Name, m, declare)
	})
}

func (r *rabbit) PrepareReturn(ctx context.Context, queue string, delay time.Duration) error {
	if delay <= 0 {
		return nil
	}
	return r.useRetryQueue(ctx, queue, topology.RetryQueue(queue, delay, false), func(_ context.Context, _ *link.Session, declare func() error) error {
		return declare()
	})
}

// useRetryQueue sees to the way back from retry to queue, runs use, and waits until
// the broker has saved both queues. If retry may be missing, use declares it.
func (r *rabbit) useRetryQueue(ctx context.Context, queue string, retry config.Queue, use func(context.Context, *link.Session, func() error) error) error {
	ready := topology.RetryReadyQueue(queue).Name
	return r.store(ctx, retry.Name, func(ctx context.Context, session *link.Session) error {
		err := r.copies.every(ctx, session, routeRecheck, check{provideQueue, ready}, func() error {
			if r.forwardRetries(ctx, session, queue) {
				return nil
			}
			if err := topology.EnsureRetryReady(ctx, session, queue); err != nil {
				return unlessHidden(err)
			}
			r.copies.markNew(ready)
			r.forwarders.add(source{retrying: queue})
			return nil
		})
		if err == nil {
			err = use(ctx, session, func() error { return topology.EnsureRetry(ctx, session, queue, retry) })
		}
		if err != nil {
			return err
		}
		return r.copies.awaitSaved(ctx, session, retry.Name, ready)
	})
}

// forwardRetries starts a forwarder for queue's retries if they have a ready queue, and reports whether they do.
func (r *rabbit) forwardRetries(ctx context.Context, session *link.Session, queue string) bool {
	from := source{retrying: queue}
	_, err := topology.Inspect(ctx, session, from.queue())
	if err == nil || errors.Is(err, topology.ErrUnavailable) {
		r.forwarders.add(from)
		return true
	}
	return false
}

// store runs the steps that put a copy in queue, all within one storeTimeout.
// They get the consuming connection, with which the original is lost or kept.
func (r *rabbit) store(ctx context.Context, queue string, steps func(context.Context, *link.Session) error) error {
	ctx, cancel := task.Within(ctx, r.storeTimeout())
	defer cancel()
	session, err := r.consuming.Session(ctx)
	if err == nil {
		err = steps(ctx, session)
	}
	if err != nil {
		return fmt.Errorf("store in queue %q: %w", queue, markRefusal(err))
	}
	return nil
}

// storeTimeout is send-timeout, with time besides for a new queue to be saved.
func (r *rabbit) storeTimeout() time.Duration {
	if limit := r.publishing.Config.Template.SendTimeout; limit > 0 {
		return limit + saveTime
	}
	return 0
}

// sendCopy sends m straight to a queue and awaits the confirm. If the queue
// turns out to be missing, it declares it and sends again.
func (r *rabbit) sendCopy(ctx context.Context, session *link.Session, queue string, m amqp.Publishing, declare func() error) error {
	send := func() error { return r.sendAndWait(ctx, &publish.Send{Key: queue, Mandatory: true, Message: m}) }
	if err := send(); !errors.Is(err, wire.ErrUnroutable) {
		return err
	}
	err := r.copies.every(ctx, session, 0, check{"declare", queue}, func() error {
		r.copies.markNew(queue)
		return declare()
	})
	if err != nil {
		return err
	}
	return send()
}

func (r *rabbit) sendAndWait(ctx context.Context, s *publish.Send) error {
	if err := r.publisher.Publish(ctx, s); err != nil {
		return err
	}
	return s.Wait(ctx)
}

// markRefusal makes the broker's refusal of a declaration a [wire.ErrRefused].
func markRefusal(err error) error {
	code := wire.Code(err)
	if (code == amqp.AccessRefused || code == amqp.PreconditionFailed) && !errors.Is(err, wire.ErrRefused) {
		return fmt.Errorf("%w: %w", wire.ErrRefused, err)
	}
	return err
}
