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
	// Requester, on a reply in an outbox, is the request's reply-to, which may have other meanings than this address.
	Requester string
}

// WakeQueuePrefix starts the name of the queue on which an outbox's relay hears of new rows.
const WakeQueuePrefix = "springhare.wake."
