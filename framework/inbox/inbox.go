package inbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// ErrNoID is why a message is parked that has no id, or for which [Key] gives "".
var ErrNoID = errors.New("the message has no id by which the inbox could know a duplicate; see inbox.Key")

// claimAttempts bounds the transactions that one call begins in order to record an id.
const claimAttempts = 3

// Handle is [listener.Handle] with fn in a transaction of the box's database, once
// for each message id. A failure rolls back, so retries, parking and replay work as ever.
func Handle[Tx, T any](box *outbox.Box[Tx], queue string, fn func(context.Context, Tx, *listener.Message[T]) error, opts ...listener.Option) listener.Listener {
	in := &inbox[Tx, T]{box: box}
	return in.bind(fn == nil, listener.Handle(queue, func(ctx context.Context, m *listener.Message[T]) error {
		return in.once(ctx, m, fn)
	}, ackOnReturn(opts)...))
}

// Reply is [listener.Reply] with fn in a transaction, as for [Handle]. The reply
// is stored in that transaction, and so is sent if and only if it commits.
func Reply[Tx, T, R any](box *outbox.Box[Tx], queue string, fn func(context.Context, Tx, *listener.Message[T]) (R, error), opts ...listener.Option) listener.Listener {
	answer := func(ctx context.Context, tx Tx, m *listener.Message[T]) error {
		result, err := fn(ctx, tx, m)
		switch {
		case errors.Is(err, listener.ErrSkipReply):
			return nil
		case err != nil:
			return err
		}
		return listeners.Reply(ctx, &m.Delivery, result, func(ctx context.Context, exchange, key string, body any, opts ...template.Option) error {
			return friend.Of[outbox.Box[Tx]]().Reply(ctx, box, tx, m.ReplyTo, exchange, key, body, opts)
		})
	}
	in := &inbox[Tx, T]{box: box}
	return in.bind(fn == nil, listener.Reply(queue, func(ctx context.Context, m *listener.Message[T]) (none R, err error) {
		if err := in.once(ctx, m, answer); err != nil {
			return none, err
		}
		return none, listener.ErrSkipReply // the outbox has it
	}, ackOnReturn(opts)...))
}

// Key makes a listener of this package know messages by what key returns, in
// place of their message id. T must be the handler's.
func Key[T any](key func(*listener.Message[T]) string) listener.Option {
	return func(l *listener.Listener) { listeners.SetInboxKey(l, key) }
}

var listeners = friend.Of[listener.Listener]()

// ackOnReturn keeps the acknowledge-mode of listener.simple from applying.
func ackOnReturn(opts []listener.Option) []listener.Option {
	auto := listener.Settings(func(s *config.Listener) { s.AcknowledgeMode = config.AcknowledgeAuto })
	return append([]listener.Option{auto}, opts...)
}

// inbox is one listener's use of a box.
type inbox[Tx, T any] struct {
	box *outbox.Box[Tx]
	key func(*listener.Message[T]) string
}

// bind takes the key function from a listener's options, and notes any mistake in it.
func (in *inbox[Tx, T]) bind(noFunc bool, l listener.Listener) listener.Listener {
	in.key = func(m *listener.Message[T]) string { return m.MessageID }
	if key := listeners.TakeInboxKey(&l); key != nil {
		if in.key, _ = key.(func(*listener.Message[T]) string); in.key == nil {
			listeners.Refuse(&l, fmt.Errorf("inbox.Key needs a %T that is not nil, to match the handler", in.key))
		}
	}
	if noFunc || in.box == nil {
		listeners.Refuse(&l, errors.New("its function or its box is nil"))
	}
	return l
}

// idOf returns what a message is known by. It also keeps the handler from acking before the commit.
func (in *inbox[Tx, T]) idOf(m *listener.Message[T]) (string, error) {
	listeners.DeferAck(&m.Delivery)
	if id := in.key(m); id != "" {
		return id, nil
	}
	return "", listener.Reject(ErrNoID)
}

// once calls fn unless the message is a duplicate.
func (in *inbox[Tx, T]) once(ctx context.Context, m *listener.Message[T], fn func(context.Context, Tx, *listener.Message[T]) error) error {
	id, err := in.idOf(m)
	if err != nil {
		return err
	}
	return in.transact(ctx, func(ctx context.Context, tx Tx) error {
		if claimed, err := in.claim(ctx, tx, m.Listener, id); err != nil || claimed == 0 {
			return err
		}
		if err := fn(ctx, tx, m); err != nil {
			return err
		}
		_, nacked := m.Settled()
		return nacked
	})
}

// claimError is a failure to record an id, which comes before the handler is called.
type claimError struct{ error }

func (e claimError) Unwrap() error { return e.error }

func (in *inbox[Tx, T]) claim(ctx context.Context, tx Tx, listener string, ids ...string) (int, error) {
	claimed, err := friend.Of[outbox.Box[Tx]]().Claim(ctx, in.box, tx, listener, ids...)
	if err != nil {
		return 0, claimError{fmt.Errorf("inbox: record the id: %w", err)}
	}
	return claimed, nil
}

// transact runs fn in a transaction, and in a new one if it could not record an id:
// copies that race can deadlock on MySQL, and fail to serialise on PostgreSQL.
func (in *inbox[Tx, T]) transact(ctx context.Context, fn func(context.Context, Tx) error) (err error) {
	for range claimAttempts {
		if err = in.box.InTx(ctx, fn); !errors.As(err, new(claimError)) {
			break
		}
	}
	return err
}
