package consume

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// gate holds workers back while it is shut. The zero gate is open.
type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() { g.opened.CompareAndSwap(nil, new(make(chan struct{}))) }

func (g *gate) isShut() bool { return g.opened.Load() != nil }

func (g *gate) open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

// wait returns once the gate is open or the context ends.
func (g *gate) wait(ctx context.Context) {
	if opened := g.opened.Load(); opened != nil {
		select {
		case <-*opened:
		case <-ctx.Done():
		}
	}
}

// longestAlone bounds how long one call keeps all others from starting.
const longestAlone = 30 * time.Second

// isolation keeps the calls of all listeners from starting while one runs alone.
type isolation struct {
	gate gate
	turn chan struct{}

	mu      sync.Mutex
	waiting int
}

// enter waits for the turn to run alone, or for the context, and returns what ends it.
func (i *isolation) enter(ctx context.Context) (leave func()) {
	i.count(+1)
	select {
	case i.turn <- struct{}{}:
	case <-ctx.Done():
		return func() { i.count(-1) }
	}
	end := sync.OnceFunc(func() {
		<-i.turn
		i.count(-1)
	})
	limit := time.AfterFunc(longestAlone, end)
	return func() {
		limit.Stop()
		end()
	}
}

func (i *isolation) count(change int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.waiting += change; i.waiting > 0 {
		i.gate.shut()
	} else {
		i.gate.open()
	}
}
