package topology

import (
	"context"
	"errors"
	"fmt"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// Prepare makes sure that a listener can read its queue, and that its failures
// have somewhere to go. It declares the queues of retry.delays, and leaves a
// parking queue for the first failure if it may be declared then. The error lists
// all that is missing. The warnings are about what works, but perhaps not as meant.
func (r *Registry) Prepare(ctx context.Context, s *link.Session, l Listening) (warnings []string, err error) {
	return verification{registry: r, session: s, Listening: l, declares: !r.Traits(l.Queue).Temporary}.run(ctx)
}

// Verify is [Registry.Prepare], except that it declares nothing.
func (r *Registry) Verify(ctx context.Context, s *link.Session, l Listening) (warnings []string, err error) {
	return verification{registry: r, session: s, Listening: l}.run(ctx)
}

// verification is one call of Prepare or Verify.
type verification struct {
	Listening
	registry *Registry
	session  *link.Session
	declares bool

	unmet    UnmetError
	warnings []string
}

func (v verification) run(ctx context.Context) ([]string, error) {
	v.unmet.Listening = v.Listening
	if err := checkName(v.session, v.Queue); err != nil {
		v.unmet.conflict(err.Error())
		return nil, &v.unmet
	}
	for _, step := range []func(context.Context) error{v.queue, v.lifetime, v.partitions, v.deadLetters, v.parking, v.retries} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("verify what queue %q needs: %w", v.Queue, err)
		}
	}
	if len(v.unmet.lacks) > 0 {
		return v.warnings, &v.unmet
	}
	return v.warnings, nil
}

func (v *verification) traits() Traits { return v.registry.Traits(v.Queue) }

// queue learns the type of the listener's queue, and refuses one that cannot do what the settings ask.
func (v *verification) queue(ctx context.Context) error {
	if v.traits().Temporary {
		return nil
	}
	kind, err := TypeOf(ctx, v.session, v.Queue)
	listed, _ := v.registry.listed(v.Queue)
	described := v.traits().Declared || givenArguments(asPartition(listed))[argQueueType] != nil
	switch {
	case forbidden(err):
		v.unmet.permission("read", v.Queue)
	case errors.Is(err, wire.ErrNoQueue) && v.registry.Queue(v.Queue).Empty():
		v.unmet.listenedQueue(v.registry)
	case err != nil && !wire.Refusal(err):
		return err
	case kind == "" && !described && cutsRefusal(v.session.Vhost(), v.Queue, roomInTypeOf):
		// Taken for classic, a quorum queue would delete messages at its delivery limit.
		v.unmet.conflict("its name is too long for the broker to say whether it is a quorum queue; give its type in the topology")
	case kind == Stream:
		v.unmet.conflict("it is a stream, which neither delivers a failed message again nor dead-letters it")
	case kind != "" && (kind == config.Quorum) != v.traits().Quorum:
		v.registry.note(v.Queue, func(f *finding) { f.kind = kind })
	}
	if v.Settings.Exclusive && v.traits().Quorum {
		v.unmet.conflict("it is a quorum queue, which ignores the listener's exclusive: true; " +
			"give the queue single-active-consumer: true instead, or type: classic")
	}
	return nil
}

// lifetime learns whether someone else's queue would go, with its messages, if the listener unsubscribed for a moment.
func (v *verification) lifetime(ctx context.Context) error {
	if t := v.traits(); t.Declared || t.Quorum || t.Temporary {
		return nil
	}
	autoDelete, err := autoDeletes(ctx, v.session, v.Queue)
	if err == nil {
		v.registry.note(v.Queue, func(f *finding) { f.autoDelete = autoDelete })
	}
	return err
}

// partitions compares the count with the broker's. The entrance of a partitioned queue is a quorum queue.
func (v *verification) partitions(ctx context.Context) error {
	traits, count := v.traits(), len(v.registry.Partitions(v.Queue))
	if count == 0 && (traits.Declared || !traits.Quorum) {
		return nil
	}
	actual, err := PartitionCount(ctx, v.session, v.Queue)
	if err != nil {
		return err
	}
	if actual > 0 && actual != count {
		v.unmet.conflict(countError(actual, count).Error())
	}
	if count == 0 || (actual > 0 && actual != count) {
		return nil
	}
	needs := partitionNeeds(v.Queue, count)
	if !traits.Declared {
		for _, partition := range v.registry.Partitions(v.Queue) {
			if err := v.exists(ctx, partition, false); err != nil {
				return err
			}
		}
	}
	member, members := needs.Private[0]+"any", wire.MembersExchange(v.Queue)
	return v.permissions(ctx, Needs{Configure: []string{member}, Write: []string{member, members}, Read: []string{member, members}})
}

