package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/wire"
)

const (
	// DefaultPrefix starts the names of the tables.
	DefaultPrefix = "springhare_"
	// Page is the most rows that one statement reads or changes.
	Page = 1000

	// statementTimeout bounds each of the store's own statements.
	statementTimeout = 15 * time.Second
	// A query that takes longer than slowQuery has the prepared ones planned anew.
	slowQuery = 10 * time.Millisecond
)

// Store is one set of tables. It is safe for concurrent use.
type Store struct {
	syntax
	dialect Dialect
	prefix  string
	pool    Pool
	words   *strings.Replacer

	// The statements that run in the application's transactions.
	insert, insertDelayed, cancel, claimOne, takeWriteLock string

	// planned is the second in which a query was last slow.
	planned atomic.Int64
}

var validPrefix = regexp.MustCompile(`^([a-z_][a-z0-9_]{0,62}\.)?([a-z_][a-z0-9_]{0,39})?$`)

// New returns the store whose tables' names start with prefix.
func New(pool Pool, dialect Dialect, prefix string) (*Store, error) {
	syntax, err := syntaxOf(dialect)
	if err != nil {
		return nil, err
	}
	if !validPrefix.MatchString(prefix) {
		return nil, fmt.Errorf("the table prefix %q must be up to 40 small letters, digits and underscores, "+
			"with no digit first, perhaps after a schema and a dot", wire.Clip(prefix, 120))
	}
	if dialect == SQLite && strings.Contains(prefix, ".") {
		return nil, fmt.Errorf("the table prefix %q names a schema, and SQLite commits atomically only within one file", prefix)
	}
	s := &Store{syntax: syntax, dialect: dialect, prefix: prefix, pool: pool}
	s.words = strings.NewReplacer(slices.Concat(syntax.words, []string{
		"{outbox}", prefix + "outbox", "{held}", prefix + "held", "{delayed}", prefix + "delayed",
		"{inbox}", prefix + "inbox", "{lease}", prefix + "lease", "{page}", strconv.Itoa(Page),
	})...)
	s.insert = s.sql("INSERT INTO {outbox} (order_key, message, created_at) VALUES (?, ?, {now})")
	s.insertDelayed = s.sql("INSERT INTO {delayed} (order_key, message, message_id, due_at) VALUES (?, ?, ?, {now} + ?)")
	s.cancel = s.sql("DELETE FROM {delayed} WHERE message_id = ?")
	s.claimOne = s.claimStatement(1)
	s.takeWriteLock = s.sql("DELETE FROM {lease} WHERE id = 0")
	return s, nil
}

// Prefix returns what the names of the tables start with.
func (s *Store) Prefix() string { return s.prefix }

// sql writes a statement in the store's dialect.
func (s *Store) sql(statement string) string {
	if statement = s.words.Replace(statement); s.numbered {
		return number(statement)
	}
	return statement
}

// exec runs a statement of the store's own.
func (s *Store) exec(ctx context.Context, on Execer, statement string, args ...any) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	changed, err := on.Exec(ctx, s.sql(statement), args...)
	return changed, s.explain(err)
}

// query runs a query of the store's own.
func (s *Store) query(ctx context.Context, on Querier, query string, args, row []any, each func()) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return s.explain(on.Query(ctx, s.sql(query), args, row, each))
}

// queryRow runs a query that returns one row, or none.
func (s *Store) queryRow(ctx context.Context, query string, row ...any) error {
	return s.query(ctx, s.pool, query, nil, row, func() {})
}

// queryReplanned is for the queries that the relay repeats. PostgreSQL keeps the
// plan of a prepared query, and one made for an empty table scans all of a backlog.
// So a slow query changes a comment in their text, once a second at most.
func (s *Store) queryReplanned(ctx context.Context, query string, args, row []any, each func()) error {
	start := time.Now()
	err := s.query(ctx, s.pool, fmt.Sprintf("%s /* %d */", query, s.planned.Load()), args, row, each)
	if time.Since(start) > slowQuery {
		s.planned.Store(time.Now().Unix())
	}
	return err
}

// explain adds the likely cause to a timeout.
func (s *Store) explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		if busy, limit := s.pool.Connections(); limit > 0 && busy >= limit {
			return fmt.Errorf("%w: all %d connections of the pool are in use", err, limit)
		}
	}
	return err
}

// inTx runs fn in a transaction of the store's own.
func (s *Store) inTx(ctx context.Context, fn func(Querier) error) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	tx, err := s.pool.BeginOwn(ctx, !s.oneWriter) // some drivers of SQLite refuse any other level
	if err != nil {
		return s.explain(err)
	}
	defer tx.Rollback(ctx)
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// PrepareToWrite is for a transaction that may read before it writes. SQLite lets
// a transaction wait for the write lock only if it has not read yet, so it takes that now.
func (s *Store) PrepareToWrite(ctx context.Context, tx Execer) (err error) {
	if s.oneWriter {
		_, err = tx.Exec(ctx, s.takeWriteLock)
	}
	return err
}
