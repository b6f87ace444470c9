package generator_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	workQueue = "work"
	// deadQueue is where the operator's policy sends dead letters.
	deadQueue = "dead"

	maxDeliveries   = 4
	maxAttempts     = 3 // in place, and with the two delays
	largeBody       = 32 << 10
	maxPrefetchSize = 4 * largeBody
	inboundLimit    = 8 * largeBody
	consumerTimeout = 1500 * time.Millisecond
)

// lines collects lines of YAML.
type lines []string

func (l *lines) add(when bool, format string, args ...any) {
	if when {
		*l = append(*l, fmt.Sprintf(format, args...))
	}
}

// topology returns the settings that declare the queue, unless it is someone else's.
func (c *testCase) topology() string {
	if c.foreign {
		return ""
	}
	if c.partitions > 0 {
		return fmt.Sprintf("topology.queues: [{name: work, partitions: %d, bindings: [{exchange: amq.topic, key: work}]}]\n", c.partitions)
	}
	queue := lines{"name: " + workQueue}
	queue.add(c.quorum, "type: quorum")
	queue.add(c.singleActive, "single-active-consumer: true")
	queue.add(c.retry == byCircle, `arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: wait}`)
	queues := lines{"{" + strings.Join(queue, ", ") + "}"}
	queues.add(c.retry == byCircle, `{name: wait, message-ttl: 50ms, arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: work}}`)
	return "topology.queues: [" + strings.Join(queues, ", ") + "]\n"
}

// queues returns the broker's names for the queue, which are several if it has partitions.
func (c *testCase) queues() (names []string) {
	for i := range c.partitions {
		names = append(names, fmt.Sprintf("%s.%d-of-%d", workQueue, i, c.partitions))
	}
	if names == nil {
		return []string{workQueue}
	}
	return names
}

// foreignArguments are those with which someone else declares the queue.
func (c *testCase) foreignArguments() amqp.Table {
	arguments := amqp.Table{"x-queue-type": "classic"}
	if c.quorum {
		arguments["x-queue-type"] = "quorum"
	}
	if c.singleActive {
		arguments["x-single-active-consumer"] = true
	}
	return arguments
}

// policy returns the operator's policy for the queue.
func (c *testCase) policy() map[string]any {
	policy := map[string]any{}
	if c.deliveryLimit > 0 {
		policy["delivery-limit"] = c.deliveryLimit
	}
	if c.foreign && c.deliveryLimit > 0 || c.permissions == readOnly {
		policy["dead-letter-exchange"], policy["dead-letter-routing-key"] = "amq.direct", deadQueue
	}
	if c.consumerTimeout {
		policy["consumer-timeout"] = consumerTimeout.Milliseconds()
	}
	return policy
}

func (c *testCase) listenerSettings() string {
	pause := 5 * time.Millisecond
	if c.longPauses { // the third is over a second
		pause = 400 * time.Millisecond
	}
	var l lines
	l.add(true, "concurrency: %d, max-deliveries: %d, requeue-delay: %s", c.workers, maxDeliveries, pause)
	l.add(c.maxWorkers > c.workers, "max-concurrency: %d", c.maxWorkers)
	l.add(c.mode != "", "acknowledge-mode: %s", c.mode)
	l.add(c.prefetch > 0, "prefetch: %d", c.prefetch)
	l.add(c.padding > 0, "max-prefetch-size: %dB", maxPrefetchSize)
	l.add(c.consumerBatch > 0, "batch-size: %d, batch-timeout: 10ms", c.consumerBatch)
	l.add(c.retry == inPlace, "retry: {enabled: true, max-attempts: %d, initial-interval: %s}", maxAttempts, pause)
	l.add(c.retry == byDelays, "retry.delays: [50ms, %s]", 4*pause)
	l.add(c.retry == never || c.retry == byCircle, "default-requeue-rejected: false")
	l.add(c.permissions == readOnly, "recoverer: reject")
	l.add(c.breaker, "breaker: {enabled: true, window: 4, probe-interval: 20ms}")
	l.add(true, "stall-timeout: 500ms, shutdown-timeout: 90s") // a stop that waits this long has hung
	all := lines{c.topology() + "listener.simple: {" + strings.Join(l, ", ") + "}"}
	all.add(c.permissions != everything, "dynamic: false")
	all.add(true, "max-inbound-message-body-size: %dB", inboundLimit)
	return strings.Join(all, "\n") + "\n"
}

func (c *testCase) senderSettings() string {
	l := lines{"send-timeout: 3m"}
	l.add(c.producerBatch > 0, "batch-size: %d", c.producerBatch)
	l.add(c.compressed, "compression: gzip")
	return "template: {" + strings.Join(l, ", ") + "}\n"
}

// attempts returns how many ordinary failures the settings allow a message.
func (c *testCase) attempts() int {
	return cmp.Or(map[retryMode]int{inPlace: maxAttempts, byDelays: maxAttempts, never: 1}[c.retry], maxDeliveries)
}

func (c *testCase) String() string {
	var l lines
	l.add(true, "%s", strings.TrimSpace(c.listenerSettings()+c.senderSettings()))
	l.add(c.foreign, "someone else's queue, with the arguments %v", c.foreignArguments())
	l.add(len(c.policy()) > 0, "policy: %v", c.policy())
	l.add(c.sidePolicy.Pattern != "", "policy on %s: %v", c.sidePolicy.Pattern, c.sidePolicy.Definition)
	l.add(c.quorumByDefault, "the vhost's default queue type is quorum")
	l.add(c.permissions != everything, "permissions: %s", c.permissions)
	l.add(c.keys > 0, "order key: a message's number modulo %d", c.keys)
	l.add(true, "%d messages with %d bytes of padding, and %s for a call", c.total, c.padding, c.work)
	for _, id := range slices.Sorted(maps.Keys(c.behaviours)) {
		l.add(true, "message %d: %s", id, c.behaviours[id].name)
	}
	l.add(c.blockedStart, "event: blocked-start")
	for _, e := range c.events {
		l.add(true, "event: %s", e.name)
	}
	return strings.Join(l, "\n")
}
