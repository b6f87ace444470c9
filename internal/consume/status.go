package consume

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/springhare/springhare/internal/task"
)

// State is what a listener is doing. Package listener documents the values.
type State string

// The states.
const (
	Stopped     State = "stopped"
	Running     State = "running"
	Paused      State = "paused"
	Standby     State = "standby"
	Subscribing State = "subscribing"
	BreakerOpen State = "breaker-open"
	Slowed      State = "slowed"
	Stalled     State = "stalled"
)

// Status is a snapshot of a listener.
type Status struct {
	Name   string   `json:"name"`
	Queues []string `json:"queues"`
	State  State    `json:"state"`
	// Workers counts busy and idle workers, and InFlight the messages that they are handling.
	Workers  int `json:"workers"`
	InFlight int `json:"inFlight"`
	// Held counts the messages that it has received and not settled.
	Held int `json:"held"`
	// Partitions has those of its queues that are partitioned, while it runs.
	Partitions []PartitionStatus `json:"partitions,omitempty"`
	// Problem is empty while the listener is healthy. Otherwise it says why it has
	// no subscription, why a message cannot be parked, or how long it has been stalled.
	Problem string `json:"problem,omitempty"`
}

// Status returns a snapshot of each listener, without waiting for anything.
func (c *Container) Status() []Status {
	regs := c.all()
	all := make([]Status, len(regs))
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, reg := range regs {
		s := Status{Name: reg.Name, Queues: slices.Clone(reg.Queues), State: Stopped}
		if r := reg.active(); r != nil {
			s.Workers, s.InFlight, s.Held = int(r.pool.workers.Load()), int(r.pool.inFlight.Load()), int(r.sizer.held.Load())
			if r.accepting.Err() == nil {
				s.State, s.Problem = r.condition()
				s.Partitions = r.partitionStatus()
			}
		}
		if reg.desired == toPause {
			s.State = Paused
		}
		all[i] = s
	}
	return all
}

func (r *run) condition() (state State, problem string) {
	standby := true
	for _, s := range r.sources {
		trouble := s.trouble.Load()
		if trouble != nil && !excluded(*trouble) {
			return Subscribing, fmt.Sprintf("queue %q: %v", s.from, *trouble)
		}
		if s.share != nil && s.share.owner() != "" {
			standby = standby && !s.share.owned()
		} else {
			standby = standby && (trouble != nil || s.standby.Load())
		}
	}
	if err := r.parker.problem(); err != nil {
		return Running, err.Error()
	}
	switch stalled := r.stalledFor(); {
	case stalled-r.plannedWait() >= r.settings.StallTimeout:
		return Stalled, fmt.Sprintf("it holds %d messages, and has finished no call for %s", r.sizer.held.Load(), stalled.Round(time.Second))
	case r.pacer.open.Load():
		return BreakerOpen, ""
	case r.pacer.slowed():
		return Slowed, ""
	case standby:
		return Standby, ""
	}
	return Running, ""
}

// plannedWait returns how long the settings may keep a listener that has messages from starting a call.
func (r *run) plannedWait() (wait time.Duration) {
	if r.Batch {
		wait = r.settings.BatchTimeout
	}
	if limit := r.settings.RateLimit; limit > 0 {
		wait += time.Duration(float64(r.batchSize()) / limit * float64(time.Second))
	}
	return wait + time.Duration(r.pacer.interval.Load())
}

// stalledFor returns how long the listener has had messages and finished none.
func (r *run) stalledFor() time.Duration {
	if r.gate.isShut() || (r.sizer.held.Load() == 0 && r.pool.inFlight.Load() == 0) {
		return 0
	}
	return now() - time.Duration(r.sizer.progress.Load())
}

// watchIdleness calls the idle function for each idle-event-interval without a delivery.
func (c *Container) watchIdleness(r *run) {
	interval, began := r.settings.IdleEventInterval, now()
	ctx := context.WithValue(c.life, callerKey{}, caller{container: c})
	for wait := interval; task.Sleep(r.accepting, wait); {
		idle := now() - began
		for _, s := range r.sources {
			if last := s.lastArrival.Load(); last != 0 {
				idle = min(idle, now()-time.Duration(last))
			}
		}
		if wait = interval - idle; wait > 0 {
			continue
		}
		if wait = interval; r.OnIdle == nil {
			r.log.Debug("idle", "for", idle)
		} else if err := protectApart(func() error { r.OnIdle(ctx, r.Name, idle); return nil }); err != nil {
			r.log.Error("the idle function failed", "error", err)
		}
	}
}
