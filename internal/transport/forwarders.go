package transport

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
)

// forwarderGrace bounds the stop of the forwarders, which hold a message for longestHold at most.
const forwarderGrace = 2 * topology.DelayStep

// Forwarding is a Transport that forwards delayed sends, as all do that have a broker.
type Forwarding interface {
	// Delays returns the state of each exchange whose delayed sends the process forwards.
	Delays() []DelayStatus
	// KeepRetries ends the forwarding of retries for all but these queues.
	KeepRetries(queues map[string]bool)
	// LogInTrace says, before the start, how a message's headers give the context for a line about it.
	LogInTrace(func(context.Context, map[string]any) context.Context)
}

// DelayStatus is a snapshot of the delayed sends to one exchange.
type DelayStatus struct {
	Exchange string
	// Parked counts those that could not be delivered, as of a few seconds ago.
	Parked int
	// Err is why this process does not forward them, which leaves that to others or to the broker.
	Err error
}

// forwarders runs a forwarder for each ready queue that the process knows of.
type forwarders struct {
	rabbit  *rabbit
	log     *logs.Throttle
	inTrace func(context.Context, map[string]any) context.Context // may be nil
	// intake ends when no more messages are to be taken, and life when those taken are given up.
	intake, life    context.Context
	stopIntake, end context.CancelFunc
	running         task.Group
	discovery       sync.Once

	mu       sync.Mutex
	bySource map[source]*forwarder
}

func newForwarders(r *rabbit, log *logs.Throttle) *forwarders {
	fs := &forwarders{rabbit: r, log: log, bySource: map[source]*forwarder{}}
	fs.life, fs.end = context.WithCancel(context.Background())
	fs.intake, fs.stopIntake = context.WithCancel(fs.life)
	return fs
}

// add starts a forwarder for a ready queue, unless it has one.
func (fs *forwarders) add(from source) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.bySource[from] != nil {
		return
	}
	intake, stopIntake := context.WithCancel(fs.intake)
	f := &forwarder{
		rabbit: fs.rabbit, source: from, log: fs.log, stopIntake: stopIntake,
		recount: make(chan struct{}, 1), rechecks: rate.NewLimiter(rate.Every(time.Second), 1),
	}
	fs.bySource[from] = f
	fs.running.Go(func() {
		defer stopIntake()
		f.run(intake, fs.life)
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if fs.bySource[from] == f {
			delete(fs.bySource, from)
		}
	})
}

func (fs *forwarders) keepRetries(queues map[string]bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for from, f := range fs.bySource {
		if from.retrying != "" && !queues[from.retrying] {
			f.stopIntake()
			delete(fs.bySource, from)
			fs.rabbit.copies.invalidate() // so that another retry brings it back
		}
	}
}

// start begins the discovery of ready queues, once.
func (fs *forwarders) start() {
	fs.discovery.Do(func() {
		fs.running.Go(func() { _ = retrying(fs.intake, fs.rabbit.publishing, fs.discover) }) // only the stop fails it
	})
}

func (fs *forwarders) status() []DelayStatus {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	byExchange := map[string]DelayStatus{}
	for from, f := range fs.bySource {
		if from.retrying != "" {
			continue
		}
		own, others := f.status(), byExchange[from.route.Exchange]
		byExchange[from.route.Exchange] = DelayStatus{from.route.Exchange, max(own.Parked, others.Parked), cmp.Or(own.Err, others.Err)}
	}
	return slices.SortedFunc(maps.Values(byExchange), func(a, b DelayStatus) int { return cmp.Compare(a.Exchange, b.Exchange) })
}

// stop lets the forwarders finish what they hold, if the context leaves time.
func (fs *forwarders) stop(ctx context.Context) (err error) {
	fs.mu.Lock()
	stopping := slices.Collect(maps.Values(fs.bySource))
	fs.mu.Unlock()
	fs.stopIntake()
	ctx, cancel := task.Reserve(ctx, 5*time.Second)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, forwarderGrace)
	defer cancel()
	_ = fs.running.Wait(ctx) // what is unfinished goes back to its ready queue
	fs.end()
	fs.running.Join()
	fs.log.Flush()
	for _, f := range stopping {
		err = errors.Join(err, f.unfinished())
	}
	return err
}

func (r *rabbit) Delays() []DelayStatus { return r.forwarders.status() }

func (r *rabbit) LogInTrace(inTrace func(context.Context, map[string]any) context.Context) {
	r.forwarders.inTrace = inTrace
}

func (r *rabbit) KeepRetries(queues map[string]bool) { r.forwarders.keepRetries(queues) }
