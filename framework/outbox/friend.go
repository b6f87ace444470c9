package outbox

import (
	"context"

	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/template"
)

// internals are for this module's other packages; see package friend.
type internals[Tx any] struct{}

type access[Tx any] = friend.Access[internals[Tx]]

var _ = new(Box[any]).access // Only package friend uses it, which the linter cannot see.

// New returns a box in a database that is not reached through database/sql.
func (internals[Tx]) New(database sqlstore.Database[Tx], dialect Dialect, opts []Option) *Box[Tx] {
	return newBox(database, dialect, opts)
}

// Claim records ids in the inbox, and returns how many of them are new; see [sqlstore.Store.Claim].
func (internals[Tx]) Claim(ctx context.Context, b *Box[Tx], tx Tx, listener string, ids ...string) (int, error) {
	_, joined, err := b.join(tx)
	if err != nil {
		return 0, err
	}
	return b.store.Claim(ctx, joined, listener, ids, b.settings.keepIDs)
}

// Reply is [Box.Send] for the reply to a request whose reply-to is requester.
func (internals[Tx]) Reply(ctx context.Context, b *Box[Tx], tx Tx, requester, exchange, key string, body any, opts []template.Option) error {
	return b.send(ctx, tx, requester, exchange, key, body, opts)
}
