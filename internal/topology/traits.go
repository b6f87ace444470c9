package topology

import (
	"strings"

	"github.com/springhare/springhare/config"
)

// Traits are what settling a delivery needs to know about its queue.
type Traits struct {
	// Declared is true of a queue that Springhare declares, so that the rest is certain.
	Declared  bool
	Quorum    bool
	Temporary bool
	// Vanishes is true of a temporary queue, and of any other that is found to go with its last consumer.
	Vanishes bool
	// NamesDeadLetters is true if the topology gives the queue a dead-letter exchange.
	NamesDeadLetters bool
	// OwnDeadLetters is true if, besides, that exchange is not known to be missing.
	OwnDeadLetters bool
	// DeadLetters is true if what the broker gives up on is known to go somewhere.
	DeadLetters  bool
	SingleActive bool
	// OwnLimit is true if the application chose the delivery limit.
	OwnLimit bool
	// RaisedLimit is true if Springhare chose it, and the queue dead-letters to its parking queue.
	RaisedLimit bool
}

// finding is what the broker has shown of a queue, beyond or against the topology.
type finding struct {
	// kind is set if the topology would have misled about the type.
	kind config.QueueType
	// differs is true if the queue was there already, and may not be as described.
	differs bool
	// brokersLimit is true if it was there already, without the delivery limit that Springhare adds.
	brokersLimit bool
	// deadEnd is true if its dead-letter exchange is missing.
	deadEnd bool
	// autoDelete is true if it goes with its last consumer.
	autoDelete bool
}

func (r *Registry) note(queue string, change func(*finding)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.found[queue]
	if change(&f); f == (finding{}) {
		delete(r.found, queue)
	} else {
		r.found[queue] = f
	}
}

// listed returns the topology's entry for a queue, or for the one that it is a partition of.
func (r *Registry) listed(queue string) (config.Queue, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	q, ok := r.queues[r.listedName(queue)]
	return q, ok
}

// Traits returns what is known of a queue or a partition. Declaring and [Registry.Prepare] add to that.
func (r *Registry) Traits(name string) Traits {
	r.mu.Lock()
	q, listed := r.queues[r.listedName(name)]
	found := r.found[r.listedName(name)]
	r.mu.Unlock()

	given := givenArguments(asPartition(q))
	_, ownExchange := given[argDeadLetterExchange]
	t := Traits{
		Declared:         listed && r.declares(q) && !found.differs,
		Quorum:           found.kind == config.Quorum || (found.kind == "" && isQuorum(given)),
		Temporary:        q.Exclusive || q.AutoDelete || strings.HasPrefix(name, "amq.gen-") || strings.HasPrefix(name, "spring.gen-"),
		SingleActive:     given[argSingleActive] == true,
		NamesDeadLetters: ownExchange,
		OwnDeadLetters:   ownExchange && !found.deadEnd,
	}
	t.Vanishes = t.Temporary || found.autoDelete
	t.DeadLetters = t.OwnDeadLetters || (t.Declared && comesWithParking(q))
	t.OwnLimit = given[argDeliveryLimit] != nil && (t.Declared || t.OwnDeadLetters)
	t.RaisedLimit = t.Declared && comesWithParking(q) && !t.OwnLimit && !found.brokersLimit
	return t
}

// Lists reports whether the topology describes a queue, or the one that it is a partition of.
func (r *Registry) Lists(queue string) bool {
	_, ok := r.listed(queue)
	return ok
}
