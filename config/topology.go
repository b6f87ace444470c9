package config

import (
	"crypto/rand"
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
