package transport

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

func (r *rabbit) Subscribe(ctx context.Context, c Consumer) (Subscription, error) {
	if c.Partition != "" {
		c.Queue, c.Name = c.Partition, wire.Clip(c.Name, 60)+"@"+c.Member
	}
	var sub *subscription
	err := retrying(ctx, r.consuming, func(session *link.Session) error {
		if c.Declare {
			if err := r.topology.Queue(c.Queue).Declare(ctx, session); err != nil {
				return err
			}
		}
		if !c.Succeeds.IsZero() {
			awaitVacancy(ctx, session, c.Queue, c.Succeeds)
		}
		return r.withQueue(ctx, session, c.Queue, func() (err error) {
			sub, err = r.subscribe(ctx, session, c)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return sub, nil
}

func (r *rabbit) Inspect(ctx context.Context, queue string) (amqp.Queue, error) {
	session, err := r.consuming.Session(ctx)
	if err != nil {
		return amqp.Queue{}, err
	}
	return topology.Inspect(ctx, session, queue)
}

// awaitVacancy waits until a queue has no consumer, or until the broker must have
// missed the heartbeats of one that was lost: it holds the oldest messages till then.
func awaitVacancy(ctx context.Context, session *link.Session, queue string, lost time.Time) {
	ctx, cancel := context.WithDeadline(ctx, lost.Add(3*session.Heartbeat()+time.Second))
	defer cancel()
	awaitConsumers(ctx, session, queue, 0)
}

// awaitConsumers waits until a queue has at most that many, or cannot be asked.
func awaitConsumers(ctx context.Context, session *link.Session, queue string, most int) {
	for pauses := task.Backoff(time.Millisecond, 100*time.Millisecond); most >= 0; task.Sleep(ctx, pauses.NextBackOff()) {
		if q, err := topology.Inspect(ctx, session, queue); err != nil || q.Consumers <= most {
			return
		}
	}
}

// withQueue runs use, and once more after bringing back a queue of the service's that is missing.
func (r *rabbit) withQueue(ctx context.Context, session *link.Session, queue string, use func() error) error {
	err := topology.Missing(use())
	if !errors.Is(err, wire.ErrNoQueue) {
		return err
	}
	plan := r.topology.Queue(queue)
	if plan.Empty() {
		return err
	}
	if err := plan.Declare(ctx, session); err != nil {
		return err
	}
	return topology.Missing(use())
}

func (r *rabbit) Get(ctx context.Context, queue string) (*amqp.Delivery, func(context.Context, Verdict) error, error) {
	var (
		channel  *link.Channel
		letGo    func()
		delivery amqp.Delivery
		found    bool
	)
	get := func(session *link.Session) error {
		err := r.copies.every(ctx, session, time.Hour, check{"refuse a stream", queue}, func() error { return topology.RefuseStream(ctx, session, queue) })
		if err != nil {
			return err
		}
		if channel, letGo, err = session.Hold(ctx); err != nil {
			return err
		}
		err = channel.Call(ctx, func(ch *amqp.Channel) (err error) {
			delivery, found, err = ch.Get(queue, false)
			return err
		})
		if err != nil || !found {
			letGo()
		}
		return err
	}
	err := link.WithinLimit(ctx, r.Session, func(s *link.Session) error {
		return r.withQueue(ctx, s, queue, func() error { return get(s) })
	})
	if err != nil {
		return nil, nil, err
	}
	if !found {
		channel.Release(ctx)
		return nil, nil, nil
	}
	return &delivery, func(ctx context.Context, verdict Verdict) error {
		defer letGo()
		if err := (Settlement{delivery.DeliveryTag, verdict}).send(channel.Raw); err != nil {
			channel.Close(ctx)
			return errors.Join(wire.ErrDisconnected, err)
		}
		channel.Release(ctx)
		return nil
	}, nil
}
