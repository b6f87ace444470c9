package wire

import (
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Rejections returns how often the broker has dead-lettered a message from one of queues
// because a consumer rejected it. Above 0, something has routed it back.
func Rejections(d *amqp.Delivery, queues []string) int {
	deaths, _ := d.Headers["x-death"].([]any)
	for _, entry := range deaths {
		death, _ := entry.(amqp.Table)
		from, _ := Text(death["queue"])
		if reason, _ := Text(death["reason"]); slices.Contains(queues, from) && reason == "rejected" {
			n, _ := Int(death["count"])
			return count(n)
		}
	}
	return 0
}
