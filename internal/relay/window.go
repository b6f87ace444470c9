package relay

import (
	"maps"
	"slices"

	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/task"
)

const (
	// windowRows and windowBytes bound what the sender has in memory from each table.
	windowRows  = 4 * sqlstore.Page
	windowBytes = 32 << 20
	// With fewer than fewKeys rows free to go, a full window is the work of a few busy keys.
	fewKeys = 64
)

// batch is the rows of one table that are in memory, from their read to their delete.
type batch struct {
	rows      map[int64]*sqlstore.Row
	bytes     int64
	confirmed []*sqlstore.Row
}

// fitting returns how many of the first rows there is memory for, which is one at least.
func (b *batch) fitting(rows []*sqlstore.Row) int {
	bytes := b.bytes
	for i, row := range rows {
		if bytes += row.Size; bytes > windowBytes && i > 0 {
			return i
		}
	}
	return len(rows)
}

func (b *batch) full() bool { return len(b.rows) > windowRows-sqlstore.Page || b.bytes > windowBytes/2 }

func (b *batch) ids() []int64 { return slices.Sorted(maps.Keys(b.rows)) }

// window orders the rows that are in memory. Of each order key only the first is
// free to go, since a later one could overtake it if the broker refused it.
type window struct {
	fresh, held batch
	// ready are free to go, and inFlight have gone and have no outcome yet.
	ready    task.Queue[*sqlstore.Row]
	inFlight int
	// behind has an entry for each key with a row that is ready or in flight.
	behind map[string][]*sqlstore.Row
}

func newWindow() window {
	return window{
		fresh: batch{rows: map[int64]*sqlstore.Row{}}, held: batch{rows: map[int64]*sqlstore.Row{}},
		behind: map[string][]*sqlstore.Row{},
	}
}

func (w *window) batchOf(row *sqlstore.Row) *batch {
	if row.Table == sqlstore.Held {
		return &w.held
	}
	return &w.fresh
}

// add queues rows behind the others of their key.
func (w *window) add(rows []*sqlstore.Row) {
	for _, row := range rows {
		b := w.batchOf(row)
		b.rows[row.ID], b.bytes = row, b.bytes+row.Size
		if waiting, busy := w.behind[row.OrderKey]; busy {
			w.behind[row.OrderKey] = append(waiting, row)
			continue
		}
		if row.OrderKey != "" {
			w.behind[row.OrderKey] = nil
		}
		w.ready.Push(row)
	}
}

// advance frees the next row of a key.
func (w *window) advance(key string) {
	waiting := w.behind[key]
	if len(waiting) == 0 {
		delete(w.behind, key)
		return
	}
	w.ready.Push(waiting[0])
	waiting[0], w.behind[key] = nil, waiting[1:]
}

// takeKey returns the rows that wait behind the first of a key, which has had its outcome.
func (w *window) takeKey(key string) []*sqlstore.Row {
	waiting := w.behind[key]
	delete(w.behind, key)
	return waiting
}

func (w *window) remove(rows []*sqlstore.Row) {
	for _, row := range rows {
		b := w.batchOf(row)
		delete(b.rows, row.ID)
		b.bytes -= row.Size
	}
}

// active counts the rows that are ready or in flight.
func (w *window) active() int { return w.inFlight + w.ready.Len() }

// crowdedBy reports whether the window is kept full by a few keys, of which key is one.
func (w *window) crowdedBy(key string) bool {
	waiting := len(w.behind[key])
	return w.fresh.full() && w.active() < fewKeys && waiting > 0 && waiting >= len(w.fresh.rows)/fewKeys
}
