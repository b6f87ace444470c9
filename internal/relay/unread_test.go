package relay

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/sqlstore"
)

// TestEveryCommittedRowIsReadOnce has transactions commit and roll back in any order.
func TestEveryCommittedRowIsReadOnce(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			f         = freshReader{batch: &batch{rows: map[int64]*sqlstore.Row{}}, unread: everything()}
			open      []int64
			committed = map[int64]bool{}
			lastID    int64
		)
		for range 3000 {
			switch n := random.IntN(20); {
			case n < 9:
				lastID++
				open = append(open, lastID)
			case n < 17 && len(open) > 0:
				i := len(open) - 1 - random.IntN(min(len(open), 4)) // so that some stay open for long
				if random.IntN(3) > 0 {
					committed[open[i]] = true
				}
				open = slices.Delete(open, i, i+1)
			case n == 17 && seed%2 == 0: // a database that lists its writers
				var writers []string
				for _, id := range open {
					writers = append(writers, strconv.FormatInt(id, 10))
				}
				f.horizon.observe(f.unread.highestRead(), writers)
			case n == 18:
				clear(f.batch.rows) // they are confirmed and deleted
				require.LessOrEqual(t, len(f.unread.joined(nil)), maxRanges)
			default:
				for id := range f.batch.rows {
					require.False(t, f.unread.contains(id), "seed %d: %d would be read again", seed, id)
				}
				var rows []*sqlstore.Row
				for _, id := range slices.Sorted(maps.Keys(committed)) {
					require.True(t, f.unread.contains(id), "seed %d: %d would be passed over", seed, id)
					rows = append(rows, &sqlstore.Row{ID: id})
				}
				rows = rows[:min(len(rows), 8)]
				f.markRead(rows, len(rows) == len(committed))
				for _, row := range rows {
					delete(committed, row.ID)
					f.batch.rows[row.ID] = row
				}
			}
		}
	}
}

func TestGapsCloseOnceTheirWritersHaveEnded(t *testing.T) {
	f := freshReader{batch: new(batch), unread: everything()}
	f.markRead([]*sqlstore.Row{{ID: 2}, {ID: 5}}, true)
	for _, writers := range [][]string{{"a"}, {"a", "b"}, {"b"}} {
		require.Len(t, f.unread, 3)
		f.horizon.observe(f.unread.highestRead(), writers)
		f.markRead(nil, true)
	}
	require.Equal(t, unread{{First: 6, Last: sqlstore.Endless}}, f.unread)
}
