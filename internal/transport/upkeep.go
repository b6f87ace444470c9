package transport

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/singleflight"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// RabbitMQ confirms messages to a new quorum queue at once, but writes the queue's
	// name to disk with a timer of 500 ms, which has to fire twice. Killed before
	// that, it comes back with the queue empty. No AMQP call hurries this.
	saveTime = 1250 * time.Millisecond
	// maxRemembered bounds each map of an upkeep. Forgetting only repeats work.
	maxRemembered = 4096
)

// upkeep looks after the queues in which Springhare stores messages, as seen
// from one link. What it remembers holds for one connection, since the broker
// behind the next may have lost anything. The zero upkeep is ready.
type upkeep struct {
	running singleflight.Group

	mu      sync.Mutex
	session *link.Session
	fresh   map[chore]time.Time  // until when a chore need not be repeated
	saving  map[string]time.Time // when a queue will be on the broker's disk; zero once it is
}

// chore names something that is done for an exchange or a queue.
type chore struct{ verb, name string }

// remember runs fn under the lock, with the maps being those of session.
func (u *upkeep) remember(session *link.Session, fn func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.session != session {
		u.session, u.fresh, u.saving = session, map[chore]time.Time{}, map[string]time.Time{}
	}
	if len(u.fresh) > maxRemembered {
		clear(u.fresh)
	}
	if len(u.saving) > maxRemembered {
		maps.DeleteFunc(u.saving, func(_ string, at time.Time) bool { return time.Since(at) > time.Minute })
	}
	fn()
}

// distrust has every chore done again.
func (u *upkeep) distrust() {
	u.mu.Lock()
	defer u.mu.Unlock()
	clear(u.fresh)
}

func (u *upkeep) isFresh(session *link.Session, c chore) (fresh bool) {
	u.remember(session, func() { fresh = time.Now().Before(u.fresh[c]) })
	return fresh
}

func (u *upkeep) markFresh(session *link.Session, c chore, period time.Duration) {
	u.remember(session, func() { u.fresh[c] = time.Now().Add(period) })
}

// every does a chore unless it succeeded within period. Callers that need it at
// the same time share one run.
func (u *upkeep) every(ctx context.Context, session *link.Session, period time.Duration, c chore, do func() error) error {
	for {
		if u.isFresh(session, c) {
			return nil
		}
		var mine bool
		shared := u.running.DoChan(c.verb+" "+c.name, func() (any, error) {
			mine = true
			err := do()
			if err == nil {
				u.markFresh(session, c, period)
			}
			return session, err
		})
		select {
		case result := <-shared:
			cutShort := errors.Is(result.Err, context.Canceled) || errors.Is(result.Err, context.DeadlineExceeded)
			if mine || (!cutShort && result.Val == session) { // another's deadline or connection says nothing about this one's
				return result.Err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// renewLease keeps an expires policy from deleting q before a message stored now
// has left it, provided that the policy allows a quarter more than q's delay.
// A quorum queue counts only fetching as use, so its first message is fetched
// and handed back. Brokers before 4.0 would move that to the end.
func (u *upkeep) renewLease(ctx context.Context, session *link.Session, q config.Queue) {
	if q.MessageTTL == 0 || !session.AtLeast(4, 0) {
		return
	}
	// Whatever makes this fail, and matters, also fails the storing that follows.
	_ = u.every(ctx, session, max(q.MessageTTL/4, time.Second), chore{"renew", q.Name}, func() error {
		err := session.Call(ctx, func(ch *amqp.Channel) error {
			d, found, err := ch.Get(q.Name, false)
			if !found {
				return err
			}
			return d.Nack(false, true)
		})
		if wire.Code(err) == amqp.NotFound {
			u.remember(session, func() { delete(u.fresh, chore{provideQueue, q.Name}) })
		}
		if wire.Refusal(err) {
			return nil
		}
		return err
	})
}

// saved reports whether queue is known to be on the broker's disk.
func (u *upkeep) saved(session *link.Session, queue string) (saved bool) {
	u.remember(session, func() {
		at, seen := u.saving[queue]
		saved = seen && at.IsZero()
	})
	return saved
}

func (u *upkeep) markSaved(session *link.Session, queue string) {
	u.remember(session, func() { u.saving[queue] = time.Time{} })
}

// markNew is for a queue that is about to be declared.
func (u *upkeep) markNew(queue string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.saving, queue)
}

// awaitSaved returns once queues, which exist, would survive a crash of the
// broker. Each is taken to be new when first seen, since another process may
// just have declared it. It fails if session ends first.
func (u *upkeep) awaitSaved(ctx context.Context, session *link.Session, queues ...string) error {
	var last time.Time
	u.remember(session, func() {
		for _, queue := range queues {
			if _, seen := u.saving[queue]; !seen {
				u.saving[queue] = time.Now().Add(saveTime)
			}
			if at := u.saving[queue]; at.After(last) {
				last = at
			}
		}
	})
	if last.IsZero() {
		return nil
	}
	if !task.Sleep(ctx, time.Until(last)) {
		return ctx.Err()
	}
	// An answer shows that the broker has lived that long. This call needs no permission.
	err := u.every(ctx, session, saveTime, chore{"ping", last.String()}, func() error {
		return session.Call(ctx, func(ch *amqp.Channel) error { return ch.Qos(0, 0, false) })
	})
	if err != nil {
		return err
	}
	for _, queue := range queues {
		u.markSaved(session, queue)
	}
	return nil
}
