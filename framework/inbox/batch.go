package inbox

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/listener"
)

// maxBatchCalls bounds the calls of a batch in which each call finds only one of the bad messages.
const maxBatchCalls = 100

// These roll a batch's transaction back, for another to follow.
var (
	errSomeDuplicate = errors.New("some of the batch are duplicates")
	errSomeFailed    = errors.New("some of the batch have failed")
)

// Batch is [listener.Batch] with fn in one transaction, and without the duplicates.
// If fn calls Fail on some messages, the transaction is rolled back, so that they
// leave nothing behind, and fn is called again with the others, as they came.
func Batch[Tx, T any](box *outbox.Box[Tx], queue string, fn func(context.Context, Tx, []*listener.Message[T]) error, opts ...listener.Option) listener.Listener {
	in := &inbox[Tx, T]{box: box}
	return in.bind(fn == nil, listener.Batch(queue, func(ctx context.Context, messages []*listener.Message[T]) error {
		b := batch[Tx, T]{inbox: in, listener: messages[0].Listener, messages: messages, byID: map[string]*listener.Message[T]{}}
		for _, m := range messages {
			if id, err := in.idOf(m); err != nil {
				m.Fail(err)
			} else if b.byID[id] == nil {
				b.byID[id] = m
			}
		}
		return b.handle(ctx, fn)
	}, ackOnReturn(opts)...))
}

// batch is one call of a batch listener.
type batch[Tx, T any] struct {
	*inbox[Tx, T]
	listener string
	messages []*listener.Message[T]
	// byID has the messages that are still to be handled.
	byID map[string]*listener.Message[T]
	// singly is set once the batch is known to have duplicates.
	singly bool
	// calls counts those of the handler.
	calls int
}

func (b *batch[Tx, T]) handle(ctx context.Context, fn func(context.Context, Tx, []*listener.Message[T]) error) error {
	for len(b.byID) > 0 {
		err := b.transact(ctx, func(ctx context.Context, tx Tx) error {
			if err := b.claimAll(ctx, tx); err != nil || len(b.byID) == 0 {
				return err
			}
			messages, err := b.remaining(tx)
			if err != nil {
				return err
			}
			b.calls++
			if err := fn(ctx, tx, messages); err != nil {
				return err
			}
			return b.dropFailed()
		})
		if !errors.Is(err, errSomeDuplicate) && !errors.Is(err, errSomeFailed) {
			return err
		}
	}
	return nil
}

// claimAll records the ids, and drops the duplicates. One statement can tell only
// how many of them there are, so finding which takes a statement for each message.
func (b *batch[Tx, T]) claimAll(ctx context.Context, tx Tx) error {
	ids := slices.Sorted(maps.Keys(b.byID))
	if !b.singly {
		claimed, err := b.claim(ctx, tx, b.listener, ids...)
		if err == nil && claimed < len(ids) {
			b.singly, err = true, errSomeDuplicate
		}
		return err
	}
	for _, id := range ids {
		claimed, err := b.claim(ctx, tx, b.listener, id)
		if err != nil {
			return err
		}
		if claimed == 0 {
			delete(b.byID, id)
		}
	}
	return nil
}

// remaining returns copies of the messages that are still to be handled, in their
// order, so that a call sees nothing of what an earlier one did to them.
func (b *batch[Tx, T]) remaining(tx Tx) ([]*listener.Message[T], error) {
	wanted := make(map[*listener.Message[T]]bool, len(b.byID))
	for _, m := range b.byID {
		wanted[m] = true
	}
	onFail := func(err error) { endIfDeadlocked(tx, err) }
	copies := make([]*listener.Message[T], 0, len(wanted))
	for _, m := range b.messages {
		if !wanted[m] {
			continue
		}
		own := &listener.Message[T]{Delivery: m.Delivery}
		listeners.DeferAck(&own.Delivery)
		listeners.OnFail(&own.Delivery, onFail)
		if own.Headers = maps.Clone(m.Headers); b.calls == 0 {
			own.Body = m.Body
		} else if err := listeners.Decode(&own.Delivery, &own.Body); err != nil {
			return nil, err
		}
		copies = append(copies, own)
	}
	return copies, nil
}

// dropFailed drops the messages that have failed. One that only met a transaction
// which another had aborted is not to blame, and stays for the next call.
func (b *batch[Tx, T]) dropFailed() (err error) {
	var blameless []string
	for id, m := range b.byID {
		if _, failure := m.Settled(); failure == nil {
			continue
		} else if metAbortedTransaction(failure) {
			blameless = append(blameless, id)
		} else {
			delete(b.byID, id)
			err = errSomeFailed
		}
	}
	spare := err != nil && b.calls < maxBatchCalls
	for _, id := range blameless {
		if err = errSomeFailed; spare {
			b.byID[id].Fail(nil)
		} else {
			delete(b.byID, id)
		}
	}
	return err
}

// endIfDeadlocked closes a transaction that MySQL has rolled back over a deadlock.
// The handler's later statements would otherwise commit by themselves.
func endIfDeadlocked(tx any, failure error) {
	if standard, ok := tx.(*sql.Tx); ok && failure != nil && strings.Contains(failure.Error(), "Error 1213") {
		_ = standard.Rollback()
	}
}

// metAbortedTransaction knows the errors of a statement after [endIfDeadlocked], and on PostgreSQL after one has failed.
func metAbortedTransaction(err error) bool {
	var coded interface{ SQLState() string }
	return errors.Is(err, sql.ErrTxDone) || errors.As(err, &coded) && coded.SQLState() == "25P02"
}
