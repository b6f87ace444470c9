package sqlstore

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/springhare/springhare/internal/wire"
)

// inlineSize is the largest message that is read together with its row, which bounds a page's memory.
const inlineSize = 4096

// Table is one of the two tables from which messages are sent.
type Table string

// The tables. A row keeps its id when it moves from the first to the second.
const (
	Outbox Table = "{outbox}"
	Held   Table = "{held}"
)

// Row is a stored message.
type Row struct {
	Table    Table
	ID       int64
	OrderKey string
	// Message is nil until [Store.Load] has fetched it, unless it came with the row.
	Message   []byte
	Size      int64
	CreatedAt int64
	// Attempts counts the broker's refusals, and Waiting is true until the pause after the last has passed.
	Attempts int64
	Waiting  bool
}

func idsOf(rows []*Row) []int64 {
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return ids
}

// Insert stores a message in the application's transaction.
func (s *Store) Insert(ctx context.Context, tx Execer, m *wire.Envelope) (err error) {
	var orderKey any
	if key := wire.OrderKey(m.Publishing.Headers); key != "" { // a forwarded message may have any header
		if err := wire.CheckLength("order key", key); err != nil {
			return fmt.Errorf("%w: %w", wire.ErrInvalid, err)
		}
		orderKey = []byte(key)
	}
	if m.Delay > 0 {
		_, err = tx.Exec(ctx, s.insertDelayed, orderKey, Encode(m), []byte(m.Publishing.MessageId), wire.Millis(m.Delay)+1)
	} else {
		_, err = tx.Exec(ctx, s.insert, orderKey, Encode(m))
	}
	return err
}

// Range is the ids from First to Last.
type Range struct{ First, Last int64 }

// Endless is the Last of a range that takes in all ids still to come.
const Endless = math.MaxInt64

// fence is a condition that holds only while holder has the lease. A holder is letters and digits.
func fence(holder string) string {
	return "(SELECT holder FROM {lease} WHERE id = 1) = '" + holder + "'"
}

// Read returns the outbox's lowest rows within ranges, which ascend, as of one moment.
// It finds none unless holder has the lease.
func (s *Store) Read(ctx context.Context, holder string, ranges []Range) ([]*Row, error) {
	columns := fmt.Sprintf("id, order_key, CASE WHEN {size}(message) <= %d THEN message END AS message, {size}(message) AS size, created_at", inlineSize)
	var (
		query string
		args  []any
	)
	if s.numbered {
		firsts, lasts := make([]int64, len(ranges)), make([]int64, len(ranges))
		for i, r := range ranges {
			firsts[i], lasts[i] = r.First, r.Last
		}
		// Given a constant limit, a planner with stale statistics may fetch and sort a whole range.
		query = "SELECT o.* FROM unnest(" + arrayParameter + ", " + arrayParameter + ") AS r (first_id, last_id), LATERAL (SELECT " + columns +
			" FROM {outbox} WHERE id BETWEEN first_id AND last_id ORDER BY id LIMIT (SELECT {page})) o WHERE "
		args = []any{array(firsts), array(lasts)}
	} else {
		if s.oneWriter { // nothing can appear below what has been seen
			ranges = ranges[len(ranges)-1:]
		}
		within := make([]string, len(ranges))
		for i, r := range ranges {
			within[i] = fmt.Sprintf("id BETWEEN %d AND %d", r.First, r.Last)
		}
		query = "SELECT " + columns + " FROM {outbox}{by id} WHERE (" + strings.Join(within, " OR ") + ") AND "
	}

	var (
		rows []*Row
		row  = Row{Table: Outbox}
		key  []byte
	)
	err := s.queryReplanned(ctx, query+fence(holder)+" ORDER BY id LIMIT {page}", args,
		[]any{&row.ID, &key, &row.Message, &row.Size, &row.CreatedAt}, func() {
			row.OrderKey = string(key)
			rows = append(rows, new(row))
		})
	return rows, err
}

