// Package pgxbox is package outbox for native pgx. It stands apart so that other services do not link pgx.
package pgxbox

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/sqlstore"
)

// New is [outbox.New] for a pgx pool. The tables are those of [outbox.Postgres].
func New(pool *pgxpool.Pool, opts ...outbox.Option) *outbox.Box[pgx.Tx] {
	var db sqlstore.Database[pgx.Tx]
	if pool != nil {
		db = database{querier{pool}, pool}
	}
	return friend.Of[outbox.Box[pgx.Tx]]().New(db, outbox.Postgres, opts)
}

type database struct {
	querier
	pool *pgxpool.Pool
}

func (d database) Begin(ctx context.Context) (pgx.Tx, sqlstore.Transaction, error) {
	tx, err := d.pool.Begin(ctx)
	return tx, transaction{querier{tx}, tx}, err
}

// BeginOwn is always at READ COMMITTED, which is what the store asks of PostgreSQL.
func (d database) BeginOwn(ctx context.Context, _ bool) (sqlstore.Transaction, error) {
	tx, err := d.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	return transaction{querier{tx}, tx}, err
}

func (d database) Connections() (busy, limit int) {
	stat := d.pool.Stat()
	return int(stat.AcquiredConns()), int(stat.MaxConns())
}

func (database) Join(tx any) (sqlstore.Execer, error) {
	joined, ok := tx.(pgx.Tx)
	if !ok {
		return nil, fmt.Errorf("%w: got a %T, and need a pgx.Tx", sqlstore.ErrNotTransaction, tx)
	}
	return querier{joined}, nil
}

type transaction struct {
	querier
	tx pgx.Tx
}

func (t transaction) Commit(ctx context.Context) error { return t.tx.Commit(ctx) }

// Rollback has nothing to report: a connection on which it fails is closed, which rolls back too.
func (t transaction) Rollback(ctx context.Context) { _ = t.tx.Rollback(ctx) }

type querier struct {
	on interface {
		Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
		Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	}
}

func (q querier) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	tag, err := q.on.Exec(ctx, statement, args...)
	return tag.RowsAffected(), err
}

func (q querier) Query(ctx context.Context, query string, args, row []any, each func()) error {
	rows, err := q.on.Query(ctx, query, args...)
	if err == nil {
		_, err = pgx.ForEachRow(rows, row, func() error {
			each()
			return nil
		})
	}
	return err
}
