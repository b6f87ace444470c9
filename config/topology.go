package config

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// Topology is what Springhare declares, at the start and after each reconnect.
type Topology struct {
	Exchanges []Exchange
	Queues    []Queue
}

// Exchange describes an exchange. It is durable and direct unless it says otherwise.
type Exchange struct {
	Name string
	// Type is direct, topic, fanout, headers or a plugin's x- type.
	Type string
	// Transient is durable: false.
	Transient  bool
	AutoDelete bool
	Internal   bool
	Arguments  map[string]any
	// Bindings feed this exchange from others.
	Bindings []Binding
}

// Queue describes a queue. It is durable and classic unless it says otherwise.
type Queue struct {
	Name string
	Type QueueType
	// Transient is durable: false.
	Transient  bool
	AutoDelete bool
	Exclusive  bool

	MaxPriority int
	MessageTTL  time.Duration
	// MaxLength and MaxLengthBytes make a full queue refuse sends, unless
	// Arguments has an x-overflow.
	MaxLength            int64
	MaxLengthBytes       int64
	SingleActiveConsumer bool
	// Partitions, a power of two from 2 to 64, makes the queue that many quorum
	// queues, among which messages are shared by their order key. Each has the
	// settings above.
	Partitions int

	// Arguments go to the broker as they are, and win over the fields above.
	Arguments map[string]any
	Bindings  []Binding
}

// QueueType is the kind of a queue. The empty type leaves it to the broker,
// which makes it classic unless configured otherwise.
type QueueType string

// The values of a queue's type.
const (
	Classic QueueType = "classic"
	Quorum  QueueType = "quorum"
)

// Binding routes from Exchange to the queue or exchange that lists it.
type Binding struct {
	Exchange string
	Key      string
	// Arguments are what a headers exchange matches on.
	Arguments map[string]any
}

// AnonymousQueue describes a queue that belongs to this process. It has a
// random name, goes with the connection and comes back after a reconnect.
func AnonymousQueue(bindings ...Binding) Queue {
	return Queue{Name: "springhare.gen-" + rand.Text(), Transient: true, AutoDelete: true, Exclusive: true, Bindings: bindings}
}

// MergeQueue unites two entries with one name; see [mergeEntries].
func (internals) MergeQueue(earlier, later Queue) (Queue, error) {
	return mergeEntries(earlier.Name, earlier, later, Queue{Name: earlier.Name}, func(q *Queue) *[]Binding { return &q.Bindings })
}

// MergeExchange unites two entries with one name; see [mergeEntries].
func (internals) MergeExchange(earlier, later Exchange) (Exchange, error) {
	bare := Exchange{Name: earlier.Name}
	if cmp.Or(earlier.Type, "direct") == cmp.Or(later.Type, "direct") {
		earlier.Type = cmp.Or(earlier.Type, later.Type)
		later.Type, bare.Type = earlier.Type, earlier.Type
	}
	return mergeEntries(earlier.Name, earlier, later, bare, func(e *Exchange) *[]Binding { return &e.Bindings })
}

// mergeEntries unites the bindings of two entries. Their other settings must be
// the same, unless one of them is bare: a name and nothing else.
func mergeEntries[T any](name string, earlier, later, bare T, bindings func(*T) *[]Binding) (T, error) {
	united := slices.Clone(*bindings(&earlier))
	for _, b := range *bindings(&later) {
		if !slices.ContainsFunc(united, func(have Binding) bool { return reflect.DeepEqual(have, b) }) {
			united = append(united, b)
		}
	}
	*bindings(&earlier), *bindings(&later) = nil, nil
	switch {
	case reflect.DeepEqual(earlier, bare):
		earlier = later
	case !reflect.DeepEqual(later, bare) && !reflect.DeepEqual(later, earlier):
		return earlier, fmt.Errorf("%q is listed twice with different settings", name)
	}
	*bindings(&earlier) = united
	return earlier, nil
}
