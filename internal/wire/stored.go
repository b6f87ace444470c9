package wire

import (
	"maps"
	"math"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Headers of a message on its way back to the queue that it failed in.
const (
	HeaderExchange = "x-springhare-exchange"
	HeaderKey      = "x-springhare-routing-key"
	HeaderAttempts = "x-springhare-attempts"
	HeaderRequeues = "x-springhare-requeues"
	HeaderDue      = "x-springhare-retry-at"
	// headerExpiration keeps the property, which would cut the copy's pause short.
	headerExpiration = "x-springhare-expiration"
)

// Headers of a parked message. The first four are Spring's.
const (
	HeaderException        = "x-exception-message"
	HeaderStackTrace       = "x-exception-stacktrace"
	HeaderOriginalExchange = "x-original-exchange"
	HeaderOriginalKey      = "x-original-routingKey"
	HeaderParkedAt         = "x-springhare-parked-at"
	HeaderParkedAttempts   = "x-springhare-parked-attempts"
)

// Headers of request and reply between two Springhare services.
const (
	// HeaderRequest marks a requester that understands HeaderFailure.
	HeaderRequest = "x-springhare-request"
	// HeaderFailure on a reply holds the text of the handler's final error.
	HeaderFailure = "x-springhare-failure"
)

// DelayHeaderPrefix starts the headers that steer a delayed send. It has no
// "x-", since a headers exchange ignores such names.
const DelayHeaderPrefix = "springhare-delay-"

const (
	headerDeliveryCount = "x-delivery-count"
	longestException    = 4096
	longestStackTrace   = 8192
)

// Origin says where a delivery was first sent, and how many attempts it had
// before it was last published.
type Origin struct {
	Exchange, Key string
	Attempts      int
	// Requeues counts those of the attempts that used up none of retry.delays.
	Requeues int
	// Due, unless zero, is the earliest time for the next attempt.
	Due time.Time
	// Expiration is the property as it was first sent.
	Expiration string
	// Returned is true of a message that Springhare sent back to its queue.
	Returned bool
}

// OriginOf reads a delivery's origin.
func OriginOf(d *amqp.Delivery) Origin {
	attempts, returned := Int(d.Headers[HeaderAttempts])
	if !returned { // a policy can make the broker deliver a delayed send before it is due
		return Origin{Exchange: sentTo(d), Key: d.RoutingKey, Due: timeIn(d.Headers, headerDelayDue), Expiration: d.Expiration}
	}
	exchange, _ := Text(d.Headers[HeaderExchange])
	key, _ := Text(d.Headers[HeaderKey])
	expiration, _ := Text(d.Headers[headerExpiration])
	requeues, _ := Int(d.Headers[HeaderRequeues])
	return Origin{
		Exchange: exchange, Key: key, Attempts: count(attempts), Requeues: count(min(requeues, attempts)),
		Due: timeIn(d.Headers, HeaderDue), Expiration: expiration, Returned: true,
	}
}

// sentTo returns the exchange that the sender named. What is sent to a partitioned queue's name arrives through its exchange.
func sentTo(d *amqp.Delivery) string {
	if strings.HasSuffix(d.Exchange, partitionsSuffix) && d.Exchange == PartitionExchange(d.RoutingKey) {
		return ""
	}
	return d.Exchange
}

// timeIn reads a header of Unix milliseconds. It returns zero if there is none.
func timeIn(headers amqp.Table, name string) time.Time {
	if millis, ok := Int(headers[name]); ok {
		return time.UnixMilli(millis)
	}
	return time.Time{}
}

// DeliveryCount returns how often a quorum queue has had this delivery back.
func DeliveryCount(d *amqp.Delivery) int {
	if !d.Redelivered {
		return 0 // any count was copied from another queue
	}
	n, _ := Int(d.Headers[headerDeliveryCount])
	return count(n)
}

func count(n int64) int { return int(min(max(n, 0), math.MaxInt32/2)) }

// VisibleHeaders returns a copy of headers without those that carry a message
// through retries, delays and partitions, so that forwarding them does no harm.
func VisibleHeaders(headers amqp.Table) map[string]any {
	if len(headers) == 0 {
		return nil
	}
	visible := maps.Clone(headers)
	maps.DeleteFunc(visible, func(name string, _ any) bool {
		return inTransit(name) || stampsOrderKey(name) || name == HeaderDeadline
	})
	return visible
}

func inTransit(name string) bool {
	switch name {
	case HeaderExchange, HeaderKey, HeaderAttempts, HeaderRequeues, HeaderDue, headerExpiration:
		return true
	}
	return strings.HasPrefix(name, DelayHeaderPrefix)
}

// Bookkeeping reports whether a header must stay behind when its message is
// published again, because it would miscount, misroute or drop the copy.
func Bookkeeping(name string) bool {
	switch name {
	case "x-death", headerDeliveryCount, "x-acquired-count", "CC", "BCC":
		return true
	}
	return inTransit(name) || strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}

// Returning copies a delivery for sending back to its queue.
func Returning(d *amqp.Delivery, origin Origin) amqp.Publishing {
	m := republish(d)
	m.Headers[HeaderExchange] = origin.Exchange
	m.Headers[HeaderKey] = origin.Key
	m.Headers[HeaderAttempts] = int64(origin.Attempts)
	if origin.Requeues > 0 {
		m.Headers[HeaderRequeues] = int64(origin.Requeues)
	}
	if !origin.Due.IsZero() {
		m.Headers[HeaderDue] = origin.Due.UnixMilli()
	}
	if origin.Expiration != "" {
		m.Headers[headerExpiration] = origin.Expiration
	}
	return m
}

// Failure is why a message is parked.
type Failure struct {
	Reason, Trace string
	Attempts      int
}

// Parked copies a delivery for its parking queue. The failure's texts are cut
// to what fits beside the message's own headers. The copy always fits a frame, and
// loses the marks that would keep it from a handler after a replay.
func Parked(d *amqp.Delivery, failure Failure, frameSize int) amqp.Publishing {
	m, origin := republish(d), OriginOf(d)
	if why, ok := Text(m.Headers[HeaderUnreadable]); ok && !strings.Contains(failure.Reason, why) {
		failure.Reason = why + "; " + failure.Reason
	}
	delete(m.Headers, HeaderUnreadable)
	delete(m.Headers, HeaderDeadline)
	own := maps.Clone(m.Headers)
	m.Headers[HeaderOriginalExchange] = origin.Exchange
	m.Headers[HeaderOriginalKey] = origin.Key
	m.Headers[HeaderParkedAt] = time.Now()
	m.Headers[HeaderParkedAttempts] = int64(failure.Attempts)
	m.Headers[HeaderException], m.Headers[HeaderStackTrace] = "", ""

	const forBroker = 256
	room := frameSize - forBroker - HeaderSize(&m)
	if room < 0 {
		m.Headers = own
		Fit(&m, frameSize)
		return m
	}
	reason := Clip(failure.Reason, min(room, longestException))
	m.Headers[HeaderException] = reason
	m.Headers[HeaderStackTrace] = Clip(failure.Trace, min(room-len(reason), longestStackTrace))
	return m
}

// republish copies a delivery as a persistent message with no expiry, no user
// id (which only that user may send) and no bookkeeping.
func republish(d *amqp.Delivery) amqp.Publishing {
	headers := make(amqp.Table, len(d.Headers)+6)
	for name, value := range d.Headers {
		if !Bookkeeping(name) {
			headers[name] = value
		}
	}
	replyTo := d.ReplyTo
	if replyTo == DirectReplyTo { // it names nobody, and only a requester may send it
		replyTo = ""
	}
	return amqp.Publishing{
		Headers: headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		DeliveryMode: amqp.Persistent, Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: replyTo,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, AppId: d.AppId, Body: d.Body,
	}
}
