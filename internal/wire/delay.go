package wire

import (
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Headers that tell a forwarder when to send a delayed message on, and with which key.
const (
	headerDelayDue = DelayHeaderPrefix + "due"
	HeaderDelayKey = DelayHeaderPrefix + "key"
)

// DelayName returns what the names of the queues for delayed sends to exchange start with.
func DelayName(exchange string) string {
	if exchange == "" {
		exchange = "amq.default"
	}
	return "springhare.delay." + exchange
}

// RetryStage returns the name of a queue or exchange for queue's retries, other than a [RetryQueue].
func RetryStage(queue, stage string) string { return derive(queue, ".retry."+stage) }

// Delayed copies headers for a message that is to be routed with key at due.
func Delayed(headers amqp.Table, key string, due time.Time) amqp.Table {
	stamped := amqp.Table{}
	maps.Copy(stamped, headers)
	stamped[HeaderDelayKey] = key
	stamped[headerDelayDue] = due.Add(time.Millisecond - 1).UnixMilli()
	return stamped
}

// Undelayed returns a delayed message or a retry as it was sent, with its key and the time
// that it is due. One without the headers of [Delayed] is long overdue.
func Undelayed(d *amqp.Delivery) (m amqp.Publishing, key string, due time.Time) {
	if origin := OriginOf(d); origin.Returned {
		m = Returning(d, origin)
	} else {
		m = republish(d)
	}
	m.DeliveryMode, m.UserId = d.DeliveryMode, d.UserId
	key, stamped := Text(d.Headers[HeaderDelayKey])
	if !stamped {
		key = d.RoutingKey
	}
	return m, key, timeIn(d.Headers, headerDelayDue)
}
