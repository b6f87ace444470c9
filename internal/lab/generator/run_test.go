package generator_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/testapp"
)

type health = framework.Health

// equipment is what all cases share.
type equipment struct {
	node *broker.Node
	// tool returns the path of the command-line tool.
	tool func() (string, error)
}

// run is a case under way, in a vhost of its own.
type run struct {
	*testCase
	*history
	t *testing.T
	// ctx ends when the case has gone so wrong that there is no point in going on.
	ctx    context.Context
	giveUp context.CancelFunc
	random *rand.Rand

	*equipment
	vhost, url  string
	bare        *testapp.Broker
	log         testapp.Log
	servicePath *proxy.Proxy
	serviceYAML string
	services    []*service.Service
	service     *service.Service // the latest

	senderPath  *proxy.Proxy
	sender      *framework.App
	waves, sent int
	sends       sync.WaitGroup

	outage  atomic.Bool
	blocked atomic.Pointer[context.Context]

	// drained is true once the queues have been seen empty, so that a message that has not ended is lost.
	drained    bool
	violations violations
}

// play runs a case and returns the rules that it broke.
func play(t *testing.T, shared *equipment, c *testCase, group *member) []int {
	r := &run{testCase: c, history: newHistory(c.total), t: t, equipment: shared, random: source(c.seed, "run")}
	r.ctx, r.giveUp = context.WithCancel(t.Context())
	defer r.report()
	defer r.close()
	r.prepareBroker()
	r.startSender()
	r.sendWave()
	r.sends.Wait()
	r.startFirstService()
	for _, e := range c.events {
		if r.ctx.Err() != nil {
			break
		}
		r.note(e.name)
		if e.onNode != nil {
			require.NoError(t, group.strike(r.sendWave))
		} else {
			e.strike(r)
		}
	}
	r.note("the events are over")
	r.finish()
	return r.violations.rules()
}

func (r *run) startFirstService() {
	if !r.blockedStart {
		r.startService()
		return
	}
	release := r.block()
	defer release()
	r.startService()
	r.checkStall(true)
}

// finish lets every message end, stops the service, and judges the history.
func (r *run) finish() {
	r.awaitSends()
	r.awaitEnds()
	if final, ok := r.awaitHealth("be ready", func(h health) bool { return h.Ready }); ok {
		r.checkConnections(final)
	}
	r.control("Stop", r.service.Stop)
	r.close()
	r.collectParked()
	r.checkHistory()
}

func (r *run) close() {
	r.giveUp()
	for _, s := range r.services {
		s.Close()
	}
	r.sends.Wait()
}

func (r *run) startService() {
	spec := service.Spec{Config: r.serviceYAML, Queues: []string{workQueue}, Batch: r.consumerBatch > 0, Ordered: r.keys > 0 && r.partitions == 0}
	var err error
	r.service, err = service.Start(spec, r.handle, &r.log)
	require.NoError(r.t, err)
	r.services = append(r.services, r.service)
}

func (r *run) crashes() (n int) {
	for _, s := range r.services {
		n += s.Crashes()
	}
	return n
}

// handle is the service's handler.
func (r *run) handle(ctx context.Context, messages []service.Message) []service.Result {
	calls, before := make([]*call, len(messages)), make([]int, len(messages))
	for i, m := range messages {
		calls[i], before[i] = r.begin(m)
		if before[i] == endlessCalls {
			r.violate(1, "message %d is still being called after %d calls", m.ID, endlessCalls)
			r.giveUp()
		}
	}
	if blocked := r.blocked.Load(); blocked != nil {
		select {
		case <-(*blocked).Done():
		case <-ctx.Done():
		}
	}
	results := make([]service.Result, len(messages))
	common := take(ctx, r.work)
	for i, m := range messages {
		switch b := r.behaviours[m.ID]; {
		case r.outage.Load() || common == service.Fail:
			results[i] = service.Fail
		case b.handle != nil:
			results[i] = b.handle(ctx, turn{before[i], m.Attempt})
		default:
			results[i] = service.Succeed
		}
	}
	for i, c := range calls {
		r.end(c, effect(ctx, results[i], results))
	}
	return results
}

// effect returns what one message's result comes to, beside those of the rest of its call.
func effect(ctx context.Context, own service.Result, all []service.Result) service.Result {
	switch {
	case errors.Is(context.Cause(ctx), service.ErrExited), own != service.Exit && slices.Contains(all, service.Exit):
		return interrupted
	case own != service.Exit && slices.Contains(all, service.Panic):
		return service.Panic
	case own == service.Fail && ctx.Err() != nil:
		return interrupted
	}
	return own
}

// block keeps every call from returning until release.
func (r *run) block() (release func()) {
	blocked, release := context.WithCancel(r.ctx)
	r.blocked.Store(&blocked)
	return release
}

// control does something to a service that must return in time, and without an error unless the process crashes.
func (r *run) control(what string, do func(context.Context) error) {
	ctx, cancel := context.WithTimeout(r.ctx, testapp.Patience)
	defer cancel()
	if err := do(ctx); err != nil && r.ctx.Err() == nil && !errors.Is(err, service.ErrExited) {
		r.violate(7, "%s: %v", what, err)
		r.giveUp()
	}
}

// await waits for a condition, and reports whether it came within the limit.
func (r *run) await(limit time.Duration, condition func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; r.ctx.Err() == nil && time.Now().Before(deadline); pause = min(2*pause, 200*time.Millisecond) {
		if err := r.service.Err(); err != nil {
			r.violate(1, "%v", err)
			r.giveUp()
		} else if condition() {
			return true
		}
		take(r.ctx, pause)
	}
	return false
}

func (r *run) awaitHealth(what string, wanted func(health) bool) (last health, ok bool) {
	ctx, cancel := context.WithTimeout(r.ctx, testapp.Patience)
	defer cancel()
	ok = r.await(testapp.Patience, func() bool {
		h, err := r.service.Health(ctx)
		if err == nil {
			last = h
		}
		return err == nil && wanted(h)
	})
	if !ok && r.ctx.Err() == nil {
		r.violate(7, "health did not %s: %+v", what, last)
	}
	return last, ok
}

// awaitEnds waits until every message has ended and the queues are empty, or until nothing more ends.
func (r *run) awaitEnds() {
	open := r.total + 1
	for progress := true; progress && open > 0; {
		progress = r.await(testapp.Patience, func() bool {
			r.collectParked()
			before := open
			open = r.openMessages()
			return open < before
		})
	}
	var left map[string]broker.Queue
	patience := testapp.Patience
	if open > 0 {
		patience = time.Second
	}
	if !r.await(patience, func() bool { left = r.leftInQueues(); return len(left) == 0 }) && r.ctx.Err() == nil {
		r.violate(1, "%d messages have not ended, and the queues still hold %+v", open, left)
		r.giveUp()
	}
	r.drained = r.ctx.Err() == nil
}
