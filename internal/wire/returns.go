package wire

import amqp "github.com/rabbitmq/amqp091-go"

// Returns is [DeliveryCount] with the returns that RabbitMQ 4.3 does not count as failures.
func Returns(d *amqp.Delivery) int {
	if n, ok := Int(d.Headers["x-acquired-count"]); ok && d.Redelivered {
		return count(n)
	}
	return DeliveryCount(d)
}
