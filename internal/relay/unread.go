package relay

import (
	"cmp"
	"slices"

	"github.com/springhare/springhare/internal/sqlstore"
)

// maxRanges is the number of ranges past which neighbours are joined.
const maxRanges = 64

// unread is the ids at which a row may still appear: the gaps between those that
// have been read, and last of all an endless range.
//
// An id is given out at the insert and appears at the commit, so a plain cursor
// would pass over a slow transaction's row. Reading from the lowest id each time
// would be right, but wades through the deleted rows that an old snapshot keeps.
// Reading the gaps finds every late row, no later than any row committed after it.
type unread []sqlstore.Range

func everything() unread { return unread{{First: 1, Last: sqlstore.Endless}} }

// highestRead returns the id below the endless range.
func (u unread) highestRead() int64 { return u[len(u)-1].First - 1 }

func (u unread) contains(id int64) bool {
	return slices.ContainsFunc(u, func(r sqlstore.Range) bool { return r.First <= id && id <= r.Last })
}

// without returns u less the ids of rows, which ascend.
func (u unread) without(rows []*sqlstore.Row) unread {
	var rest unread
	for _, r := range u {
		for ; len(rows) > 0 && rows[0].ID <= r.Last; rows = rows[1:] {
			id := rows[0].ID
			if id > r.First {
				rest = append(rest, sqlstore.Range{First: r.First, Last: id - 1})
			}
			r.First = max(r.First, id+1)
		}
		if r.First <= r.Last {
			rest = append(rest, r)
		}
	}
	return rest
}

// above returns u less the gaps' ids up to id.
func (u unread) above(id int64) unread {
	id = min(id, u.highestRead())
	for u[0].Last <= id {
		u = u[1:]
	}
	u[0].First = max(u[0].First, id+1)
	return u
}

// joined halves the number of gaps by joining the nearest neighbours, but none
// across one of the ids in keepOut, which ascend. Rolled-back rows leave gaps for good.
func (u unread) joined(keepOut []int64) unread {
	var joinable []int // i stands for the ids between u[i-1] and u[i]
	for i := 1; i < len(u)-1; i++ {
		if at, _ := slices.BinarySearch(keepOut, u[i-1].Last+1); at == len(keepOut) || keepOut[at] >= u[i].First {
			joinable = append(joinable, i)
		}
	}
	slices.SortStableFunc(joinable, func(i, j int) int { return cmp.Compare(u[i].First-u[i-1].Last, u[j].First-u[j-1].Last) })
	joinable = joinable[:max(len(joinable)-maxRanges/2, 0)]
	slices.Sort(joinable)

	var rest unread
	for i, r := range u {
		if len(joinable) > 0 && joinable[0] == i {
			rest[len(rest)-1].Last, joinable = r.Last, joinable[1:]
		} else {
			rest = append(rest, r)
		}
	}
	return rest
}

// horizon finds the id up to which no open transaction can add a row.
type horizon struct {
	settled int64
	// candidate becomes settled once the transactions in writers have ended.
	candidate int64
	writers   []string
}

// observe takes the transactions that write to the outbox, as listed after the id highest had been read.
func (h *horizon) observe(highest int64, writers []string) {
	if slices.ContainsFunc(h.writers, func(name string) bool { return slices.Contains(writers, name) }) {
		return
	}
	h.settled, h.candidate, h.writers = h.candidate, highest, writers
	if len(writers) == 0 {
		h.settled = highest
	}
}
