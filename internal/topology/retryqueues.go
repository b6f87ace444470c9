package topology

import (
	"context"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// HighPriority reports whether a quorum queue of RabbitMQ 4.0 to 4.2 puts such
// a message ahead of others. It looks for expired messages only at its head, so
// the two kinds would hold each other up, and wait in separate queues.
func HighPriority(priority uint8) bool { return priority > 4 }

// RetryQueue describes the queue that holds queue's messages for delay, and then
// gives them to its [RetryReadyQueue].
func RetryQueue(queue string, delay time.Duration, high bool) config.Queue {
	name := wire.RetryQueue(queue, delay)
	if high {
		name = wire.RetryStage(queue, wire.Span(delay)+"-high")
	}
	return holdingQueue(name, delay, RetryReadyQueue(queue).Name)
}

// RetryReadyQueue describes the queue from which a forwarder takes queue's retries
// back. The broker does so too if there is none, but offers a retry to a full
// queue only every three minutes. Any queue may be given a limit by a policy.
func RetryReadyQueue(queue string) config.Queue {
	return holdingQueue(wire.RetryStage(queue, readyStage), FallbackDelay, queue)
}

func holdingQueue(name string, ttl time.Duration, next string) config.Queue {
	q := config.Queue{Name: name, Type: config.Quorum, MessageTTL: ttl, Arguments: deadLetterTo("")}
	q.Arguments[argDeadLetterKey] = next
	return q
}

// EnsureRetry declares what is missing of a [RetryQueue] of queue, and of the way
// back. If the user may not have the ready queue, retry leads straight to queue.
func EnsureRetry(ctx context.Context, s *link.Session, queue string, retry config.Queue) error {
	if err := EnsureRetryReady(ctx, s, queue); forbidden(err) {
		retry = holdingQueue(retry.Name, retry.MessageTTL, queue)
	} else if err != nil {
		return err
	}
	return Plan{queues: []config.Queue{retry}}.Reusing().Declare(ctx, s)
}

// EnsureRetryReady declares the [RetryReadyQueue] of queue, unless there is one.
func EnsureRetryReady(ctx context.Context, s *link.Session, queue string) error {
	return Plan{queues: []config.Queue{RetryReadyQueue(queue)}}.Reusing().Declare(ctx, s)
}

// DeadLettersRefusals reports whether the topology has a full queue dead-letter
// what it refuses, which it would do with a retry each time that it is offered.
func (r *Registry) DeadLettersRefusals(queue string) bool {
	q, _ := r.listed(queue)
	return q.Arguments[argOverflow] == "reject-publish-dlx"
}
