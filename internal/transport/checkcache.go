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
	// maxRemembered bounds each map of a checkCache. Forgetting only repeats work.
	maxRemembered = 4096
)

// checkCache remembers what is known of the queues in which Springhare stores messages, as seen
// from one link. What it remembers holds for one connection, since the broker
// behind the next may have lost anything. The zero checkCache is ready.
type checkCache struct {
	running singleflight.Group

	mu      sync.Mutex
	session *link.Session
	fresh   map[check]time.Time  // until when a check need not be repeated
	saving  map[string]time.Time // when a queue will be on the broker's disk; zero once it is
}

// check names something that is looked up or declared for an exchange or a queue.
type check struct{ verb, name string }

// remember runs fn under the lock, with the maps being those of session.
func (cache *checkCache) remember(session *link.Session, fn func()) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.session != session {
		cache.session, cache.fresh, cache.saving = session, map[check]time.Time{}, map[string]time.Time{}
	}
	if len(cache.fresh) > maxRemembered {
		clear(cache.fresh)
	}
	if len(cache.saving) > maxRemembered {
		maps.DeleteFunc(cache.saving, func(_ string, at time.Time) bool { return time.Since(at) > time.Minute })
	}
	fn()
}

// invalidate has every check done again.
func (cache *checkCache) invalidate() {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	clear(cache.fresh)
}

func (cache *checkCache) isFresh(session *link.Session, c check) (fresh bool) {
	cache.remember(session, func() { fresh = time.Now().Before(cache.fresh[c]) })
	return fresh
}

func (cache *checkCache) markFresh(session *link.Session, c check, period time.Duration) {
	cache.remember(session, func() { cache.fresh[c] = time.Now().Add(period) })
}

// every does a check unless it succeeded within period. Callers that need it at
// the same time share one run.
func (cache *checkCache) every(ctx context.Context, session *link.Session, period time.Duration, c check, do func() error) error {
	for {
		if cache.isFresh(session, c) {
			return nil
		}
		var mine bool
		shared := cache.running.DoChan(c.verb+" "+c.name, func() (any, error) {
			mine = true
			err := do()
			if err == nil {
				cache.markFresh(session, c, period)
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
func (cache *checkCache) renewLease(ctx context.Context, session *link.Session, q config.Queue) {
	if q.MessageTTL == 0 || !session.AtLeast(4, 0) {
		return
	}
	// Whatever makes this fail, and matters, also fails the storing that follows.
	_ = cache.every(ctx, session, max(q.MessageTTL/4, time.Second), check{"renew", q.Name}, func() error {
		err := session.Call(ctx, func(ch *amqp.Channel) error {
			d, found, err := ch.Get(q.Name, false)
			if !found {
				return err
			}
			return d.Nack(false, true)
		})
		if wire.Code(err) == amqp.NotFound {
			cache.remember(session, func() { delete(cache.fresh, check{provideQueue, q.Name}) })
		}
		if wire.Refusal(err) {
			return nil
		}
		return err
	})
}

// saved reports whether queue is known to be on the broker's disk.
func (cache *checkCache) saved(session *link.Session, queue string) (saved bool) {
	cache.remember(session, func() {
		at, seen := cache.saving[queue]
		saved = seen && at.IsZero()
	})
	return saved
}

func (cache *checkCache) markSaved(session *link.Session, queue string) {
	cache.remember(session, func() { cache.saving[queue] = time.Time{} })
}

// markNew is for a queue that is about to be declared.
func (cache *checkCache) markNew(queue string) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	delete(cache.saving, queue)
}

// awaitSaved returns once queues, which exist, would survive a crash of the
// broker. Each is taken to be new when first seen, since another process may
// just have declared it. It fails if session ends first.
func (cache *checkCache) awaitSaved(ctx context.Context, session *link.Session, queues ...string) error {
	var last time.Time
	cache.remember(session, func() {
		for _, queue := range queues {
			if _, seen := cache.saving[queue]; !seen {
				cache.saving[queue] = time.Now().Add(saveTime)
			}
			if at := cache.saving[queue]; at.After(last) {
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
	err := cache.every(ctx, session, saveTime, check{"ping", last.String()}, func() error {
		return session.Call(ctx, func(ch *amqp.Channel) error { return ch.Qos(0, 0, false) })
	})
	if err != nil {
		return err
	}
	for _, queue := range queues {
		cache.markSaved(session, queue)
	}
	return nil
}
