package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// What was found on the broker is trusted to stay there this long, unless something shows otherwise.
	destinationRecheck = 10 * time.Second
	routeRecheck       = time.Minute
	exitRecheck        = time.Hour

	provideQueue = "provide queue"
)

// publishDelayed accepts a send that has a delay, and redirects it to the delay queues of its exchange.
func (r *rabbit) publishDelayed(ctx context.Context, s *publish.Send) error {
	for _, name := range [...]string{"CC", "BCC"} {
		if _, ok := s.Message.Headers[name]; ok {
			return fmt.Errorf("%w: a delayed message cannot have a %s header; send it once for each key", wire.ErrInvalid, name)
		}
	}
	due := time.Now().Add(s.Delay)
	ctx, cancel := s.Within(ctx)
	defer cancel()
	route := topology.DelayRoute{Exchange: s.Exchange, High: topology.HighPriority(s.Message.Priority), Optional: !s.Mandatory}.After(s.Delay)
	err := retryingFewTimes(ctx, r.publishing, func(session *link.Session) (err error) {
		if err = r.checkDestination(ctx, session, s); err == nil && s.Exchange == "" {
			route.Partitioned, err = r.isPartitioned(ctx, session, s.Key)
		}
		return err
	})
	if err != nil {
		return notSent(err)
	}
	headers := maps.Clone(s.Message.Headers)
	maps.DeleteFunc(headers, func(name string, _ any) bool { return wire.Bookkeeping(name) })
	s.Message.Headers = wire.Delayed(headers, s.Key, due)
	s.Exchange, s.Mandatory = route.Steer(s.Message.Headers), true
	return r.publishAlong(ctx, route, s)
}

// checkDestination finds the faults that need not wait until s is due.
func (r *rabbit) checkDestination(ctx context.Context, session *link.Session, s *publish.Send) error {
	if s.Exchange != "" {
		return r.routes.every(ctx, session, destinationRecheck, check{"find exchange", s.Exchange}, func() error {
			return unlessHidden(topology.InspectExchange(ctx, session, s.Exchange))
		})
	}
	if !s.Mandatory {
		return nil
	}
	return r.routes.every(ctx, session, destinationRecheck, check{"find queue", s.Key}, func() error {
		_, err := topology.Inspect(ctx, session, s.Key)
		switch {
		case errors.Is(err, wire.ErrNoQueue):
			return wire.ErrUnroutable
		case errors.Is(err, topology.ErrUnavailable): // it may be back by then
			return nil
		}
		return unlessHidden(err)
	})
}

// isPartitioned asks the broker about a queue that the topology does not list. It does so seldom, since a miss is logged.
func (r *rabbit) isPartitioned(ctx context.Context, session *link.Session, queue string) (bool, error) {
	if r.topology.Lists(queue) {
		return r.topology.PartitionExchange(queue) != "", nil
	}
	found := check{"found partitions", queue}
	err := r.exits.every(ctx, session, exitRecheck, check{"find partitions", queue}, func() error {
		count, err := topology.PartitionCount(ctx, session, queue)
		if count > 0 {
			r.exits.markFresh(session, found, 2*exitRecheck)
		}
		return err
	})
	return r.exits.isFresh(session, found), err
}

// unlessHidden drops the error of asking about what this user or connection may
// not see. That is taken to exist.
func unlessHidden(err error) error {
	if code := wire.Code(err); code == amqp.AccessRefused || code == amqp.ResourceLocked {
		return nil
	}
	return err
}

// publishAlong accepts a send that is steered along route, once that exists. If
// some of its queues are new, the send has its outcome by the return.
func (r *rabbit) publishAlong(ctx context.Context, route topology.DelayRoute, s *publish.Send) error {
	sent := false
	err := retryingFewTimes(ctx, r.publishing, func(session *link.Session) error {
		unsaved, err := r.provideRoute(ctx, session, route)
		if err == nil {
			err = r.claimExit(ctx, session, route, s.Key)
		}
		if err != nil || (len(unsaved) == 0 && !sent) {
			return err
		}
		// It is sent before the wait, so that its delay runs meanwhile.
		err = r.sendAndWait(ctx, &publish.Send{
			Exchange: s.Exchange, Key: s.Key, Mandatory: true, Message: s.Message, Borrowed: s.Borrowed, Batchable: s.Batchable,
		})
		if sent = sent || err == nil; err != nil {
			return err
		}
		return r.routes.awaitSaved(ctx, session, unsaved...)
	})
	switch {
	case err != nil && sent:
		return fmt.Errorf("%w: its delay queue is new, and the broker had not saved it yet: %w", wire.ErrUnconfirmed, err)
	case err != nil:
		return notSent(err)
	case sent:
		s.Begin()
		s.Finish(nil, nil)
		return nil
	}

	onDone := s.OnDone
	s.OnDone = func(err error) {
		if routeBroken(err) { // someone has deleted part of it
			r.routes.invalidate()
		}
		if onDone != nil {
			onDone(err)
		}
	}
	return r.publisher.Publish(ctx, s)
}

// holdUntil stores m in the queues of route, to be sent with key at due, and waits until it is safe.
func (r *rabbit) holdUntil(ctx context.Context, route topology.DelayRoute, key string, m amqp.Publishing, due time.Time) error {
	m.Headers = wire.Delayed(m.Headers, key, due)
	return r.hold(ctx, route, route.Steer(m.Headers), key, m)
}

