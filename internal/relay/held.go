package relay

import (
	"context"
	"time"

	"github.com/springhare/springhare/internal/sqlstore"
)

const (
	// The pause between two passes is passInterval, or passShare times what the last took to read.
	passInterval = 100 * time.Millisecond
	passShare    = 4
	// emptyInterval is how often an empty held table is looked at.
	emptyInterval = 5 * time.Second
)

// heldReader passes over the held table again and again, a page at a time. It
// reads a page only when the one before has been sent or refused, so a key is
// free exactly if its lowest held row is in the page and has waited long enough.
type heldReader struct {
	store *sqlstore.Store
	batch *batch
	// any is false only if the table is known to be empty.
	any bool

	after int64 // 0 between passes
	spent time.Duration
	ended time.Time
	pause time.Duration
}

func (h *heldReader) due() time.Time {
	switch {
	case len(h.batch.rows) > 0:
		return never()
	case h.after > 0:
		return time.Time{}
	case !h.any:
		return h.ended.Add(emptyInterval)
	}
	return h.ended.Add(h.pause)
}

// read returns the rows of the next page that are free to be sent.
func (h *heldReader) read(ctx context.Context) (free []*sqlstore.Row, err error) {
	start := time.Now()
	page, err := h.store.ReadHeld(ctx, h.after)
	if err != nil {
		return nil, err
	}
	firstHeld, err := h.store.FirstHeld(ctx, page)
	if err != nil {
		return nil, err
	}
	freeKeys := map[string]bool{}
	for _, row := range page {
		key := row.OrderKey
		if freeKeys[key] = !row.Waiting && (key == "" || freeKeys[key] || firstHeld[key] == row.ID); freeKeys[key] {
			free = append(free, row)
		}
	}
	fitting := free[:h.batch.fitting(free)]
	if err := h.store.Load(ctx, fitting); err != nil {
		return nil, err
	}

	h.any = len(page) > 0 || h.after > 0
	if len(free) == 0 {
		h.spent += time.Since(start)
	}
	switch {
	case len(fitting) < len(free):
		h.after = fitting[len(fitting)-1].ID
	case len(page) == sqlstore.Page || len(free) > 0:
		h.after = page[len(page)-1].ID
	default:
		h.after, h.spent, h.ended, h.pause = 0, 0, time.Now(), max(passInterval, passShare*h.spent)
	}
	return fitting, nil
}
