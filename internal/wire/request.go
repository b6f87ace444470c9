package wire

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// HeaderDeadline on a request holds when its caller stops waiting, in milliseconds since 1970.
const HeaderDeadline = "x-springhare-deadline"

// Deadline returns when a request's caller stops waiting, if it has said so.
func Deadline(d *amqp.Delivery) (time.Time, bool) {
	if ms, ok := Int(d.Headers[HeaderDeadline]); ok {
		return time.UnixMilli(ms), true
	}
	return time.Time{}, false
}
