package sqlstore

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// longestName is what the columns for a listener and an id hold.
const longestName = 255

// Claim records in a transaction that a listener handles the messages with these
// ids, and returns how many of them are new. It waits for any open transaction
// that has claimed one of them. Callers sort the ids, so as not to deadlock.
func (s *Store) Claim(ctx context.Context, tx Execer, listener string, ids []string, keep time.Duration) (int, error) {
	claimed, name := 0, fitted(listener)
	for chunk := range slices.Chunk(ids, Page) {
		statement, args := s.claimOne, make([]any, 0, 3*len(chunk))
		if len(chunk) > 1 {
			statement = s.claimStatement(len(chunk))
		}
		for _, id := range chunk {
			args = append(args, name, fitted(id), keep.Milliseconds())
		}
		added, err := tx.Exec(ctx, statement, args...)
		if err != nil {
			return 0, err
		}
		claimed += int(added)
	}
	return claimed, nil
}

func (s *Store) claimStatement(ids int) string {
	values := strings.Repeat(", (?, ?, {now} + ?)", ids)[1:]
	return s.sql("{insert new} INTO {inbox} (listener, message_id, expires_at) VALUES" + values + "{or skip}")
}

// fitted returns a name that is too long for its column as its hash. MySQL would cut it silently.
func fitted(name string) []byte {
	if len(name) > longestName {
		return fmt.Appendf(nil, "sha256:%x", sha256.Sum256([]byte(name)))
	}
	return []byte(name)
}

// Forget deletes up to a page of expired ids, and returns how many.
func (s *Store) Forget(ctx context.Context) (deleted int64, err error) {
	var overdue int64
	if err := s.queryRow(ctx, "SELECT {now} - expires_at FROM {inbox} ORDER BY expires_at LIMIT 1", &overdue); err != nil || overdue <= 0 {
		return 0, err
	}
	err = s.inTx(ctx, func(tx Querier) error {
		deleted, err = s.exec(ctx, tx, s.forget)
		return err
	})
	return deleted, err
}
