package relay

import (
	"context"
	"time"

	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/task"
)

const (
	forgetInterval = time.Second
	// forgetPause leaves the database to others between two pages of expired ids.
	forgetPause = 10 * time.Millisecond
)

// moveDue passes delayed messages to the sender as they come due.
func (r *Relay) moveDue(ctx context.Context) {
	for pause := time.Duration(0); task.Sleep(ctx, pause); {
		var err error
		if pause, err = r.Store.NextDue(ctx, r.PollInterval); err == nil && pause <= 0 {
			var moved int
			if moved, err = r.Store.MoveDue(ctx); moved > 0 {
				r.local.add(Committed)
			} else { // they are being cancelled
				pause = r.PollInterval
			}
		}
		if r.monitor.report(ctx, "move due messages", err); err != nil {
			pause = longestRetry
		}
	}
}

// forgetIDs deletes the inbox's expired ids.
func (r *Relay) forgetIDs(ctx context.Context) {
	for pause := forgetInterval; task.Sleep(ctx, pause); {
		deleted, err := r.Store.Forget(ctx)
		r.monitor.report(ctx, "delete expired ids", err)
		if pause = forgetInterval; deleted == sqlstore.Page {
			pause = forgetPause
		}
	}
}
