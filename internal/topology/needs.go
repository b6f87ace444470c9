package topology

import (
	"slices"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// Needs are what must exist for some work, and the names on which the service
// that does it must have each permission, if it declares nothing itself.
type Needs struct {
	Plan                   Plan
	Configure, Write, Read []string
	// Private starts the names of exclusive queues, on which it needs all three.
	Private []string
}

// With returns the sum of needs.
func (n Needs) With(others ...Needs) Needs {
	plans := make([]Plan, len(others))
	n.Configure, n.Write, n.Read, n.Private = slices.Clone(n.Configure), slices.Clone(n.Write), slices.Clone(n.Read), slices.Clone(n.Private)
	for i, other := range others {
		plans[i] = other.Plan
		n.Configure, n.Write = append(n.Configure, other.Configure...), append(n.Write, other.Write...)
		n.Read, n.Private = append(n.Read, other.Read...), append(n.Private, other.Private...)
	}
	n.Plan = n.Plan.With(plans...)
	for _, names := range []*[]string{&n.Configure, &n.Write, &n.Read, &n.Private} {
		slices.Sort(*names)
		*names = slices.Compact(*names)
	}
	return n
}

// Listening is one listener's use of one queue.
type Listening struct {
	// Queue is the name in the topology, and never that of a partition.
	Queue    string
	Settings *config.Listener
	// Ordered is true if failures are retried in place, whatever the settings.
	Ordered bool
	// Recovers is true if the application takes what the listener gives up on.
	Recovers bool
}

// parks reports whether the listener copies what it gives up on to a parking queue.
func (l Listening) parks(queue Traits) bool {
	return l.settles() && !l.Recovers && !queue.Temporary && !queue.OwnDeadLetters && l.Settings.Recoverer != config.RecovererReject
}

func (l Listening) settles() bool { return l.Settings.AcknowledgeMode != config.AcknowledgeNone }

// retryDelays returns the delays for which the listener needs retry queues.
func (r *Registry) retryDelays(l Listening) []time.Duration {
	if l.Ordered || !l.settles() || r.PartitionExchange(l.Queue) != "" {
		return nil
	}
	return l.Settings.Retry.Delays
}

// Needs returns those of the topology itself, whoever declares it.
func (r *Registry) Needs() Needs {
	n := Needs{Plan: r.shared()}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range r.queuesWhere(true) {
		n.Configure, n.Write, n.Read = append(n.Configure, q.Name), append(n.Write, q.Name), append(n.Read, q.Name)
		for _, b := range q.Bindings {
			n.Read = append(n.Read, b.Exchange)
		}
	}
	return n
}

// ListenerNeeds returns all that a listener can make use of, also what it can do
// without. highPriorities is as in [Holding].
func (r *Registry) ListenerNeeds(l Listening, highPriorities bool) Needs {
	traits, partitions := r.Traits(l.Queue), r.Partitions(l.Queue)
	n := Needs{Read: []string{l.Queue}}
	if partitions != nil {
		n = n.With(partitionNeeds(l.Queue, len(partitions)))
	}
	if traits.Temporary || !l.settles() {
		return n
	}
	crashes := config.Queue{Name: wire.CrashQueue(l.Queue), Type: config.Classic}
	n = n.With(Needs{Plan: Plan{queues: []config.Queue{crashes}}, Write: []string{DefaultExchange}, Read: []string{crashes.Name}})
	if partitions == nil && !l.Ordered {
		n = n.With(NeedsOf(Holding{
			Retries: map[string][]time.Duration{l.Queue: r.retryDelays(l)}, HighPriorities: highPriorities,
		}))
	}
	// Also a listener that rejects parks a part of a producer batch, which it cannot reject alone.
	return n.With(Needs{Plan: parkingPlan(l.Queue, traits.Quorum), Read: []string{wire.ParkingQueue(l.Queue)}})
}

// NeedsOf returns those of retries and delayed sends.
func NeedsOf(h Holding) Needs {
	held := h.Needs()
	return Needs{Plan: PlanOf(held.Topology), Write: held.Write, Read: held.Read}
}

func partitionNeeds(queue string, count int) Needs {
	members := wire.MembersExchange(queue)
	return Needs{
		Read:    append(wire.PartitionQueues(queue, count), members, wire.UnkeyedExchange(queue, count)),
		Write:   []string{members},
		Private: []string{wire.MemberQueuePrefix(queue)},
	}
}
