package topology

import (
	"slices"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// HighPriority reports whether a quorum queue of RabbitMQ 4.0 to 4.2 puts such
// a message ahead of others. It looks for expired messages only at its head, so
// the two kinds would hold each other up, and wait in separate queues.
func HighPriority(priority uint8) bool { return priority > 4 }

// RetryQueue describes the queue that holds queue's messages for delay, and
// then gives them to that queue alone.
func RetryQueue(queue string, delay time.Duration, high bool) config.Queue {
	q := config.Queue{Name: wire.RetryQueue(queue, delay), Type: config.Quorum, MessageTTL: delay, Arguments: deadLetterTo("")}
	if high {
		q.Name = wire.RetryStage(queue, wire.Span(delay)+"-high")
	}
	q.Arguments[argDeadLetterKey] = queue
	return q
}

// Bounded returns the queues of the topology that refuse messages while they are
// full. The broker would offer one a refused retry again only minutes later, so
// their retries take a [DelayRoute], which ends with a forwarder.
func (r *Registry) Bounded() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for name, q := range r.queues {
		if refusesWhenFull(q) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// IsBounded reports whether queue is among [Registry.Bounded].
func (r *Registry) IsBounded(queue string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return refusesWhenFull(r.queues[queue])
}

// refusesWhenFull leaves out reject-publish-dlx, which would dead-letter a retry each time that it is offered.
func refusesWhenFull(q config.Queue) bool {
	given := givenArguments(q)
	limited := given[argMaxLength] != nil || given[argMaxLengthBytes] != nil
	return limited && given[argOverflow] == rejectPublish && !IsParking(q.Name)
}
