package relay

import (
	"context"
	"time"

	"github.com/springhare/springhare/internal/sqlstore"
)

const (
	// shortestPoll is the first wait for the commit of a row that has been inserted.
	shortestPoll = 500 * time.Microsecond
	// The rest after a read grows with its rows, so it reaches longestRest only past a row for each restPerRow.
	restPerRow  = 500 * time.Microsecond
	longestRest = 20 * time.Millisecond
	// gapInterval is how often the database is asked which gaps can still fill.
	gapInterval = 250 * time.Millisecond
	// lagLimit is how long reads must have been leaving rows behind to count as lagging.
	lagLimit = time.Second
)

// freshReader decides when to read the outbox, and which ids.
type freshReader struct {
	store  *sqlstore.Store
	holder string
	batch  *batch
	poll   time.Duration

	unread     unread
	horizon    horizon
	nextGapsAt time.Time

	// The next read is at next, but not before rested.
	next, rested time.Time
	inserted     time.Time // of the latest Inserted hint
	behindSince  time.Time // zero if the last read took all that there was
}

// hear takes in hints, and an id that has been the outbox's lowest for a while.
func (f *freshReader) hear(hint Hint, lingering int64) {
	if hint&Inserted != 0 {
		f.inserted = time.Now()
		if soon := f.inserted.Add(shortestPoll); soon.Before(f.next) {
			f.next = soon
		}
	}
	if hint&Committed != 0 {
		f.next = time.Time{}
	}
	// A crash, failover or restore of the database can bring back ids that have been read.
	if lingering != 0 && f.batch.rows[lingering] == nil && !f.unread.contains(lingering) {
		f.unread, f.horizon, f.next = everything(), horizon{}, time.Time{}
	}
}

func (f *freshReader) due() time.Time {
	switch {
	case f.batch.full():
		return never()
	case f.next.Before(f.rested):
		return f.rested
	}
	return f.next
}

func (f *freshReader) lagging() bool {
	return !f.behindSince.IsZero() && time.Since(f.behindSince) > lagLimit
}

// read returns the next rows: those that are free to be sent, and those whose key has held rows.
func (f *freshReader) read(ctx context.Context, anyHeld bool) (free, blocked []*sqlstore.Row, err error) {
	found, err := f.store.Read(ctx, f.holder, f.unread)
	if err != nil {
		return nil, nil, err
	}
	rows := found[:f.batch.fitting(found)]
	var firstHeld map[string]int64
	if anyHeld {
		if firstHeld, err = f.store.FirstHeld(ctx, rows); err != nil {
			return nil, nil, err
		}
	}
	for _, row := range rows {
		switch {
		case f.batch.rows[row.ID] != nil:
		case firstHeld[row.OrderKey] != 0:
			blocked = append(blocked, row)
		default:
			free = append(free, row)
		}
	}
	if err := f.store.Load(ctx, free); err != nil {
		return nil, nil, err
	}

	complete := len(found) < sqlstore.Page && len(rows) == len(found)
	f.markRead(rows, complete)
	f.schedule(complete, len(rows))
	return free, blocked, nil
}

func (f *freshReader) markRead(rows []*sqlstore.Row, complete bool) {
	if len(f.unread) > maxRanges {
		f.unread = f.unread.joined(f.batch.ids())
	}
	empty := f.horizon.settled
	if !complete {
		empty = min(empty, rows[len(rows)-1].ID)
	}
	f.unread = f.unread.without(rows).above(empty)
}

// schedule sets the next read. The older an Inserted hint is, the slower the polls for its commit.
func (f *freshReader) schedule(complete bool, rows int) {
	now := time.Now()
	if !complete {
		if f.next, f.rested = now, now; f.behindSince.IsZero() {
			f.behindSince = now
		}
		return
	}
	f.behindSince = time.Time{}
	f.next = now.Add(min(max(now.Sub(f.inserted)/4, shortestPoll), f.poll))
	// Under steady writes, a short rest gives fewer and fuller reads, and leaves the database to the writers.
	f.rested = now.Add(min(time.Duration(max(rows-1, 0))*restPerRow, longestRest))
}

// closeGaps finds out which gaps can no longer fill, for the next read to drop.
func (f *freshReader) closeGaps(ctx context.Context) error {
	if len(f.unread) == 1 || !isDue(f.nextGapsAt) {
		return nil
	}
	f.nextGapsAt = time.Now().Add(gapInterval)
	writers, known, err := f.store.Writers(ctx)
	if known {
		f.horizon.observe(f.unread.highestRead(), writers)
	}
	return err
}
