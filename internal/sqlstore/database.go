// Package sqlstore holds the tables of the outbox and the inbox, and every
// statement that is run on them. It links no database driver.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// Execer runs a statement, and returns how many rows it changed.
type Execer interface {
	Exec(ctx context.Context, statement string, args ...any) (int64, error)
}

// Querier also runs queries. Query scans each row into the pointers in row, and then calls each.
type Querier interface {
	Execer
	Query(ctx context.Context, query string, args, row []any, each func()) error
}

// Transaction is an open transaction. Rollback does nothing after Commit.
type Transaction interface {
	Querier
	Commit(ctx context.Context) error
	Rollback(ctx context.Context)
}

// Pool is a database's pool of connections.
type Pool interface {
	Querier
	// BeginOwn begins a transaction of the store's own, at READ COMMITTED or else at the default level.
	BeginOwn(ctx context.Context, readCommitted bool) (Transaction, error)
	// Connections returns how many are in use, and the most that may be, or 0 for any number.
	Connections() (busy, limit int)
}

// Database is a pool whose transactions the application knows as a Tx.
type Database[Tx any] interface {
	Pool
	// Begin begins a transaction at the database's default isolation level.
	Begin(ctx context.Context) (Tx, Transaction, error)
	// Join returns the way into the application's transaction, and refuses anything else.
	Join(tx any) (Execer, error)
}

// ErrNotTransaction is from [Database.Join].
var ErrNotTransaction = errors.New("not a transaction")

// Standard returns db as a Database.
func Standard(db *sql.DB) Database[*sql.Tx] { return standardDB{standardQuerier{db}, db} }

type standardDB struct {
	standardQuerier
	db *sql.DB
}

func (d standardDB) Begin(ctx context.Context) (*sql.Tx, Transaction, error) {
	tx, err := d.db.BeginTx(ctx, nil)
	return tx, standardTx{standardQuerier{tx}, tx}, err
}

func (d standardDB) BeginOwn(ctx context.Context, readCommitted bool) (Transaction, error) {
	var options sql.TxOptions
	if readCommitted {
		options.Isolation = sql.LevelReadCommitted
	}
	tx, err := d.db.BeginTx(ctx, &options)
	return standardTx{standardQuerier{tx}, tx}, err
}

func (d standardDB) Connections() (busy, limit int) {
	stats := d.db.Stats()
	return stats.InUse, stats.MaxOpenConnections
}

// Join asks for Commit, since a pool has ExecContext too.
func (standardDB) Join(tx any) (Execer, error) {
	joined, ok := tx.(interface {
		execContexter
		Commit() error
	})
	if !ok || tx == (*sql.Tx)(nil) {
		return nil, fmt.Errorf("%w: got a %T, and need a *sql.Tx or another value with its ExecContext and Commit", ErrNotTransaction, tx)
	}
	return standardExecer{joined}, nil
}

type standardTx struct {
	standardQuerier
	tx *sql.Tx
}

func (t standardTx) Commit(context.Context) error { return t.tx.Commit() }

// Rollback has nothing to report: a connection on which it fails is closed, which rolls back too.
func (t standardTx) Rollback(context.Context) { _ = t.tx.Rollback() }

type execContexter interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

type standardExecer struct{ on execContexter }

func (e standardExecer) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := e.on.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

type standardQuerier struct {
	on interface {
		execContexter
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

func (q standardQuerier) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	return standardExecer{q.on}.Exec(ctx, statement, args...)
}

func (q standardQuerier) Query(ctx context.Context, query string, args, row []any, each func()) error {
	rows, err := q.on.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(row...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}
