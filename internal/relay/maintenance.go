package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/task"
)

const (
	forgetInterval = time.Second
	// forgetPause leaves the database to others between two pages of expired ids.
	forgetPause = 10 * time.Millisecond
)

const movingDue = "move due messages"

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
		if r.monitor.report(ctx, movingDue, err); err != nil {
			pause = longestRetry
		}
	}
}

// moveDueInOutage gives due messages their place in the outbox while no replica
// can send. It borrows the lease, since two that moved at once could reorder them.
func (r *Relay) moveDueInOutage() error {
	ctx, cancel := context.WithTimeout(r.life, leaseTime)
	defer cancel()
	if wait, err := r.Store.NextDue(ctx, time.Second); err != nil || wait > 0 {
		return err
	}
	holder := rand.Text()
	if taken, err := r.tryLease(holder); !taken {
		return err
	}
	var err error
	for moved, until := sqlstore.Page, time.Now().Add(leaseInterval); err == nil && moved == sqlstore.Page && !isDue(until); {
		moved, err = r.Store.MoveDue(ctx)
	}
	return errors.Join(err, r.Store.ReleaseLease(ctx, holder))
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
