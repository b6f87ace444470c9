package topology

import (
	"context"
	"errors"
	"hash/crc32"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// A delayed message that no forwarder takes leaves through an exit, a queue that
// dead-letters it to its exchange at once. The broker stops dead-lettering from a
// queue once 32 of its messages are unroutable or refused. No alternate exchange
// can take those, since a binding to another exchange counts as a route. So a key
// has an exit of its own, while there are any left, and holds up only itself.
const (
	keyExits = 16

	exitStage  = "exit"
	byKeyStage = "by-key"
)

// ErrNoExit says that other keys have all the exits.
var ErrNoExit = errors.New("every exit is taken")

// exitKind names the shared exit of the route.
func (r DelayRoute) exitKind() string {
	if r.Optional {
		return exitStage + "-optional"
	}
	return exitStage
}

// Of returns the route that a steered message with these headers is on.
func (r DelayRoute) Of(headers amqp.Table) DelayRoute {
	kind, _ := wire.Text(headers[wire.DelayHeaderPrefix+exitStage])
	r.Optional = kind == DelayRoute{Optional: true}.exitKind()
	return r
}

// sharedExit describes the exit for keys that have none of their own.
func (r DelayRoute) sharedExit() config.Queue {
	q := r.queue(exitStage, r.exitKind(), time.Millisecond, r.Exchange)
	if r.Optional { // so that the broker drops what it cannot route
		q.Arguments[argDeadLetterStrategy] = "at-most-once"
	}
	return q
}

// ClaimExit gives key an exit of its own, or finds the one that it has. The key is
// an argument of the queue, so the broker refuses to declare it for another, and
// no policy can replace the key.
//
// For a new exit it returns the binding that puts it to use. That must wait until the
// broker has saved the queue, which a crash would otherwise leave dead for good.
// For the same reason an exit that is found is never bound.
func (r DelayRoute) ClaimExit(ctx context.Context, s *link.Session, key string) (*Binding, error) {
	q := r.sharedExit()
	q.Arguments[argDeadLetterKey] = key
	b := q.Bindings[0]
	b.Exchange, b.Arguments[wire.HeaderDelayKey] = r.name(byKeyStage), key

	first := int(crc32.ChecksumIEEE([]byte(key)) % keyExits)
	for i := range keyExits {
		q.Name = r.name(exitStage + "-" + strconv.Itoa((first+i)%keyExits))
		missing := isAbsent(QueueExists(ctx, s, q.Name))
		if _, err := declareWithSafeguards(ctx, s, q); err == nil && missing {
			return &Binding{Binding: b, Destination: q.Name}, nil
		} else if differingArgument(err) == "" {
			return nil, err
		}
	}
	return nil, ErrNoExit
}
