package wire

import amqp "github.com/rabbitmq/amqp091-go"

// Rejections returns how often the broker has dead-lettered a message from queue
// because a consumer rejected it. Above 0, something has routed it back.
func Rejections(d *amqp.Delivery, queue string) int {
	deaths, _ := d.Headers["x-death"].([]any)
	for _, entry := range deaths {
		death, _ := entry.(amqp.Table)
		from, _ := Text(death["queue"])
		if reason, _ := Text(death["reason"]); from == queue && reason == "rejected" {
			n, _ := Int(death["count"])
			return count(n)
		}
	}
	return 0
}
