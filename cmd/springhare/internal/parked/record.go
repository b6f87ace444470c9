// Package parked looks at the messages in a parking queue, and sends them back.
package parked

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// Those who park messages.
const (
	BySpringhare = "springhare"
	BySpring     = "spring"
	ByBroker     = "broker"
)

// headerRenewed marks a copy that took the place of a parked message, with the id of the walk that made it.
const headerRenewed = "x-springhare-renewed"

// Record is what a parked message says of its past. What it does not say is zero.
type Record struct {
	By       string    `json:"parked_by,omitzero"`
	At       time.Time `json:"parked_at,omitzero"`
	Reason   string    `json:"reason"`
	Attempts int       `json:"attempts,omitzero"`
	// Exchange and Key are where the message was sent.
	Exchange string `json:"exchange"`
	Key      string `json:"routing_key"`
}

// ID returns what picks a message: its message id, or else a digest of its body.
func ID(d *amqp.Delivery) string {
	if d.MessageId != "" {
		return d.MessageId
	}
	digest := wire.BodyDigest(d.Body)
	return fmt.Sprintf("sha256:%x", digest[:8])
}

// FailedIn returns the queue that dead-lettered a message last, or "" if none did.
func FailedIn(d *amqp.Delivery) string { return text(deathIn(d.Headers, "")["queue"]) }

// recordOf reads a delivery that failed in queue.
func recordOf(d *amqp.Delivery, queue string) Record {
	_, recovered := d.Headers[wire.HeaderStackTrace]
	if _, explained := d.Headers[wire.HeaderException]; recovered || explained {
		return recoveredRecord(d.Headers, queue)
	}
	r := Record{Key: queue}
	if d.Exchange != "" { // it was routed here like any message
		r = Record{Exchange: d.Exchange, Key: d.RoutingKey}
	}
	origin := wire.OriginOf(d)
	if death := deathIn(d.Headers, queue); death != nil {
		r = deathRecord(death, origin.Attempts)
	}
	if origin.Returned { // the broker knows only of the way back from a retry or replay
		r.Exchange, r.Key = origin.Exchange, origin.Key
	}
	return r
}

// recoveredRecord reads Spring's headers, to which Springhare adds a time and a count.
func recoveredRecord(headers amqp.Table, queue string) Record {
	thrown, _, _ := strings.Cut(text(headers[wire.HeaderStackTrace]), "\n") // an exception need not have a message
	r := Record{
		By: BySpring, Reason: cmp.Or(text(headers[wire.HeaderException]), thrown),
		Exchange: text(headers[wire.HeaderOriginalExchange]), Key: text(headers[wire.HeaderOriginalKey]),
	}
	if r.Exchange == "" && r.Key == "" {
		r.Key = queue
	}
	if attempts, ok := wire.Int(headers[wire.HeaderParkedAttempts]); ok {
		r.By, r.Attempts = BySpringhare, int(attempts)
		r.At = moment(headers[wire.HeaderParkedAt])
	}
	return r
}

// deathIn returns the latest x-death entry for queue or a partition of it, or else the latest of all.
func deathIn(headers amqp.Table, queue string) (latest amqp.Table) {
	deaths, _ := headers["x-death"].([]any)
	for _, entry := range deaths {
		death, _ := entry.(amqp.Table)
		if isPartOf(text(death["queue"]), queue) {
			return death
		}
		if latest == nil {
			latest = death
		}
	}
	return latest
}

func isPartOf(name, queue string) bool { return name == queue || wire.IsPartition(name, queue) }

func deathRecord(death amqp.Table, earlierAttempts int) Record {
	r := Record{By: ByBroker, At: moment(death["time"]), Reason: text(death["reason"]), Exchange: text(death["exchange"])}
	if keys, _ := death["routing-keys"].([]any); len(keys) > 0 {
		r.Key = text(keys[0])
	}
	if r.Reason == "rejected" { // for the other reasons the count is not one of attempts
		rejections, _ := wire.Int(death["count"])
		r.Attempts = earlierAttempts + int(rejections)
	}
	return r
}

func text(value any) string {
	s, _ := wire.Text(value)
	return s
}

// moment reads a time, and takes one that no calendar shows for none.
func moment(value any) time.Time {
	if at, _ := value.(time.Time); at.Year() >= 1970 && at.Year() <= 9999 {
		return at.UTC()
	}
	return time.Time{}
}

// replayed copies a parked message for its queue, where it starts afresh.
func replayed(d *amqp.Delivery, r Record) amqp.Publishing {
	m := wire.Returning(d, wire.Origin{Exchange: r.Exchange, Key: r.Key})
	for _, name := range [...]string{
		wire.HeaderException, wire.HeaderStackTrace, wire.HeaderOriginalExchange, wire.HeaderOriginalKey,
		wire.HeaderParkedAt, wire.HeaderParkedAttempts, wire.HeaderUnreadable, wire.HeaderDeadline, headerRenewed,
	} {
		delete(m.Headers, name)
	}
	return m
}

// resent copies a delayed send that could not be delivered, as it would have reached its exchange.
func resent(d *amqp.Delivery, r Record) amqp.Publishing {
	m := replayed(d, r)
	maps.DeleteFunc(m.Headers, func(name string, _ any) bool { return wire.Bookkeeping(name) })
	return m
}

// renewed copies a parked message for its parking queue, with its past but not its delivery count.
func renewed(d *amqp.Delivery, walkID string) amqp.Publishing {
	m := wire.Returning(d, wire.Origin{})
	m.Expiration, m.Headers = d.Expiration, amqp.Table{}
	maps.Copy(m.Headers, d.Headers)
	for _, name := range [...]string{"x-delivery-count", "x-acquired-count", "CC", "BCC"} {
		delete(m.Headers, name)
	}
	m.Headers[headerRenewed] = walkID
	return m
}
