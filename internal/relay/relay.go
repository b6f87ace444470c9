// Package relay takes an outbox's rows to the broker.
//
// Every replica runs a [Relay], and the one that holds the lease runs a sender.
// Safety does not rest on the lease: a replica that has lost it unawares can read
// no new row, and sends those that it has in order, which only repeats them.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// stopTimeout bounds the last sends, deletes and the lease's release at a stop.
const stopTimeout = 3 * time.Second

// Options are what a relay works with.
type Options struct {
	Store *sqlstore.Store
	// Create makes missing tables at the start.
	Create       bool
	PollInterval time.Duration
	Transport    transport.Transport
	// Publish starts a send as it is. After a nil error, done gets the outcome.
	Publish func(ctx context.Context, m *wire.Envelope, done func(error)) (*publish.Send, error)
	// MaxInFlight is the template's, which the relay shares with the service's other sends.
	MaxInFlight int
	Log         *slog.Logger
	// InTrace returns ctx in the trace that a message's headers name.
	InTrace func(ctx context.Context, headers map[string]any) context.Context
}

// Relay is one replica's part in relaying. It starts once and stops once.
type Relay struct {
	Options
	monitor *monitor
	// local is heard by this replica's sender, and remote is passed to another replica's.
	local, remote hints
	leading       atomic.Bool
	// leaderQueue is the wake queue of the replica that holds the lease, if that is another.
	leaderQueue atomic.Pointer[string]

	// A stop ends running at once, and life when the time for finishing is up.
	running, life        context.Context
	stopRunning, endLife context.CancelFunc
	tasks                task.Group
}

// New returns a relay that has not started.
func New(options Options) *Relay {
	options.Log = options.Log.With("outbox", options.Store.Prefix()+"outbox")
	r := &Relay{Options: options, monitor: &monitor{store: options.Store, log: logs.NewThrottle(options.Log)}}
	r.local.signal, r.remote.signal = make(chan struct{}, 1), make(chan struct{}, 1)
	r.life, r.endLife = context.WithCancel(context.Background())
	r.running, r.stopRunning = context.WithCancel(r.life)
	return r
}

// Start creates or verifies the tables, and begins to compete for the lease.
func (r *Relay) Start(ctx context.Context) error {
	if err := r.Store.Open(ctx, r.Create); err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	r.tasks.Go(r.competeForLease)
	r.tasks.Go(r.forwardHints)
	r.tasks.Go(func() { r.monitor.run(r.running) })
	return nil
}

// Stop finishes the rows that have been read and releases the lease. What it
// has no time for stays in the table, for another replica or the next start.
func (r *Relay) Stop(ctx context.Context) {
	ctx, release := task.Reserve(ctx, stopTimeout)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	r.stopRunning()
	_ = r.tasks.Wait(ctx)
	r.endLife()
	r.tasks.Join()
	r.monitor.log.Flush()
}

// Wake tells the relaying replica of new rows.
func (r *Relay) Wake(h Hint) {
	if r.leading.Load() {
		r.local.add(h)
	} else {
		r.remote.add(h)
	}
}

// Status returns a snapshot. It asks nothing of the database.
func (r *Relay) Status() Status {
	status := r.monitor.status()
	status.Relaying = r.leading.Load()
	return status
}

// Flush waits until the rows that are committed now have been sent and deleted.
func (r *Relay) Flush(ctx context.Context) error {
	unsent, err := r.Store.Unsent(ctx)
	r.Wake(Committed)
	for last, pauses := unsent.Last, task.Backoff(time.Millisecond, 100*time.Millisecond); err == nil && unsent.First != 0 && unsent.First <= last; {
		if !task.Sleep(ctx, pauses.NextBackOff()) {
			err = ctx.Err()
		} else {
			unsent, err = r.Store.Unsent(ctx)
		}
	}
	if refusal := r.Status().Refusal; err != nil && refusal != "" {
		return errors.Join(err, errors.New("a row is refused: "+refusal))
	}
	return err
}

// AwaitTried waits until each row that is not delayed has been sent, or is held behind a
// refusal. It also returns if the database fails or the context ends. It is for the test kit.
func (r *Relay) AwaitTried(ctx context.Context) {
	r.Wake(Committed)
	for {
		b, err := r.Store.Backlog(ctx)
		if err != nil || b.Count == 0 || (b.LowestID == 0 && b.Refused > 0) || !task.Sleep(ctx, 5*time.Millisecond) {
			return
		}
	}
}

// broker reports whether the publishing connection is up, and whether the broker blocks it.
func (r *Relay) broker() (up, blocked bool) {
	publishing := r.Transport.Connections()[0]
	return publishing.Address != "", publishing.Blocked
}
