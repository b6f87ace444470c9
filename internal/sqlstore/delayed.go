package sqlstore

import (
	"context"
	"time"
)

// Cancel removes the delayed messages with an id, in the application's
// transaction, and reports whether there were any.
func (s *Store) Cancel(ctx context.Context, tx Execer, messageID string) (bool, error) {
	removed, err := tx.Exec(ctx, s.cancel, []byte(messageID))
	return removed > 0, err
}

// NextDue returns the time until a delayed message is due, and at most limit.
func (s *Store) NextDue(ctx context.Context, limit time.Duration) (time.Duration, error) {
	wait := limit.Milliseconds()
	err := s.queryRow(ctx, "SELECT due_at - {now} FROM {delayed} ORDER BY due_at LIMIT 1", &wait)
	return time.Duration(min(wait, limit.Milliseconds())) * time.Millisecond, err
}

// MoveDue moves up to a page of due messages to the outbox, and returns how
// many. It passes over those that an open transaction is cancelling.
func (s *Store) MoveDue(ctx context.Context) (int, error) {
	var ids []int64
	err := s.inTx(ctx, func(tx Querier) error {
		if err := s.PrepareToWrite(ctx, tx); err != nil {
			return err
		}
		var id int64
		err := s.query(ctx, tx, "SELECT id FROM {delayed} WHERE due_at <= {now} ORDER BY due_at, id LIMIT {page}{skip locked}",
			nil, []any{&id}, func() { ids = append(ids, id) })
		if err != nil || len(ids) == 0 {
			return err
		}
		these := " FROM {delayed} AS o{by id} WHERE id IN (" + list(ids) + ")"
		_, err = s.exec(ctx, tx, "INSERT INTO {outbox} (order_key, message, created_at) SELECT order_key, message, due_at"+these+" ORDER BY due_at, id")
		if err == nil {
			_, err = s.exec(ctx, tx, "{delete o}"+these)
		}
		return err
	})
	return len(ids), err
}
