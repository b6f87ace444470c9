package consume

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// A run of bad messages and an outage look alike at first. So the interval
// between calls grows with the fourth power of the messages that have failed in
// a row: 250 pass in a second, and outageAt of them bring it to slowestInterval.
const (
	outageAt        = 670
	slowestInterval = time.Second
	// Where retries succeed, failed first attempts are no sign of an outage. So each such
	// success takes excusedByRetry from the count of failures, down to minus mostExcused.
	excusedByRetry, mostExcused = 100, 20_000
)

// pacer spaces a listener's calls: for rate-limit, while most messages fail, and
// while the breaker is open. It never changes what a failure costs a message.
type pacer struct {
	*listener
	limiter *rate.Limiter
	// interval is the least time between paced calls, as a time.Duration.
	interval atomic.Int64
	open     atomic.Bool // the breaker
	turn     chan struct{}
	eased    chan struct{}
	last     time.Time // of the latest paced call; whoever has the turn owns it

	mu       sync.Mutex
	failing  atomic.Int64     // messages that failed their first attempt; each success halves it
	latest   task.Queue[bool] // the breaker's window, true for a failure
	failures int
}

func newPacer(l *listener) *pacer {
	p := &pacer{listener: l, turn: make(chan struct{}, 1), eased: make(chan struct{}, 1)}
	if limit := l.settings.RateLimit; limit > 0 {
		// A hundredth of a second may go at once, since sleeps are not finer than that.
		p.limiter = rate.NewLimiter(rate.Limit(limit), max(int(limit/100), 1))
	}
	return p
}

func (p *pacer) slowed() bool { return p.interval.Load() > 0 }

// awaitRate returns once n messages may start under rate-limit, or the context ends.
func (p *pacer) awaitRate(ctx context.Context, n int) {
	if p.limiter == nil {
		return
	}
	var wait time.Duration
	for range n {
		wait = p.limiter.Reserve().Delay()
	}
	task.Sleep(ctx, p.Until(time.Now().Add(wait)))
}

// awaitTurn reports whether a call may start before the context ends. A retry
// that this process has timed waits only for the breaker: its success shows
// soonest that a failure has passed. The turn is spent only if the call is then still needed.
func (p *pacer) awaitTurn(ctx context.Context, retry bool, needed func() bool) bool {
	if !p.slowed() || (retry && !p.open.Load()) {
		return true
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return false
	}
	for {
		wait := p.Until(p.last.Add(time.Duration(p.interval.Load())))
		if wait <= 0 {
			if needed() {
				p.last = time.Now()
			}
			return true
		}
		select {
		case <-time.After(wait):
		case <-p.eased:
		case <-ctx.Done():
			return false
		}
	}
}

// record takes the result of a call. A rejection is the message's own fault, and says nothing.
func (p *pacer) record(attempt int, err error) {
	if (err == nil && attempt == 1 && p.failing.Load() == 0 && !p.settings.Breaker.Enabled) || IsReject(err) {
		return
	}
	p.mu.Lock()
	before, wasOpen := p.interval.Load(), p.open.Load()
	switch failing := p.failing.Load(); {
	case err == nil && attempt == 1:
		p.failing.Store(max(failing, 0) / 2)
	case err == nil:
		p.failing.Store(max(min(failing, failing/2)-excusedByRetry, -mostExcused))
	case attempt == 1:
		p.failing.Store(min(failing+1, outageAt))
	}
	if p.settings.Breaker.Enabled {
		p.updateBreaker(err != nil)
	}
	interval, open := p.currentInterval(), p.open.Load()
	p.interval.Store(int64(interval))
	p.mu.Unlock()

	if int64(interval) < before {
		task.Signal(p.eased)
	}
	switch {
	case open && !wasOpen:
		p.log.Warn("breaker open, since most messages fail", "error", wire.Clip(err.Error(), 2048))
	case wasOpen && !open:
		p.log.Info("breaker closed")
	case before == 0 && interval > 0:
		p.log.Warn("slowing down, since most messages fail", "error", wire.Clip(err.Error(), 2048))
	}
}

// updateBreaker opens the breaker when more than half of its window has failed, and closes it at a success.
func (p *pacer) updateBreaker(failed bool) {
	if p.open.Load() {
		if !failed {
			p.latest, p.failures = task.Queue[bool]{}, 0
			p.open.Store(false)
		}
		return
	}
	if p.latest.Len() == p.settings.Breaker.Window && p.latest.Pop() {
		p.failures--
	}
	if p.latest.Push(failed); failed {
		p.failures++
	}
	p.open.Store(2*p.failures > p.settings.Breaker.Window)
}

func (p *pacer) currentInterval() time.Duration {
	if p.open.Load() {
		return p.settings.Breaker.ProbeInterval
	}
	slowest := min(slowestInterval, 5*min(p.settings.RequeueDelay, slowestInterval))
	interval := time.Duration(float64(slowest) * math.Pow(float64(max(p.failing.Load(), 0))/outageAt, 4))
	return interval.Truncate(time.Millisecond)
}
