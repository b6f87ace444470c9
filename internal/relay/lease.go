package relay

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/task"
)

const (
	leaseTime     = 5 * time.Second
	leaseInterval = time.Second
	// A holder that is cut off from the broker for outageGrace makes way for a replica that is not.
	outageGrace = 2 * time.Second
)

// competeForLease takes the lease whenever it is free and this replica could send.
func (r *Relay) competeForLease() {
	nextMove := time.Now().Add(r.PollInterval)
	for pause := time.Duration(0); task.Sleep(r.running, pause); {
		if up, _ := r.broker(); !up {
			if pause = leaseInterval / 20; isDue(nextMove) {
				r.monitor.report(r.running, movingDue, r.moveDueInOutage())
				nextMove = time.Now().Add(r.PollInterval)
			}
			continue
		}
		r.monitor.report(r.running, movingDue, nil)
		pause = leaseInterval / 2
		holder := rand.Text()
		taken, err := r.tryLease(holder)
		if r.monitor.report(r.running, "take the lease", err); taken {
			r.lead(holder)
		}
	}
}

func (r *Relay) tryLease(holder string) (bool, error) {
	ctx, cancel := context.WithTimeout(r.life, leaseTime)
	defer cancel()
	lease, err := r.Store.Lease(ctx)
	switch {
	case err != nil:
		return false, err
	case !lease.Expired:
		r.leaderQueue.Store(&lease.WakeQueue)
		return false, nil
	}
	r.leaderQueue.Store(nil)
	return r.Store.TakeLease(ctx, holder, leaseTime)
}

// lead does the work of the lease's holder, until the lease is lost or the relay stops.
func (r *Relay) lead(holder string) {
	r.Log.Info("this replica relays")
	r.leading.Store(true)
	held, lose := context.WithCancel(r.life)
	defer lose()
	maintaining, endMaintaining := task.Either(held, r.running)
	defer endMaintaining()

	var (
		tasks     task.Group
		wakeQueue atomic.Pointer[string]
		changed   = make(chan struct{}, 1)
	)
	wakeQueue.Store(new(""))
	tasks.Go(func() {
		r.listenForHints(maintaining, holder, func(queue string) {
			wakeQueue.Store(&queue)
			task.Signal(changed)
		})
	})
	tasks.Go(func() { r.moveDue(maintaining) })
	tasks.Go(func() { r.forgetIDs(maintaining) })
	tasks.Go(func() {
		defer lose()
		r.keepLease(held, changed, func() sqlstore.Lease { return sqlstore.Lease{Holder: holder, WakeQueue: *wakeQueue.Load()} })
	})
	newSender(r, holder).run(held)
	lose()
	tasks.Join()

	r.leading.Store(false)
	r.monitor.clear()
	ctx, cancel := context.WithTimeout(r.life, leaseTime)
	defer cancel()
	_ = r.Store.ReleaseLease(ctx, holder) // otherwise it expires
	r.Log.Info("this replica no longer relays")
}

// keepLease renews the lease, and returns once it is lost or should be given up.
func (r *Relay) keepLease(ctx context.Context, changed <-chan struct{}, lease func() sqlstore.Lease) {
	ticker := time.NewTicker(leaseInterval)
	defer ticker.Stop()
	for connected := time.Now(); ; {
		select {
		case <-ticker.C:
		case <-changed:
		case <-ctx.Done():
			return
		}
		if up, _ := r.broker(); up {
			connected = time.Now()
		} else if time.Since(connected) > outageGrace {
			return
		}
		renewal, cancel := context.WithTimeout(ctx, leaseTime)
		kept, err := r.Store.RenewLease(renewal, lease(), leaseTime)
		cancel()
		if r.monitor.report(ctx, "renew the lease", err); err == nil && !kept {
			return
		}
	}
}