// deadLetters looks for the dead-letter exchange that the topology names. If it
// is missing, a reject would delete the message, so the listener parks instead.
func (v *verification) deadLetters(ctx context.Context) error {
	rejects := v.Settings.Recoverer == config.RecovererReject
	if q, _ := v.registry.listed(v.Queue); rejects && v.traits().Declared && comesWithParking(q) {
		v.warnings = append(v.warnings, fmt.Sprintf("rejected messages go to %q, since the arguments of a quorum queue of the topology "+
			"beat any policy; to use a policy's dead-letter exchange, name it as the queue's x-dead-letter-exchange", wire.ParkingQueue(v.Queue)))
	}
	err := v.registry.FindDeadLetters(ctx, v.session, v.Queue)
	switch {
	case !isAbsent(err):
		return err
	case rejects:
		v.unmet.add(err, byOwner)
	default:
		v.warnings = append(v.warnings, err.Error()+"; failed messages are parked instead")
	}
	return nil
}

// FindDeadLetters looks for the dead-letter exchange that the topology gives a
// queue, and keeps its [Traits] up to date. One that the user may not ask about is trusted.
func (r *Registry) FindDeadLetters(ctx context.Context, s *link.Session, queue string) error {
	q, _ := r.listed(queue)
	exchange, named := q.Arguments[argDeadLetterExchange].(string)
	if !named {
		return nil
	}
	what, err := fmt.Sprintf("exchange %q", exchange), InspectExchange(ctx, s, exchange)
	if key, _ := q.Arguments[argDeadLetterKey].(string); exchange == "" && key != "" {
		what, err = fmt.Sprintf("queue %q", key), QueueExists(ctx, s, key)
	}
	if err != nil && !wire.Refusal(err) {
		return err
	}
	r.note(q.Name, func(f *finding) { f.deadEnd = isAbsent(err) })
	if isAbsent(err) {
		return lack{"the dead-letter " + what + " does not exist", wire.ErrNoExchange}
	}
	return nil
}

func (v *verification) parking(ctx context.Context) error {
	if !v.parks(v.traits()) {
		return nil
	}
	before := len(v.unmet.lacks)
	err := v.exists(ctx, wire.ParkingQueue(v.Queue), true)
	if err == nil {
		err = v.permissions(ctx, Needs{Write: []string{DefaultExchange}})
	}
	v.unmet.cannotPark = len(v.unmet.lacks) > before
	return err
}

func (v *verification) retries(ctx context.Context) error {
	delays := v.registry.retryDelays(v.Listening)
	if len(delays) == 0 {
		return nil
	}
	for _, delay := range delays {
		q := RetryQueue(v.Queue, delay, false)
		if v.declares {
			if err := EnsureRetry(ctx, v.session, v.Queue, q); err != nil && !forbidden(err) && !errors.Is(err, ErrUnavailable) {
				return err
			}
		}
		if err := v.exists(ctx, q.Name, !v.declares); err != nil {
			return err
		}
	}
	return v.permissions(ctx, Needs{Write: []string{DefaultExchange}})
}

// exists notes a queue that is missing, unless it will do that it can be declared later.
func (v *verification) exists(ctx context.Context, queue string, orLater bool) error {
	err := QueueExists(ctx, v.session, queue)
	switch {
	case forbidden(err):
		v.unmet.permission("read", queue)
		return nil
	case errors.Is(err, ErrUnavailable):
		return nil // it is there, and a copy is tried until it is stored
	case !errors.Is(err, wire.ErrNoQueue):
		return err
	}
	if orLater {
		if allowed, err := MayConfigure(ctx, v.session, queue); allowed || err != nil {
			return err
		}
	}
	v.unmet.add(lack{fmt.Sprintf("the queue %q does not exist, and this service may not declare it", queue), wire.ErrNoQueue}, byApply)
	return nil
}

func (v *verification) permissions(ctx context.Context, needs Needs) error {
	for _, kind := range []struct {
		name  string
		on    []string
		probe func(context.Context, *link.Session, string) (bool, error)
	}{{"configure", needs.Configure, MayConfigure}, {"write", needs.Write, MayWrite}, {"read", needs.Read, mayRead}} {
		for _, name := range kind.on {
			allowed, err := kind.probe(ctx, v.session, name)
			if err != nil {
				return err
			}
			if !allowed {
				v.unmet.permission(kind.name, name)
			}
		}
	}
	return nil
}
