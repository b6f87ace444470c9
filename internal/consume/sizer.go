package consume

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/config"
)

const (
	maxWindow     = 65535 // basic.qos has 16 bits
	largestWindow = 16384 // that the sizer chooses, unless the workers need more
	// A handler may hold its messages in manual, so their time says nothing. In
	// none the window only bounds memory, and the broker deals messages out evenly.
	plainPrefetch = 250

	// The workers should hold enough to last two round trips and this long. With
	// order they need more, to find different keys in it.
	supply, orderedSupply = 100 * time.Millisecond, 500 * time.Millisecond
	// Each resize costs a channel. So a window shrinks only once it lasts longer
	// than tolerated, and hands messages back only if they would wait longer than excessive.
	tolerated, excessive = time.Second, 3 * time.Second
	mostGrowth           = 256

	// The means are updated after this long, or after a windowful.
	sampleTime = 50 * time.Millisecond
	// Large bodies are remembered for a while, since more of them tend to follow.
	sizeHalfLife = 2 * time.Second
)

// sizer chooses how many messages a listener holds, from the time that they take and their size.
type sizer struct {
	*listener
	// fixed is the window of each queue if the settings give one, and else 0.
	fixed int
	// changed is called when the means have been updated.
	changed func()
	// held and heldBytes count the unsettled deliveries of all queues.
	held, heldBytes atomic.Int64
	// progress is when a call last ended, or the listener began to hold messages.
	progress atomic.Int64

	mu        sync.Mutex
	roundTrip time.Duration
	// pace is a worker's mean time for a delivery. It counts as weight samples.
	pace, weight float64
	size         float64
	wanted       float64 // the window of the whole listener
	// The samples since the last update.
	since          time.Duration
	samples, bytes float64
	spent          time.Duration
}

func newSizer(l *listener, changed func()) *sizer {
	z := &sizer{listener: l, changed: changed, wanted: float64(l.capacity()), since: now()}
	prefetch, mode := l.settings.Prefetch, l.settings.AcknowledgeMode
	if prefetch == config.PrefetchAuto && mode != config.AcknowledgeAuto {
		prefetch = plainPrefetch
	}
	if prefetch != config.PrefetchAuto {
		z.fixed = z.windowFor(prefetch)
	}
	if mode == config.AcknowledgeNone {
		z.fixed = max(z.fixed, plainPrefetch)
	}
	return z
}

func (z *sizer) windowFor(prefetch int) int {
	return min(max(z.settings.Concurrency*prefetch, z.capacity()), maxWindow)
}

// sawRoundTrip keeps the shortest, since the others include queueing.
func (z *sizer) sawRoundTrip(d time.Duration) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.roundTrip == 0 || d < z.roundTrip {
		z.roundTrip = d
	}
}

// sawSize takes the size of a body before it has been handled.
func (z *sizer) sawSize(bytes int) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.size = max(z.size, float64(bytes))
}

// sawPace takes the time that calls have run so far, without waiting for their end.
func (z *sizer) sawPace(atLeast time.Duration) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.pace, z.weight, z.wanted = max(z.pace, float64(atLeast)), 1, float64(z.capacity())
}

// sawWork records that jobs kept a worker from start until end.
func (z *sizer) sawWork(jobs []*job, start, end time.Duration) {
	if z.progress.Store(int64(end)); z.fixed > 0 {
		return
	}
	z.mu.Lock()
	for _, j := range jobs {
		if j.batch != nil {
			share := 1 / float64(len(j.batch.parts))
			z.samples, z.bytes = z.samples+share, z.bytes+share*float64(j.batch.whole.entry.size)
		} else {
			z.samples, z.bytes = z.samples+1, z.bytes+float64(j.entry.size)
		}
	}
	z.spent += end - start
	due := z.samples >= z.wanted || end-z.since >= sampleTime
	if due {
		z.update(end)
	}
	z.mu.Unlock()
	if due {
		z.changed()
	}
}

func (z *sizer) update(at time.Duration) {
	z.pace = max((z.pace*z.weight+float64(z.spent))/(z.weight+z.samples), 1)
	z.size = max(z.bytes/z.samples, z.size*math.Exp2(-float64(at-z.since)/float64(sizeHalfLife)))
	horizon := supply
	if z.ordered() {
		horizon = orderedSupply
	}
	capacity := float64(z.capacity())
	z.wanted = min(capacity+z.finishedIn(2*z.roundTrip+horizon), z.wanted*mostGrowth, max(largestWindow, 2*capacity))
	z.weight, z.since, z.samples, z.bytes, z.spent = z.samples, at, 0, 0, 0
}

// finishedIn returns how many deliveries the workers finish in d.
func (z *sizer) finishedIn(d time.Duration) float64 {
	if z.pace == 0 {
		return math.Inf(1)
	}
	return float64(z.workers()) * float64(d) / z.pace
}

// sureWindow returns a window that a stop can finish, even if the handler slows down or batches are short.
func (z *sizer) sureWindow() int {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.pace == 0 {
		return z.workers()
	}
	return max(int(min(z.finishedIn(excessive), float64(passingDepth*z.capacity()))), z.workers())
}

// advice is what the sizer says of one queue's window.
type advice struct {
	window int
	// The window should shrink if it is above shrinkAbove, and messages should go
	// back to the broker if more than handBackAbove are held.
	shrinkAbove, handBackAbove float64
}

// advise sizes the window of one of busy queues, in which blocked messages wait for a pause to end.
func (z *sizer) advise(busy, blocked int) advice {
	z.mu.Lock()
	defer z.mu.Unlock()
	queues, room := float64(busy), float64(4*blocked)
	// Half of the bytes are left for sizes to vary, unless that would leave workers idle.
	most := float64(z.settings.MaxPrefetchSize) / max(z.size, 1)
	fit := max(most/2, min(most*0.9, float64(z.capacity())))
	window := max(math.Round(min(z.wanted/queues+room, fit/queues, max(largestWindow, z.wanted), maxWindow)), 1)
	return advice{
		window:        int(window),
		shrinkAbove:   min(max(z.finishedIn(tolerated)/queues+room, 2*window), max(most/queues, window)),
		handBackAbove: max(z.finishedIn(excessive)/queues+room, 2*window),
	}
}

// limitFor returns the largest window while messages arrive that have come back
// that many times. Each return brings all that a window holds nearer to the delivery limit.
func (z *sizer) limitFor(returns int) int {
	switch returns {
	case 0:
		return maxWindow
	case 1, 2:
		return max(z.capacity(), largestWindow>>(4*returns))
	}
	return 1
}
