// Package topology remembers and declares exchanges, queues and bindings: the
// application's, and those in which Springhare parks and delays messages.
package topology

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/wire"
)

// Registry is the topology that a service wants to exist.
type Registry struct {
	dynamic   bool
	isolation isolation
	// entrances maps each partitioned queue to its exchange. Sends read it, so it is replaced and never changed.
	entrances atomic.Pointer[map[string]string]

	turn *semaphore.Weighted // see InTurn

	mu        sync.Mutex
	exchanges map[string]config.Exchange
	queues    map[string]config.Queue
	// added are the bindings made at run time, to queues that may be anyone's.
	added []Binding
	// partitionOf maps the queue of each partition to the name in the topology.
	partitionOf map[string]string
	// found is what the broker has shown of a queue.
	found map[string]finding
}

// NewRegistry returns an empty registry. Unless dynamic, it offers only exclusive
// queues for declaring, since the rest belongs to someone else.
func NewRegistry(dynamic bool) *Registry {
	r := &Registry{dynamic: dynamic, exchanges: map[string]config.Exchange{}, queues: map[string]config.Queue{}, found: map[string]finding{}}
	r.turn = semaphore.NewWeighted(1)
	r.indexPartitions()
	return r
}

// InTurn runs fn beside no other. It keeps a reconnect, which declares what the registry
// held when it began, from undoing a deletion or an unbinding on another connection.
func (r *Registry) InTurn(ctx context.Context, fn func() error) error {
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the topology is being changed: %w", err)
	}
	defer r.turn.Release(1)
	return fn()
}

// Add merges t into the registry. An entry that holds only a name and bindings
// adds those bindings to an earlier entry of that name; any other difference
// between the two is an error.
func (r *Registry) Add(t config.Topology) error {
	if err := t.Validate(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(t.Queues, func(q config.Queue) bool { return q.Partitions > 0 }) {
		defer r.indexPartitions()
	}
	for _, e := range t.Exchanges {
		if err := merge(r.exchanges, e.Name, e, friend.Of[config.Config]().MergeExchange); err != nil {
			return err
		}
	}
	for _, q := range t.Queues {
		if err := merge(r.queues, q.Name, q, friend.Of[config.Config]().MergeQueue); err != nil {
			return err
		}
	}
	return nil
}

func merge[T any](known map[string]T, name string, entry T, unite func(earlier, later T) (T, error)) (err error) {
	if earlier, ok := known[name]; ok {
		if entry, err = unite(earlier, entry); err != nil {
			return err
		}
	}
	known[name] = entry
	return nil
}

// Bind remembers a binding.
func (r *Registry) Bind(b Binding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.added, b.same) {
		r.added = append(r.added, b)
	}
}

// Unbind forgets a binding.
func (r *Registry) Unbind(b Binding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropBindings(b.same)
}

// RemoveQueue forgets a queue and its bindings.
func (r *Registry) RemoveQueue(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	partitioned := r.queues[name].Partitions > 0
	delete(r.queues, name)
	delete(r.found, name)
	if partitioned {
		r.indexPartitions()
	}
	r.added = slices.DeleteFunc(r.added, func(b Binding) bool { return !b.ToExchange && b.Destination == name })
}

// RemoveExchange forgets an exchange and the bindings from and to it.
func (r *Registry) RemoveExchange(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.exchanges, name)
	r.dropBindings(func(b Binding) bool { return b.Exchange == name || (b.ToExchange && b.Destination == name) })
}

func (r *Registry) dropBindings(match func(Binding) bool) {
	without := func(bindings []config.Binding, destination string, toExchange bool) []config.Binding {
		return slices.DeleteFunc(slices.Clone(bindings), func(b config.Binding) bool { return match(Binding{b, destination, toExchange}) })
	}
	for name, q := range r.queues {
		q.Bindings = without(q.Bindings, name, false)
		r.queues[name] = q
	}
	for name, e := range r.exchanges {
		e.Bindings = without(e.Bindings, name, true)
		r.exchanges[name] = e
	}
	r.added = slices.DeleteFunc(r.added, match)
}

// PlanOf returns the plan that declares t on the registry's behalf, without adding it.
func (r *Registry) PlanOf(t config.Topology) Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.planOf(t)
}

func (r *Registry) planOf(t config.Topology, added ...Binding) Plan {
	p := PlanOf(t)
	p.registry = r
	for _, b := range added {
		p.bindings = append(p.bindings, b.into(r.queues[b.Destination]))
	}
	return p
}

// Shared returns what any connection may declare.
func (r *Registry) Shared() Plan {
	if !r.dynamic {
		return Plan{}
	}
	return r.shared()
}

func (r *Registry) shared() Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	added := slices.DeleteFunc(slices.Clone(r.added), func(b Binding) bool { return !b.ToExchange && r.queues[b.Destination].Exclusive })
	return r.planOf(config.Topology{Exchanges: sorted(r.exchanges), Queues: r.queuesWhere(false)}, added...)
}

// Exclusive returns the exclusive queues, which the consuming connection must declare.
func (r *Registry) Exclusive() Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.planFor(r.queuesWhere(true))
}

// Queue returns what brings back one queue, or the one that it is a partition
// of. It is empty if the queue is not the service's to declare.
func (r *Registry) Queue(name string) Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, ok := r.queues[r.listedName(name)]
	if !ok || !r.declares(q) {
		return Plan{}
	}
	return r.planFor([]config.Queue{q})
}

// declares reports whether the service declares a listed queue. Nobody else can declare an exclusive one.
func (r *Registry) declares(q config.Queue) bool { return r.dynamic || q.Exclusive }

// planFor covers queues, their parking queues, and all that routes to them.
func (r *Registry) planFor(queues []config.Queue) Plan {
	wanted := map[string]bool{}
	for _, q := range queues {
		wanted[q.Name] = true
	}
	added := slices.DeleteFunc(slices.Clone(r.added), func(b Binding) bool { return b.ToExchange || !wanted[b.Destination] })
	p := r.planOf(config.Topology{Queues: queues}, added...)
	if !r.dynamic {
		return p
	}
	for _, q := range queues {
		if parking, ok := r.queues[wire.ParkingQueue(q.Name)]; ok {
			p.queues = append(p.queues, parking)
		}
	}
	seen := map[string]bool{}
	for i := 0; i < len(p.bindings); i++ { // the list grows as the routes are followed upstream
		if e, ok := r.exchanges[p.bindings[i].Exchange]; ok && !seen[e.Name] {
			seen[e.Name] = true
			p.addExchange(e)
		}
	}
	return p
}

func (r *Registry) queuesWhere(exclusive bool) []config.Queue {
	return slices.DeleteFunc(sorted(r.queues), func(q config.Queue) bool { return q.Exclusive != exclusive })
}

func sorted[T any](byName map[string]T) []T {
	items := make([]T, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		items = append(items, byName[name])
	}
	return items
}
