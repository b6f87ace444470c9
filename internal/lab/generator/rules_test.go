package generator_test

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/lab/service"
)

const (
	// endlessCalls of one message are more than any case can explain.
	endlessCalls = 60
	// mostExits bounds how often one message may end the process. It is well below the
	// usual delivery limit, towards which each crash also moves the message's neighbours.
	mostExits = 6
	// mostCopies bounds how many of one message a case's faults may make, each with its own attempts and crashes.
	mostCopies = 3
	// firstWindow bounds what a listener that sizes itself takes, beyond its workers' needs, before any call has ended.
	firstWindow = 16
)

// lowLimit reports whether the delivery limit can strike before Springhare, which does not know it, parks a message.
func (c *testCase) lowLimit() bool { return c.deliveryLimit > 0 && c.deliveryLimit < 16 }

// disturbed reports whether a channel, a process or a confirm may be lost, so that messages may be repeated.
func (c *testCase) disturbed() bool {
	for _, b := range c.behaviours {
		if b.disturbs {
			return true
		}
	}
	return c.consumerTimeout || slices.ContainsFunc(c.events, func(e event) bool { return e.disturbs })
}

// checkStall is for a service whose calls are blocked: health must say so
// (rule 7), and it must not hold more than its window (rule 4).
func (r *run) checkStall(fresh bool) {
	if _, ok := r.awaitHealth("report the stall", func(h health) bool { return h.Listeners[0].State == "stalled" }); !ok && r.ctx.Err() != nil {
		return
	}
	most := 2 * r.total // a lost confirm repeats a message
	switch {
	case r.mode == "none", r.mode == "manual" && r.prefetch == 0:
	case r.prefetch > 0:
		most = r.maxWorkers * max(r.prefetch, r.consumerBatch)
	case fresh:
		most = 2*r.atOnce() + firstWindow
	case r.padding > 0:
		most = 2*r.atOnce() + 3*maxPrefetchSize/r.padding
	}
	if r.partitions > 0 && r.prefetch > 0 && !fresh { // putting returned messages in order can take a whole window for each
		most *= r.partitions
	}
	held := 0
	for _, name := range r.queues() {
		q, err := r.node.Queue(r.t.Context(), r.vhost, name)
		require.NoError(r.t, err)
		held += q.Unacked
	}
	if most += r.partitions; held > most { // each partition may hold one more
		r.violate(4, "the blocked listener holds %d messages, and should hold at most %d", held, most)
	}
}

// checkConnections finds connections that were lost for no reason (rule 3).
func (r *run) checkConnections(service health) {
	for _, c := range slices.Concat(service.Connections, r.sender.Health().Connections) {
		if c.Reconnects > 0 && !slices.ContainsFunc(r.events, func(e event) bool { return e.disturbs }) {
			r.violate(3, "the %s connection was lost: %s", c.Role, c.LastError)
		}
	}
}

// ended reports whether nothing more need happen to a message.
func (r *run) ended(m *message) bool {
	if r.mode == "none" && (len(m.calls) > 0 || r.behaviours[m.id].spoil != nil) {
		return true // a failure is only logged
	}
	return !m.confirmed || m.handled() || len(m.parked) > 0
}

// openMessages counts the messages that have yet to end.
func (r *run) openMessages() (n int) {
	r.locked(func() {
		for i := range r.messages {
			if !r.ended(&r.messages[i]) {
				n++
			}
		}
	})
	if r.mode == "none" && n <= r.crashes()*r.atOnce() {
		return 0 // a crash came between their acks and their calls
	}
	return n
}

// checkHistory judges a case that is over.
func (r *run) checkHistory() {
	lost := r.drained && r.openMessages() > 0
	for i := range r.messages {
		m := &r.messages[i]
		if lost && !r.ended(m) {
			r.violate(5, "lost: %s", m)
		}
		r.checkBounded(m)
		r.checkAttempts(m)
		r.checkParked(m)
		if r.keys > 0 {
			r.checkOrder(m)
		}
	}
}

