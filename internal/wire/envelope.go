package wire

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Envelope is a finished message with its address, to be published later.
type Envelope struct {
	Exchange, Key string
	Mandatory     bool
	Delay         time.Duration
	Publishing    amqp.Publishing
}

// WakeQueuePrefix starts the name of the queue on which an outbox's relay hears of new rows.
const WakeQueuePrefix = "springhare.wake."