// hold sends a steered message to an exchange of route, and waits until it is safe.
func (r *rabbit) hold(ctx context.Context, route topology.DelayRoute, entry, key string, m amqp.Publishing) error {
	ctx, cancel := task.Within(ctx, r.storeTimeout())
	defer cancel()
	send := func() error {
		s := &publish.Send{Exchange: entry, Key: key, Mandatory: true, Message: m}
		if err := r.publishAlong(ctx, route, s); err != nil {
			return err
		}
		return s.Wait(ctx)
	}
	if err := send(); !routeBroken(err) {
		return err
	}
	return send() // which first declares what is missing
}

// provideRoute declares what is missing of a route, sees to its forwarder, and
// returns those of its queues that the broker may not have saved yet.
func (r *rabbit) provideRoute(ctx context.Context, session *link.Session, route topology.DelayRoute) (unsaved []string, err error) {
	t, ready := route.Topology(), route.ReadyQueue()
	for _, e := range t.Exchanges {
		err := r.routes.every(ctx, session, routeRecheck, check{"provide exchange", e.Name}, func() error {
			if err := topology.InspectExchange(ctx, session, e.Name); !errors.Is(err, wire.ErrNoExchange) {
				return unlessHidden(err)
			}
			return topology.PlanOf(config.Topology{Exchanges: []config.Exchange{e}}).Declare(ctx, session)
		})
		if err != nil {
			return nil, err
		}
	}
	for _, q := range t.Queues {
		if q.Name != ready { // which its forwarder keeps in use
			r.routes.renewLease(ctx, session, q)
		}
		err := r.routes.every(ctx, session, routeRecheck, check{provideQueue, q.Name}, func() error {
			return r.provideDelayQueue(ctx, session, route, q)
		})
		if err != nil {
			return nil, err
		}
		if !r.routes.saved(session, q.Name) {
			unsaved = append(unsaved, q.Name)
		}
	}
	r.forwarders.add(source{route: topology.DelayRoute{Exchange: route.Exchange, High: route.High}})
	return unsaved, nil
}

// claimExit gives key an exit of its own. Once the broker has refused one, further keys do not ask.
func (r *rabbit) claimExit(ctx context.Context, session *link.Session, route topology.DelayRoute, key string) error {
	refused := check{"go without", route.Exchange}
	if r.exits.isFresh(session, refused) {
		return nil
	}
	return r.exits.every(ctx, session, exitRecheck, check{fmt.Sprintf("claim %q %t", route.Exchange, route.Optional), key}, func() error {
		exit, err := route.ClaimExit(ctx, session, key)
		if exit != nil {
			r.forwarders.running.Go(func() { r.bindExit(r.forwarders.life, session, route, *exit) })
		}
		if errors.Is(err, topology.ErrNoExit) || wire.Code(err) == amqp.AccessRefused {
			r.exits.markFresh(session, refused, exitRecheck)
		} else if !wire.Refusal(err) {
			return err
		}
		return nil
	})
}

// bindExit puts an exit to use once it is saved, which is before any message needs it.
// The send does not wait, but a stop does. If it fails, the key keeps to the shared exit until the next claim.
func (r *rabbit) bindExit(ctx context.Context, session *link.Session, route topology.DelayRoute, exit topology.Exit) {
	r.routes.markNew(exit.Destination)
	if exit.Found {
		r.readNotice(ctx, session, route, exit.Destination)
	}
	if r.routes.awaitSaved(ctx, session, exit.Destination) == nil && (!exit.Found || r.topology.Answers(ctx, exit.Destination)) {
		_ = exit.Bind(ctx, session)
	}
}

// readNotice counts a queue that was found as saved, unless the route has a notice. So the
// first delayed send of each process need not wait for queues that were saved long ago.
func (r *rabbit) readNotice(ctx context.Context, session *link.Session, route topology.DelayRoute, queue string) {
	if !r.routes.saved(session, queue) {
		if _, err := topology.Inspect(ctx, session, route.Notice().Name); wire.Refusal(err) {
			r.routes.markSaved(session, queue)
		}
	}
}

// provideDelayQueue declares q if it is missing.
func (r *rabbit) provideDelayQueue(ctx context.Context, session *link.Session, route topology.DelayRoute, q config.Queue) error {
	_, err := topology.Inspect(ctx, session, q.Name)
	if errors.Is(err, wire.ErrNoQueue) {
		r.routes.markNew(q.Name)
		if q.Name == route.ReadyQueue() {
			topology.Announce(ctx, session) // in case the process ends halfway
			defer topology.Announce(ctx, session)
		}
		return route.WithNotice(ctx, session, func() error { return queuePlan(q).Declare(ctx, session) })
	}
	if unlessHidden(err) != nil {
		return err
	}
	r.readNotice(ctx, session, route, q.Name)
	// It is bound again if the user may, since whoever declared it may have stopped halfway.
	return unlessHidden(topology.Binding{Binding: q.Bindings[0], Destination: q.Name}.Bind(ctx, session))
}

func queuePlan(q config.Queue) topology.Plan {
	return topology.PlanOf(config.Topology{Queues: []config.Queue{q}})
}

func routeBroken(err error) bool {
	return errors.Is(err, wire.ErrUnroutable) || errors.Is(err, wire.ErrNoExchange)
}

// notSent makes an outcome of what stopped a delayed send, unless it is one.
func notSent(err error) error {
	err = markRefusal(err)
	for _, outcome := range [...]error{
		wire.ErrInvalid, wire.ErrUnroutable, wire.ErrNoExchange, wire.ErrNacked, wire.ErrRefused, wire.ErrUnconfirmed, wire.ErrNotSent,
	} {
		if errors.Is(err, outcome) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", wire.ErrNotSent, err)
}
