package topology

import (
	"slices"

	"github.com/springhare/springhare/config"
)

// Plan is a list of things to declare.
type Plan struct {
	exchanges []config.Exchange
	queues    []config.Queue
	bindings  []Binding

	// registry, if set, isolates dangerous declarations and hears what they find.
	registry *Registry
	reusing  bool
}

// PlanOf returns the plan that declares t.
func PlanOf(t config.Topology) Plan {
	p := Plan{queues: slices.Clip(t.Queues)}
	for _, e := range t.Exchanges {
		p.addExchange(e)
	}
	for _, q := range t.Queues {
		for _, b := range q.Bindings {
			p.bindings = append(p.bindings, Binding{Binding: b, Destination: q.Name}.into(q))
		}
	}
	return p
}

func (p *Plan) addExchange(e config.Exchange) {
	p.exchanges = append(p.exchanges, e)
	for _, b := range e.Bindings {
		p.bindings = append(p.bindings, Binding{Binding: b, Destination: e.Name, ToExchange: true})
	}
}

// Empty reports whether there is nothing to declare.
func (p Plan) Empty() bool { return len(p.exchanges)+len(p.queues)+len(p.bindings) == 0 }

// Bindings returns the bindings that were described, without those that come with a queue.
func (p Plan) Bindings() []Binding { return p.bindings }

// Reusing returns a plan that takes what exists under its names as it is, and
// needs no permission to configure if all of it does.
func (p Plan) Reusing() Plan {
	p.reusing = true
	return p
}

// With returns the plan followed by the others. Of two things with one name, the first stays.
func (p Plan) With(others ...Plan) Plan {
	p.exchanges, p.queues, p.bindings = slices.Clone(p.exchanges), slices.Clone(p.queues), slices.Clone(p.bindings)
	for _, other := range others {
		p.exchanges = append(p.exchanges, other.exchanges...)
		p.queues = append(p.queues, other.queues...)
		p.bindings = append(p.bindings, other.bindings...)
	}
	p.exchanges = distinct(p.exchanges, func(e config.Exchange) string { return e.Name })
	p.queues = distinct(p.queues, func(q config.Queue) string { return q.Name })
	p.bindings = distinct(p.bindings, Binding.Identity)
	return p
}

func distinct[T any](items []T, key func(T) string) []T {
	seen := make(map[string]bool, len(items))
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}

// Contents is all that a plan puts into a broker. Bindings are listed apart
// from their destinations, and each partition is a queue.
type Contents struct {
	Exchanges []config.Exchange
	Queues    []config.Queue
	Bindings  []Binding
}

// Contents returns what the plan declares, with the queues that come with others.
func (p Plan) Contents() Contents {
	var derived []Plan
	for _, q := range p.queues {
		if q.Partitions > 0 {
			derived = append(derived, partitionPlan(q), Plan{queues: []config.Queue{entranceQueue(q.Name)}})
		}
		if comesWithParking(q) {
			derived = append(derived, parkingPlan(q.Name, true))
		}
	}
	p.queues = slices.DeleteFunc(slices.Clone(p.queues), func(q config.Queue) bool { return q.Partitions > 0 })
	p = p.With(derived...)
	return Contents{p.exchanges, p.queues, p.bindings}
}
