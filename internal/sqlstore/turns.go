package sqlstore

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
)

// TakingTurns returns db with its writers served in the order of their arrival. SQLite has
// a waiting writer poll for the lock, so a run of transactions would keep it out for good.
func TakingTurns[Tx any](db Database[Tx]) Database[Tx] {
	return turnTaker[Tx]{db, semaphore.NewWeighted(1)}
}

type turnTaker[Tx any] struct {
	Database[Tx]
	turn *semaphore.Weighted
}

// await waits for the turn, and returns what ends it.
func (d turnTaker[Tx]) await(ctx context.Context) (end func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	if err := d.turn.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("wait for the transactions ahead, since SQLite has one writer at a time: %w", err)
	}
	return sync.OnceFunc(func() { d.turn.Release(1) }), nil
}

func (d turnTaker[Tx]) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	end, err := d.await(ctx)
	if err != nil {
		return 0, err
	}
	defer end()
	return d.Database.Exec(ctx, statement, args...)
}

func (d turnTaker[Tx]) Begin(ctx context.Context) (tx Tx, control Transaction, err error) {
	control, err = d.begin(ctx, func() (own Transaction, err error) {
		tx, own, err = d.Database.Begin(ctx)
		return own, err
	})
	return tx, control, err
}

func (d turnTaker[Tx]) BeginOwn(ctx context.Context, readCommitted bool) (Transaction, error) {
	return d.begin(ctx, func() (Transaction, error) { return d.Database.BeginOwn(ctx, readCommitted) })
}

func (d turnTaker[Tx]) begin(ctx context.Context, begin func() (Transaction, error)) (Transaction, error) {
	end, err := d.await(ctx)
	if err != nil {
		return nil, err
	}
	tx, err := begin()
	if err != nil {
		end()
		return nil, err
	}
	return turnTx{tx, end}, nil
}

// turnTx is a transaction that has the turn until it ends.
type turnTx struct {
	Transaction
	end func()
}

func (t turnTx) Commit(ctx context.Context) error {
	defer t.end()
	return t.Transaction.Commit(ctx)
}

func (t turnTx) Rollback(ctx context.Context) {
	defer t.end()
	t.Transaction.Rollback(ctx)
}
