package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/internal/assembly"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/relay"
	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
)

// ErrNotTransaction is from a call that was given something else than a
// transaction, such as the *sql.DB, with which a rollback would not undo it.
var ErrNotTransaction = sqlstore.ErrNotTransaction

var errNoApplication = errors.New("outbox: no application has been built with the box's Option")

// Transaction is an open transaction in the box's database. For a box from [New]
// that is a *sql.Tx, or any value with its ExecContext and Commit, such as GORM's
// Statement.ConnPool. For a box from package pgxbox it is a pgx.Tx.
type Transaction any

// Box is the outbox and inbox in one database, whose transactions are of type
// Tx. It serves one application, and is safe for concurrent use.
type Box[Tx any] struct {
	access[Tx]
	settings settings
	database sqlstore.Database[Tx]
	store    *sqlstore.Store
	err      error // a mistake in the arguments of New, which fails the application
	attached atomic.Pointer[attachment]
}

// attachment is what a box has from its application.
type attachment struct {
	template *template.Template
	relay    *relay.Relay
}

// New returns a box in db, which must be the primary and not a read replica. The
// box does nothing until an application is built with its [Box.Option].
func New(db *sql.DB, dialect Dialect, opts ...Option) *Box[*sql.Tx] {
	if db == nil {
		return newBox[*sql.Tx](nil, dialect, opts)
	}
	database := sqlstore.Standard(db)
	if dialect == SQLite {
		database = sqlstore.TakingTurns(database)
	}
	return newBox(database, dialect, opts)
}

func newBox[Tx any](database sqlstore.Database[Tx], dialect Dialect, opts []Option) *Box[Tx] {
	b := &Box[Tx]{database: database}
	if b.settings, b.err = settingsOf(opts); database == nil {
		b.err = errors.New("the database is nil")
	}
	if b.err == nil {
		b.store, b.err = sqlstore.New(database, sqlstore.Dialect(dialect), b.settings.prefix)
	}
	return b
}

// Option gives the box to an application, whose start creates the tables and runs the
// relay. That application starts and stays ready while the broker is away, unless
// its configuration says fail-fast: true.
func (b *Box[Tx]) Option() framework.Option {
	return func(p *assembly.Plan) { p.Outboxes = append(p.Outboxes, b.attach) }
}

func (b *Box[Tx]) attach(shared deps.Shared, t *template.Template) (*relay.Relay, error) {
	if b.err != nil {
		return nil, fmt.Errorf("outbox: %w", b.err)
	}
	r := relay.New(relay.Options{
		Store: b.store, Create: b.settings.create, PollInterval: b.settings.poll,
		Transport: shared.Transport, MaxInFlight: shared.Config.Template.MaxInFlight, Log: shared.Log, InTrace: shared.InTrace,
		Publish: func(ctx context.Context, m *wire.Envelope, done func(error)) (*publish.Send, error) {
			return friend.Of[template.Template]().SendStored(ctx, t, m, done)
		},
	})
	if !b.attached.CompareAndSwap(nil, &attachment{t, r}) {
		return nil, errors.New("outbox: a box serves one application; call New for another")
	}
	return r, nil
}

// Send stores a message in tx, to be published once that commits. Its arguments,
// converters and middleware are those of [template.Template.Send], and a message
// that could never be sent fails it with [template.ErrInvalid].
//
// If one transaction commits before another calls Send with the same
// [template.OrderKey], its message arrives first; likewise within a transaction.
// With [template.Delay] the message stays in the database until it is due.
func (b *Box[Tx]) Send(ctx context.Context, tx Transaction, exchange, key string, body any, opts ...template.Option) error {
	return b.send(ctx, tx, "", exchange, key, body, opts)
}

// send stores a message, which is a reply if it has a requester.
func (b *Box[Tx]) send(ctx context.Context, tx Transaction, requester, exchange, key string, body any, opts []template.Option) error {
	app, joined, err := b.join(tx)
	if err != nil {
		return err
	}
	return friend.Of[template.Template]().Store(ctx, app.template, exchange, key, body, opts, func(inner context.Context, m *wire.Envelope) error {
		m.Requester = requester
		if err := b.store.Insert(inner, joined, m); err != nil || m.Delay > 0 {
			return err
		}
		if own, _ := ctx.Value(ownTxKey{}).(*ownTx); own != nil && own.tx == tx {
			own.sent.Store(true)
		} else {
			app.relay.Wake(relay.Inserted)
		}
		return nil
	})
}

// Cancel withdraws, in tx, the delayed messages that were sent with this
// [template.MessageID]. It reports false if there is none, or if it has come due and left.
func (b *Box[Tx]) Cancel(ctx context.Context, tx Transaction, messageID string) (bool, error) {
	_, joined, err := b.join(tx)
	if err != nil {
		return false, err
	}
	found, err := b.store.Cancel(ctx, joined, messageID)
	if err != nil {
		return false, fmt.Errorf("outbox: cancel %q: %w", wire.Clip(messageID, 255), err)
	}
	return found, nil
}

func (b *Box[Tx]) join(tx Transaction) (*attachment, sqlstore.Execer, error) {
	app := b.attached.Load()
	if app == nil {
		return nil, nil, errNoApplication
	}
	joined, err := b.database.Join(tx)
	if err != nil {
		return nil, nil, fmt.Errorf("outbox: %w", err)
	}
	return app, joined, nil
}

// ownTx is a transaction that the box began, and so can wake the relay after.
type ownTx struct {
	tx   Transaction
	sent atomic.Bool
}

type ownTxKey struct{}

// InTx calls fn in a new transaction. It commits if fn returns nil, and rolls
// back after an error or a panic. An error from the commit leaves open whether
// the database committed.
func (b *Box[Tx]) InTx(ctx context.Context, fn func(ctx context.Context, tx Tx) error) error {
	app := b.attached.Load()
	if app == nil {
		return errNoApplication
	}
	tx, control, err := b.database.Begin(ctx)
	if err == nil {
		defer control.Rollback(ctx)
		err = b.store.PrepareToWrite(ctx, control)
	}
	if err != nil {
		return fmt.Errorf("outbox: begin: %w", err)
	}
	own := &ownTx{tx: tx}
	if err := fn(context.WithValue(ctx, ownTxKey{}, own), tx); err != nil {
		return err
	}
	if err := control.Commit(ctx); err != nil {
		return fmt.Errorf("outbox: commit: %w", err)
	}
	if own.sent.Load() {
		app.relay.Wake(relay.Committed)
	}
	return nil
}

// Flush waits until the broker has confirmed every message committed so far,
// except delayed ones. It suits tests, and jobs that are about to exit.
func (b *Box[Tx]) Flush(ctx context.Context) error {
	app := b.attached.Load()
	if app == nil {
		return errNoApplication
	}
	if err := app.relay.Flush(ctx); err != nil {
		return fmt.Errorf("outbox: flush: %w", err)
	}
	return nil
}