// checkBounded is rule 1. A listener counts some attempts in memory, so each event or crash may start the count again.
func (r *run) checkBounded(m *message) {
	trips, copies := 1, 1
	if r.retry == byCircle {
		trips = maxDeliveries
	}
	if r.disturbed() { // a fault between a copy and its ack, or a lost confirm, makes two of it
		copies = min(max(len(m.parked), 1), mostCopies)
	}
	if count(m.calls, service.Fail) > 0 { // its notes start again once a copy has stored the failure
		trips *= 2
	}
	if count(m.calls, service.Exit) > copies*trips*mostExits {
		r.violate(1, "too many crashes: %s", m)
	}
	most := r.attempts()
	if count(m.calls, service.Requeue) > 0 || r.retry == byCircle {
		most = maxDeliveries
		if count(m.calls, service.Fail, service.Panic) > 0 {
			most += r.attempts()
		}
	}
	if r.retry == byCircle { // only its return shows that the dead-letter exchange leads back
		most++
	}
	if r.consumerTimeout {
		most = endlessCalls
	}
	most *= copies * (1 + len(r.events) + r.crashes())
	if count(m.calls, service.Fail, service.Requeue, service.Panic) > most {
		r.violate(1, "more than %d failed calls: %s", most, m)
	}
	if !r.disturbed() && !r.repeatsBatches() && count(m.calls, service.Succeed)+len(m.parked) > 1 {
		r.violate(1, "ended twice, though nothing was lost on the way: %s", m)
	}
}

// repeatsBatches reports whether a stop may have found a part of a producer batch
// in a retry's pause. To keep the order, such a batch goes back whole.
func (r *run) repeatsBatches() bool {
	return r.keys > 0 && r.producerBatch > 0 && slices.ContainsFunc(r.events, func(e event) bool { return e.stops }) &&
		slices.ContainsFunc(r.messages, func(m message) bool { return r.spent(m.calls) > 0 })
}

// spent returns the most attempts that these calls can have spent.
func (r *run) spent(calls []*call) int {
	if r.consumerTimeout { // any call may have been running when the broker's patience ended
		return len(calls)
	}
	return count(calls, service.Fail, service.Requeue, service.Reject, service.Panic, service.Exit)
}

// checkAttempts is rule 2, as a handler sees it.
func (r *run) checkAttempts(m *message) {
	for i, c := range m.calls {
		if c.Attempt < 1 || c.Attempt > 1+r.spent(m.calls[:i]) {
			r.violate(2, "call %d was attempt %d: %s", i+1, c.Attempt, m)
			return
		}
	}
}

// checkParked requires a reason of its own for each parked message: rules 2 and 3.
func (r *run) checkParked(m *message) {
	attempts := r.attempts()
	if count(m.calls, service.Fail, service.Panic) == 0 && count(m.calls, service.Requeue) > 0 {
		attempts = maxDeliveries
	}
	if r.retry == byCircle && r.producerBatch > 0 {
		attempts = 1 // a part cannot be dead-lettered alone, so it is parked
	}
	switch {
	case len(m.parked) == 0:
	case r.behaviours[m.id].spoil != nil, count(m.calls, service.Reject) > 0, count(m.calls, service.Exit) > 1:
	case r.spent(m.calls) >= attempts:
	case r.lowLimit() && r.disturbed() && m.parked[0].overLimit && r.handBacks(m) > r.deliveryLimit:
	case r.crashes() > 0 && r.spent(m.calls) == 0:
		r.violate(3, "parked for another's crash: %s", m)
	default:
		r.violate(2, "parked before its %d attempts were spent: %s", attempts, m)
	}
}

// handBacks returns how often, at most, the broker can have had a message back in a disturbed case.
func (r *run) handBacks(m *message) int {
	if r.consumerTimeout {
		return endlessCalls
	}
	losses := r.crashes() + len(r.events)
	if r.keys > 0 || r.padding > 0 { // sorting them, or a first window that proves too large, can return them once more
		losses *= 2
	}
	return losses + r.spent(m.calls)
}

// checkOrder is rule 6: a message waits until those before it with its key have ended.
// After a disturbance a listener may go back and repeat, but never skip.
func (r *run) checkOrder(m *message) {
	if len(m.calls) == 0 {
		return
	}
	first := m.calls[0].began
	for id := m.id - r.keys; id >= 0; id -= r.keys {
		earlier := &r.messages[id]
		if overlap(earlier.calls, m.calls) {
			r.violate(6, "handled at once: %s and %s", earlier, m)
			return
		}
		before := slices.DeleteFunc(slices.Clone(earlier.calls), func(c *call) bool { return c.began > first })
		calledLater := len(before) < len(earlier.calls)
		mayRepeat := (r.disturbed() || r.repeatsBatches()) && len(before) > 0 && (r.mode == "none" || len(earlier.parked) > 0)
		if calledLater && count(before, service.Succeed) == 0 && !mayRepeat {
			r.violate(6, "%s went ahead of %s", m, earlier)
			return
		}
	}
}

func overlap(these, those []*call) bool {
	for _, a := range these {
		for _, b := range those {
			if a.began < b.ended && b.began < a.ended {
				return true
			}
		}
	}
	return false
}
