package topology

import (
	"context"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// A SpareConnection opens a connection, lends it to fn and closes it.
type SpareConnection func(ctx context.Context, fn func(context.Context, *link.Session) error) error

// isolation keeps declarations that the broker answers by closing the
// connection away from the connections that carry messages.
type isolation struct {
	spare SpareConnection
	// fatal has a key for each declaration that has cost a connection.
	fatal sync.Map
}

// IsolateOn says where to make dangerous declarations. It must be called before any is made.
func (r *Registry) IsolateOn(spare SpareConnection) { r.isolation.spare = spare }

// IsolateLike has dangerous declarations made where other makes its own.
func (r *Registry) IsolateLike(other *Registry) { r.IsolateOn(other.isolation.spare) }

// run makes one declaration: on s, unless it is known or has been seen to close connections.
func (p Plan) run(ctx context.Context, s *link.Session, key string, dangerous bool, declare func(context.Context, *link.Session) error) error {
	if p.registry == nil || p.registry.isolation.spare == nil {
		return declare(ctx, s)
	}
	i := &p.registry.isolation
	if _, seen := i.fatal.Load(key); !seen && !dangerous {
		err := declare(ctx, s)
		// A link declares with its session's context, whose end may overtake the answer.
		if err != nil && closedOver(errors.Join(err, context.Cause(ctx))) != nil {
			i.fatal.Store(key, true)
		}
		return err
	}
	err := i.spare(ctx, declare)
	if refusal := closedOver(err); refusal != nil {
		return refusal // the loss of that connection is no news
	}
	return err
}

// closedOver returns the broker's reason, if it closed the connection over what it was asked.
func closedOver(err error) *amqp.Error {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Server && !wire.Refusal(e) && e.Code != amqp.ConnectionForced {
		return e
	}
	return nil
}
