package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// Declare carries out the plan. A refusal does not stop it: it declares what
// it can and returns every refusal. What exists and is not this user's to
// configure is used as it is.
func (p Plan) Declare(ctx context.Context, s *link.Session) error {
	var failed failures
	step := func(declare func() error) bool {
		if len(failed) > 0 && (ctx.Err() != nil || !s.Alive()) {
			return false
		}
		return failed.add(declare())
	}
	// absent are the names that could not be declared, and reused those that were not tried.
	absent, reused := map[string]bool{}, map[string]bool{}
	declare := func(name string, exists, create func() error) {
		absent[name] = !step(func() error {
			if p.reusing {
				if err := exists(); !isAbsent(err) {
					reused[name] = true
					return describe(err, "look for %q", name)
				}
			}
			return create()
		})
	}
	for _, e := range p.exchanges {
		declare(e.Name, func() error { return InspectExchange(ctx, s, e.Name) }, func() error { return p.declareExchange(ctx, s, e) })
	}
	// Parking queues go first, so that the application's own description of one prevails.
	for _, parking := range []bool{true, false} {
		for _, q := range p.queues {
			if IsParking(q.Name) == parking {
				declare(q.Name, func() error { return QueueExists(ctx, s, q.Name) }, func() error { return p.declareQueue(ctx, s, q) })
				absent[wire.PartitionExchange(q.Name)] = absent[q.Name]
			}
		}
	}
	for _, b := range p.bindings {
		step(func() error {
			err := p.run(ctx, s, "binding "+b.Identity(), false, b.Bind)
			if (isAbsent(err) && (absent[b.Exchange] || absent[b.Destination])) || (forbidden(err) && reused[b.Destination]) {
				return nil // its cause has been reported, or whoever made the destination bound it
			}
			return err
		})
	}
	return failed.orNil()
}

func (p Plan) declareExchange(ctx context.Context, s *link.Session, e config.Exchange) error {
	// Before RabbitMQ 4, an unknown type can close the connection.
	dangerous := strings.HasPrefix(e.Type, "x-") && !s.AtLeast(4, 0)
	err := p.run(ctx, s, "exchange "+e.Name, dangerous, func(ctx context.Context, s *link.Session) error {
		return declareExchange(ctx, s, e)
	})
	if forbidden(err) && InspectExchange(ctx, s, e.Name) == nil {
		return nil
	}
	return describe(err, "declare exchange %q", e.Name)
}

func declareExchange(ctx context.Context, s *link.Session, e config.Exchange) error {
	return call(ctx, s, e.Arguments, func(ch *amqp.Channel, args amqp.Table) error {
		return ch.ExchangeDeclare(e.Name, cmp.Or(e.Type, amqp.ExchangeDirect), !e.Transient, e.AutoDelete, e.Internal, false, args)
	})
}

func (p Plan) declareQueue(ctx context.Context, s *link.Session, q config.Queue) error {
	if q.Partitions > 0 {
		return describe(p.declarePartitioned(ctx, s, q), "declare the %d partitions of queue %q", q.Partitions, q.Name)
	}
	var err error
	if comesWithParking(q) {
		err = EnsureParking(ctx, s, q.Name, true)
	}
	var lacking []string
	if err == nil {
		// RabbitMQ 4.3 closes the connection over such a queue, unless its operator has allowed them.
		dangerous := q.Transient && !q.Exclusive && s.AtLeast(4, 3)
		err = p.run(ctx, s, "queue "+q.Name, dangerous, func(ctx context.Context, s *link.Session) (err error) {
			lacking, err = declareWithSafeguards(ctx, s, q)
			return err
		})
		if dangerous && wire.Code(err) == amqp.InternalError {
			err = fmt.Errorf("from RabbitMQ 4.3 a queue must be durable or exclusive: %w", err)
		}
	}
	unseen := forbidden(err) && QueueExists(ctx, s, q.Name) == nil
	if unseen {
		err = nil
	}
	if err == nil && p.registry != nil {
		p.registry.note(q.Name, func(f *finding) {
			f.brokersLimit = slices.Contains(lacking, argDeliveryLimit)
			f.differs = unseen || slices.ContainsFunc(lacking, func(name string) bool { return name != argDeliveryLimit })
		})
	}
	if differingArgument(err) != "" {
		err = fmt.Errorf("%w; a queue cannot be changed, but `springhare topology move` replaces it with no loss", err)
	}
	return describe(err, "declare queue %q", q.Name)
}

// declareWithSafeguards declares a queue with the arguments that Springhare adds.
// One that exists without them is used as it is, and their names are returned.
func declareWithSafeguards(ctx context.Context, s *link.Session, q config.Queue) (lacking []string, err error) {
	liftLimit := s.AtLeast(4, 0)
	args, added := ArgumentsIn(s.Vhost(), q, liftLimit), slices.Collect(maps.Keys(addedArguments(q, liftLimit)))
	lacking = slices.DeleteFunc(slices.Clone(added), func(name string) bool { return args[name] != nil })
	for {
		err := Missing(call(ctx, s, args, func(ch *amqp.Channel, args amqp.Table) error {
			_, err := ch.QueueDeclare(q.Name, !q.Transient, q.AutoDelete, q.Exclusive, false, args)
			return err
		}))
		name := differingArgument(err)
		if args[name] == nil || !slices.Contains(added, name) || !strings.HasSuffix(reason(err), "current is none") {
			return lacking, err
		}
		delete(args, name)
		lacking = append(lacking, name)
	}
}

var inequivalent = regexp.MustCompile(`^PRECONDITION_FAILED - inequivalent arg '([^']+)'`)

// differingArgument returns the setting in which the broker says that an existing queue or exchange differs.
func differingArgument(err error) string {
	if match := inequivalent.FindStringSubmatch(reason(err)); match != nil {
		return match[1]
	}
	return ""
}

func call(ctx context.Context, s *link.Session, arguments map[string]any, fn func(*amqp.Channel, amqp.Table) error) error {
	args, err := wire.Table(arguments)
	if err == nil {
		err = wire.CheckArguments(args, s.FrameSize())
	}
	if err != nil {
		return fmt.Errorf("arguments: %w", err)
	}
	return s.Call(ctx, func(ch *amqp.Channel) error { return fn(ch, args) })
}

func isAbsent(err error) bool {
	return errors.Is(err, wire.ErrNoQueue) || errors.Is(err, wire.ErrNoExchange)
}
