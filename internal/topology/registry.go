// Package topology remembers and declares exchanges, queues and bindings: the
// application's, and those in which Springhare parks and delays messages.
package topology

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/wire"
)

// Registry is the topology that a service wants to exist.
type Registry struct {
	dynamic bool

	mu        sync.Mutex
	exchanges map[string]config.Exchange
	queues    map[string]config.Queue
	// added are the bindings made at run time, to queues that may be anyone's.
	added []Bond
}

// Bond is a binding together with its destination.
type Bond struct {
	config.Binding
	Destination string
	ToExchange  bool
}

// NewRegistry returns an empty registry. Unless dynamic, it offers nothing for
// declaring, since its contents belong to someone else.
func NewRegistry(dynamic bool) *Registry {
	return &Registry{dynamic: dynamic, exchanges: map[string]config.Exchange{}, queues: map[string]config.Queue{}}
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
func (r *Registry) Bind(b Bond) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.added, b.same) {
		r.added = append(r.added, b)
	}
}

// Unbind forgets a binding.
func (r *Registry) Unbind(b Bond) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropBonds(b.same)
}

// RemoveQueue forgets a queue and its bindings.
func (r *Registry) RemoveQueue(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.queues, name)
	r.added = slices.DeleteFunc(r.added, func(b Bond) bool { return !b.ToExchange && b.Destination == name })
}

// RemoveExchange forgets an exchange and the bindings from and to it.
func (r *Registry) RemoveExchange(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.exchanges, name)
	r.dropBonds(func(b Bond) bool { return b.Exchange == name || (b.ToExchange && b.Destination == name) })
}

func (r *Registry) dropBonds(match func(Bond) bool) {
	without := func(bindings []config.Binding, destination string, toExchange bool) []config.Binding {
		return slices.DeleteFunc(slices.Clone(bindings), func(b config.Binding) bool { return match(Bond{b, destination, toExchange}) })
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

func (b Bond) same(other Bond) bool {
	if len(b.Arguments) == 0 && len(other.Arguments) == 0 {
		b.Arguments, other.Arguments = nil, nil
	}
	return reflect.DeepEqual(b, other)
}

// Shared returns what any connection may declare.
func (r *Registry) Shared() Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.dynamic {
		return Plan{}
	}
	p := PlanOf(config.Topology{Exchanges: sorted(r.exchanges), Queues: r.queuesWhere(false)})
	for _, b := range r.added {
		if b.ToExchange || !r.queues[b.Destination].Exclusive {
			p.bonds = append(p.bonds, b)
		}
	}
	return p
}

// Exclusive returns the exclusive queues, which the consuming connection must declare.
func (r *Registry) Exclusive() Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.planFor(r.queuesWhere(true))
}

// Queue returns what brings back one queue, and nothing if it is not the service's.
func (r *Registry) Queue(name string) Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, ok := r.queues[name]
	if !ok {
		return Plan{}
	}
	return r.planFor([]config.Queue{q})
}

// planFor covers queues, their parking queues, and all that routes to them.
func (r *Registry) planFor(queues []config.Queue) Plan {
	if !r.dynamic {
		return Plan{}
	}
	p := PlanOf(config.Topology{Queues: queues})
	wanted := map[string]bool{}
	for _, q := range queues {
		wanted[q.Name] = true
		if parking, ok := r.queues[wire.ParkingQueue(q.Name)]; ok {
			p.queues = append(p.queues, parking)
		}
	}
	for _, b := range r.added {
		if !b.ToExchange && wanted[b.Destination] {
			p.bonds = append(p.bonds, b)
		}
	}
	seen := map[string]bool{}
	for i := 0; i < len(p.bonds); i++ { // the list grows as the routes are followed upstream
		if e, ok := r.exchanges[p.bonds[i].Exchange]; ok && !seen[e.Name] {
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
