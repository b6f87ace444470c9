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
	// answerTime is how long an exit has to show that it is alive.
	answerTime = 10 * time.Second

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
	r.Partitioned = r.Exchange == "" && headers[headerPartitioned] == true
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

// Exit is the exit of one key.
type Exit struct {
	// Binding puts it to use. That must wait until the broker has saved the queue,
	// which a crash would otherwise leave dead for good.
	Binding
	// Found is true of one that was there already. It may be bound or not, and dead or not.
	Found bool
}

// ClaimExit gives key an exit of its own, or finds the one that it has. The key is
// an argument of the queue, so the broker refuses to declare it for another, and
// no policy can replace the key. It returns nil for a key that cannot have one.
func (r DelayRoute) ClaimExit(ctx context.Context, s *link.Session, key string) (*Exit, error) {
	if closesOverRefusal(s, r.Exchange+key, 0) { // which quotes another key too
		return nil, nil
	}
	q := r.sharedExit()
	q.Arguments[argDeadLetterKey] = key
	b := q.Bindings[0]
	b.Exchange, b.Arguments[wire.HeaderDelayKey] = r.name(byKeyStage), key
	declare := func() error {
		_, err := declareWithSafeguards(ctx, s, q)
		return err
	}

	first := int(crc32.ChecksumIEEE([]byte(key)) % keyExits)
	for i := range keyExits {
		q.Name = r.name(exitStage + "-" + strconv.Itoa((first+i)%keyExits))
		var err error
		found := !isAbsent(QueueExists(ctx, s, q.Name))
		if found {
			err = declare()
		} else {
			err = r.WithNotice(ctx, s, declare)
		}
		if err == nil {
			return &Exit{Binding{Binding: b, Destination: q.Name}, found}, nil
		} else if differingArgument(err) == "" {
			return nil, err
		}
	}
	return nil, ErrNoExit
}

// Answers reports whether a quorum queue is alive, which declaring it does not show. A dead one
// never answers a fetch, so that is made on a spare connection, whose end hands back what it got.
func (r *Registry) Answers(ctx context.Context, queue string) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return r.isolation.spare(ctx, func(ctx context.Context, s *link.Session) error {
		return s.Call(ctx, func(ch *amqp.Channel) error {
			_, _, err := ch.Get(queue, false)
			return err
		})
	}) == nil
}