// Load fetches the messages that rows of one table lack.
func (s *Store) Load(ctx context.Context, rows []*Row) error {
	lacking := map[int64]*Row{}
	var ids []int64
	for _, row := range rows {
		if row.Message == nil {
			lacking[row.ID], ids = row, append(ids, row.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	var (
		id      int64
		message []byte
	)
	among, args := s.among(ids)
	err := s.queryReplanned(ctx, "SELECT id, message FROM "+string(rows[0].Table)+" WHERE "+among, args, []any{&id, &message}, func() {
		lacking[id].Message = message
		delete(lacking, id)
	})
	if err == nil && len(lacking) > 0 {
		return errRowsGone
	}
	return err
}

// Delete removes rows of one table, which the broker has confirmed.
func (s *Store) Delete(ctx context.Context, rows []*Row) error {
	// After a failover that lost its last commits, a database gives their ids to newer rows.
	var newest int64
	for _, row := range rows {
		newest = max(newest, row.CreatedAt)
	}
	_, err := s.exec(ctx, s.pool, fmt.Sprintf("{delete o} FROM %s AS o{by id} WHERE id IN (%s) AND created_at <= %d{no flush}",
		rows[0].Table, list(idsOf(rows)), newest))
	return err
}

// Writers names the open transactions that may yet add a row with an id that has
// been given out. It reports false if the database cannot tell.
func (s *Store) Writers(ctx context.Context) (names []string, known bool, err error) {
	if s.writers == "" {
		return nil, s.oneWriter, nil
	}
	var name string
	known = true
	err = s.query(ctx, s.pool, s.writers, nil, []any{&name}, func() { names, known = append(names, name), known && name != "" })
	return names, known && err == nil, err
}

// Backlog describes the messages that are due and not yet confirmed.
type Backlog struct {
	Count, Refused, Delayed int64
	// Age is that of the oldest.
	Age time.Duration
	// LowestID is of the outbox, and 0 if that is empty.
	LowestID int64
	// Refusal is the error of the oldest refused row.
	Refusal string
}

// Backlog counts the rows.
func (s *Store) Backlog(ctx context.Context) (b Backlog, err error) {
	var (
		waiting, held, due int64
		ages               [3]int64
	)
	err = s.queryRow(ctx, `SELECT * FROM
		(SELECT count(*) AS waiting, coalesce({now} - min(created_at), 0) AS waiting_age, coalesce(min(id), 0) AS lowest FROM {outbox}) o,
		(SELECT count(*) AS held, coalesce({now} - min(created_at), 0) AS held_age, count(last_error) AS refused FROM {held}) h,
		(SELECT count(*) AS scheduled, coalesce({now} - min(due_at), 0) AS due_age, count(CASE WHEN due_at <= {now} THEN 1 END) AS due FROM {delayed}) d`,
		&waiting, &ages[0], &b.LowestID, &held, &ages[1], &b.Refused, &b.Delayed, &ages[2], &due)
	b.Count, b.Delayed, b.Age = waiting+held+due, b.Delayed-due, time.Duration(max(ages[0], ages[1], ages[2], 0))*time.Millisecond
	if err == nil && b.Refused > 0 {
		err = s.queryRow(ctx, "SELECT last_error FROM {held} WHERE last_error IS NOT NULL ORDER BY id LIMIT 1", &b.Refusal)
	}
	return b, err
}

// Unsent returns the lowest and the highest id in the outbox and the held table, or zeros.
func (s *Store) Unsent(ctx context.Context) (ids Range, err error) {
	err = s.queryRow(ctx, `SELECT coalesce(min(first_id), 0), coalesce(max(last_id), 0) FROM (
		SELECT min(id) AS first_id, max(id) AS last_id FROM {outbox} UNION ALL SELECT min(id), max(id) FROM {held}) ids`,
		&ids.First, &ids.Last)
	return ids, err
}
