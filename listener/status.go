package listener

import "github.com/springhare/springhare/internal/consume"

// Status is a snapshot of a listener. Its fields are:
//
//	Name, Queues  as the listener was described
//	State         what it is doing
//	Workers       its busy and idle workers
//	InFlight      the messages that they are handling
//	Held          the messages that it has received and not settled
//	Partitions    a [PartitionStatus] for each partition of its queues
//	Problem       "" if it is healthy, and else what is wrong
type Status = consume.Status

// PartitionStatus is a snapshot of a partition. Its fields are:
//
//	Queue  its name in the broker
//	Owner  the listener that should read it, or "" if that is not known
//	Mine   whether that is this listener
//	Ready  the messages that no consumer held, a few seconds ago
type PartitionStatus = consume.PartitionStatus

// State is what a listener is doing.
type State = consume.State

// The states.
const (
	Stopped     = consume.Stopped     // before the application starts, and after it stops
	Running     = consume.Running     // subscribed, whether or not messages come
	Paused      = consume.Paused      // by the application, or by auto-startup: false
	Standby     = consume.Standby     // another consumer is exclusive, or the single active one
	Subscribing = consume.Subscribing // waiting for the broker or for its queue
	Slowed      = consume.Slowed      // spacing its calls, since most messages fail
	BreakerOpen = consume.BreakerOpen // only probing, for the same reason
	Stalled     = consume.Stalled     // it holds messages, and has finished no call for stall-timeout
)

// Outcome is what became of a message after one attempt.
type Outcome = consume.Outcome

// The outcomes.
const (
	Acked     = consume.Acked     // dealt with
	Retried   = consume.Retried   // to be handled again in place
	Delayed   = consume.Delayed   // waiting for one of retry.delays, or as RetryAfter said
	Requeued  = consume.Requeued  // given back to its queue
	Parked    = consume.Parked    // copied to the queue's .dlq
	Rejected  = consume.Rejected  // left to the queue's dead-letter exchange, if it has one
	Recovered = consume.Recovered // taken by the function given to Recover
)
