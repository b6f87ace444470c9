package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	"go.uber.org/fx"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/springhare/springhare/framework/outbox"
)

var errConflict = errors.New("an order with this id has another total")

const schema = `
CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, total_cents bigint NOT NULL);
CREATE TABLE IF NOT EXISTS invoices (id text PRIMARY KEY, total_cents bigint NOT NULL)`

// box is the outbox and inbox, whose tables are in the service's own database.
type box = outbox.Box[*sql.Tx]

// newDatabase opens SQLite, so that the example needs no server. For replicas on
// several machines, open PostgreSQL here and pass outbox.Postgres.
func newDatabase(lc fx.Lifecycle, s settings) (*sql.DB, *box, error) {
	if s.Database == "" { // which would mean a temporary database for each connection
		return nil, nil, errors.New("app.database is empty")
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(s.Database)+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)")
	if err != nil {
		return nil, nil, err
	}
	lc.Append(fx.StartStopHook(func(ctx context.Context) error {
		if _, err := db.ExecContext(ctx, schema); err != nil {
			return fmt.Errorf("app.database: %w", err)
		}
		return nil
	}, db.Close))
	return db, outbox.New(db, outbox.SQLite), nil
}

// table is one of the service's own.
type table string

const (
	orders   table = "orders"
	invoices table = "invoices"
)

// add records an order's total, and reports whether the order is new.
func (t table) add(ctx context.Context, tx *sql.Tx, invoice Invoice) (bool, error) {
	var total int64
	err := tx.QueryRowContext(ctx, "INSERT INTO "+string(t)+" VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING total_cents",
		invoice.Order, invoice.TotalCents).Scan(&total)
	if !errors.Is(err, sql.ErrNoRows) {
		return err == nil, err
	}
	err = tx.QueryRowContext(ctx, "SELECT total_cents FROM "+string(t)+" WHERE id = $1", invoice.Order).Scan(&total)
	if err == nil && total != invoice.TotalCents {
		err = errConflict
	}
	return false, err
}

func findInvoice(ctx context.Context, db *sql.DB, order string) (Invoice, error) {
	invoice := Invoice{Order: order}
	err := db.QueryRowContext(ctx, "SELECT total_cents FROM invoices WHERE id = $1", order).Scan(&invoice.TotalCents)
	return invoice, err
}
