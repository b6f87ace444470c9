// Package publish takes messages to the broker and brings back their confirms.
//
// Sends to one exchange share a lane: one channel, on which they are pipelined
// in order. The broker punishes a mistake by closing the channel, so a missing
// exchange or a foreign user id harms no other lane. A lane's queue owns the
// state of its sends, and its goroutine owns the channel.
package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// MaxChannels is the most channels that a publisher's link should allow.
	MaxChannels = 256
	// maxRequests is how many requests a lane takes, which bounds the correlation ids that it remembers.
	maxRequests = 8192
	// refusalMemory is how long each request of a route has a lane to itself after the broker has refused one.
	refusalMemory = time.Minute
	// leastStallTime keeps a short send-timeout from making a slow broker look stalled.
	leastStallTime = 2 * time.Second
)

var (
	errBlocked = errors.New("the broker blocks sends, for want of memory or disk")
	errApart   = errors.New("the request needs a lane of its own")
)

// Publisher publishes over one link.
type Publisher struct {
	link     *link.Link
	settings config.Template
	window   *window
	// stallTime is how long a confirm may be awaited before its channel is
	// replaced. It leaves a send the time to go again.
	stallTime time.Duration
	// suspectTurn is held by the lane that sends what may close the connection.
	suspectTurn *semaphore.Weighted
	// ownLanes bounds the requests that have a lane to themselves, which leaves channels for other sends.
	ownLanes *semaphore.Weighted

	life    context.Context
	end     context.CancelFunc
	running task.Group // lanes, and what they leave behind

	mu    sync.Mutex
	lanes map[route]*lane // those that take sends, or nil once closed
	// refused has when the broker last closed a channel over a request, which also ended the others that awaited a reply on it.
	refused map[route]time.Time
}

// route is what the sends of one lane have in common.
type route struct {
	exchange, userID string
	requests         bool
}

// New returns a publisher. It uses the link only once there is a message.
func New(l *link.Link) *Publisher {
	settings := l.Config.Template
	p := &Publisher{
		link: l, settings: settings, window: newWindow(settings.MaxInFlight),
		stallTime:   max(settings.SendTimeout/2, leastStallTime),
		suspectTurn: semaphore.NewWeighted(1), ownLanes: semaphore.NewWeighted(MaxChannels / 4),
		lanes: map[route]*lane{}, refused: map[route]time.Time{},
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Publish accepts a send, waiting for room in the window. After a nil error
// the send gets an outcome without further use of the context.
func (p *Publisher) Publish(ctx context.Context, s *Send) error {
	if err := wire.CheckEncoding(s.Exchange, s.Key, &s.Message); err != nil {
		return fmt.Errorf("%w: %w", wire.ErrInvalid, err)
	}
	if s.Request {
		if outage := p.link.Outage(); outage != nil {
			return outage
		}
	}
	if err := p.accept(ctx, s); err != nil {
		return fmt.Errorf("%w: %w", wire.ErrNotSent, p.explain(err))
	}
	return nil
}

func (p *Publisher) accept(ctx context.Context, s *Send) error {
	s.Deadline()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.window.acquire(ctx, s); err != nil {
		return err
	}
	if s.Borrowed {
		s.ownBody()
	}
	s.Begin()
	err := p.join(s)
	if errors.Is(err, errApart) {
		err = p.sendApart(ctx, s)
	}
	if err != nil {
		p.window.release(s.room)
	}
	return err
}

// join adds s to the lane of its route.
func (p *Publisher) join(s *Send) error {
	r := routeOf(s)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes == nil {
		return wire.ErrClosed
	}
	if s.Request && time.Since(p.refused[r]) < refusalMemory {
		return errApart
	}
	l := p.lanes[r]
	if l == nil {
		l = p.newLane(r)
		p.lanes[r] = l
		defer p.running.Go(l.run)
	}
	if !l.queue.add(s) {
		return errApart
	}
	if l.requests {
		if l.taken++; l.taken == maxRequests {
			p.seal(l)
		}
	}
	return nil
}

// noteRefusal keeps the requests of a route apart for a while, since the next may be refused too.
func (p *Publisher) noteRefusal(r route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.refused, func(_ route, at time.Time) bool { return time.Since(at) > refusalMemory })
	p.refused[r] = time.Now()
}

// sendApart gives a request a lane of its own. Its refusal then harms no other. And each channel
// has its own reply address, so no reply to another request with this correlation id can reach it.
func (p *Publisher) sendApart(ctx context.Context, s *Send) error {
	ctx, cancel := s.Within(ctx)
	defer cancel()
	if err := p.ownLanes.Acquire(ctx, 1); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes == nil {
		p.ownLanes.Release(1)
		return wire.ErrClosed
	}
	l := p.newLane(routeOf(s))
	l.queue.add(s)
	p.seal(l)
	p.running.Go(func() {
		defer p.ownLanes.Release(1)
		l.run()
	})
	return nil
}

func routeOf(s *Send) route {
	return route{exchange: s.Exchange, userID: s.Message.UserId, requests: s.Request}
}

func (p *Publisher) newLane(r route) *lane {
	return &lane{route: r, publisher: p, queue: queue{
		window: p.window, explain: p.explain, ready: make(chan struct{}, 1), requests: map[string]*Send{},
	}}
}

// seal lets a lane take no more sends, so that it ends with those it has.
func (p *Publisher) seal(l *lane) {
	if p.lanes[l.route] == l {
		delete(p.lanes, l.route)
	}
	l.queue.seal()
}

// retire seals a lane if it has no sends, and reports whether it did.
func (p *Publisher) retire(l *lane) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.queue.length() > 0 {
		return false
	}
	p.seal(l)
	return true
}

// Obstacle returns why nothing can be sent now, or nil.
func (p *Publisher) Obstacle() error {
	if outage := p.link.Outage(); outage != nil || !p.link.Status().Blocked {
		return outage
	}
	return errBlocked
}

// explain adds to a timeout what the send was waiting for.
func (p *Publisher) explain(cause error) error {
	if obstacle := p.Obstacle(); obstacle != nil && !errors.Is(cause, wire.ErrClosed) {
		return fmt.Errorf("%w: %w", cause, obstacle)
	}
	return cause
}

// Close refuses new sends, waits for the open ones until the context ends, and
// then closes the link. It reports whether any were left. It waits for no reply.
func (p *Publisher) Close(ctx context.Context) error {
	p.mu.Lock()
	lanes := p.lanes
	p.lanes = nil
	p.mu.Unlock()

	flush, cancel := task.Reserve(ctx, 2*time.Second)
	defer cancel()
	var err error
	for _, l := range lanes {
		if !l.requests && !l.queue.flush(flush) {
			err = fmt.Errorf("some sends were left without a confirm: %w", p.explain(flush.Err()))
		}
	}
	p.end()
	farewell, cancel := task.Reserve(ctx, time.Second)
	defer cancel()
	p.link.Close(farewell)
	p.running.Join()
	return err
}
