package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/springhare/springhare/internal/wire"
)

// Hold moves rows from the outbox to the held table, unless holder has lost the lease.
// It takes no transaction, whose locks a frozen replica would keep. A crash
// between its statements leaves the rows in both tables, which only repeats them.
func (s *Store) Hold(ctx context.Context, holder string, rows []*Row) error {
	these := " FROM {outbox} AS o{by id} WHERE id IN (" + list(idsOf(rows)) + ") AND " + fence(holder)
	const columns = "id, order_key, message, created_at"
	if _, err := s.exec(ctx, s.pool, "{insert new} INTO {held} ("+columns+") SELECT "+columns+these+"{or skip}"); err != nil {
		return err
	}
	_, err := s.exec(ctx, s.pool, "{delete o}"+these+" AND created_at = (SELECT h.created_at FROM {held} h WHERE h.id = o.id)")
	return err
}

// Refusal is a failed attempt at a held row.
type Refusal struct {
	ID, Attempts int64
	Pause        time.Duration
	Cause        error
}

// RecordRefusals writes each row's error, and when it is to be tried again.
func (s *Store) RecordRefusals(ctx context.Context, refusals []Refusal) error {
	for chunk := range slices.Chunk(refusals, 200) {
		var (
			attempts, pauses, causes strings.Builder
			ids                      []int64
			args                     []any
		)
		for _, r := range chunk {
			fmt.Fprintf(&attempts, " WHEN %d THEN %d", r.ID, r.Attempts)
			fmt.Fprintf(&pauses, " WHEN %d THEN %d", r.ID, r.Pause.Milliseconds())
			fmt.Fprintf(&causes, " WHEN %d THEN ?", r.ID)
			ids, args = append(ids, r.ID), append(args, printableASCII(r.Cause.Error()))
		}
		_, err := s.exec(ctx, s.pool, fmt.Sprintf(
			"UPDATE {held} SET attempts = CASE id%s END, retry_at = {now} + CASE id%s END, last_error = CASE id%s END WHERE id IN (%s)",
			&attempts, &pauses, &causes, list(ids)), args...)
		if err != nil {
			return err
		}
	}
	return nil
}

// printableASCII returns what a text column takes, whatever the database's encoding.
func printableASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, wire.Clip(text, 2048))
}

// ReadHeld returns the lowest held rows with an id above after, without their messages.
func (s *Store) ReadHeld(ctx context.Context, after int64) (rows []*Row, err error) {
	var (
		row  = Row{Table: Held}
		key  []byte
		wait int64
	)
	err = s.queryReplanned(ctx,
		"SELECT id, order_key, {size}(message), created_at, attempts, retry_at - {now} FROM {held} WHERE id > ? ORDER BY id LIMIT {page}",
		[]any{after}, []any{&row.ID, &key, &row.Size, &row.CreatedAt, &row.Attempts, &wait}, func() {
			row.OrderKey, row.Waiting = string(key), wait > 0
			rows = append(rows, new(row))
		})
	return rows, err
}

// errRowsGone tells that someone else has removed rows since they were read.
var errRowsGone = errors.New("rows were removed while they were being read")

// FirstHeld returns the lowest held id for each order key of rows, which are of
// one table. A key with no held row is left out.
func (s *Store) FirstHeld(ctx context.Context, rows []*Row) (map[string]int64, error) {
	var ids []int64
	first := map[string]int64{}
	for _, row := range rows {
		if _, listed := first[row.OrderKey]; !listed && row.OrderKey != "" {
			first[row.OrderKey], ids = 0, append(ids, row.ID)
		}
	}
	if clear(first); len(ids) == 0 {
		return first, nil
	}
	var (
		key   []byte
		id    int64
		found int
	)
	among, args := s.among(ids)
	err := s.queryReplanned(ctx, "SELECT order_key, coalesce(("+s.firstHeld+"), 0) FROM "+string(rows[0].Table)+" o WHERE "+among, args,
		[]any{&key, &id}, func() {
			if found++; id > 0 {
				first[string(key)] = id
			}
		})
	if err == nil && found < len(ids) {
		err = errRowsGone
	}
	return first, err
}
