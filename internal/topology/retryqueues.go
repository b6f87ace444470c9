package topology

import (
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
		q.Name = wire.HighRetryQueue(queue, delay)
	}
	q.Arguments[argDeadLetterKey] = queue
	return q
}
