package topology

import (
	"context"
	"errors"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// AMQP has no way to ask for a permission or for a queue's type. The probes here
// make a request that is sure to be refused, and read the answer from the reason.
// They change nothing and publish nothing, so they also work under an alarm.

// Stream is the type of a queue that keeps its messages when they are acked.
const Stream config.QueueType = "stream"

// DefaultExchange is the name by which permissions know the exchange "".
const DefaultExchange = "amq.default"

// Inspect returns the state of a queue without declaring it.
func Inspect(ctx context.Context, s *link.Session, name string) (amqp.Queue, error) {
	var q amqp.Queue
	err := s.Call(ctx, func(ch *amqp.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(name, false, false, false, false, nil)
		return err
	})
	if err != nil {
		return amqp.Queue{}, Missing(err)
	}
	return q, nil
}

// InspectExchange returns nil if an exchange exists. From RabbitMQ 4.3, asking needs a permission on it.
func InspectExchange(ctx context.Context, s *link.Session, name string) error {
	if name == "" {
		return nil
	}
	return Missing(s.Call(ctx, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, amqp.ExchangeDirect, false, false, false, false, nil)
	}))
}

// QueueExists returns nil if a queue exists.
func QueueExists(ctx context.Context, s *link.Session, name string) error {
	_, err := Inspect(ctx, s, name)
	if forbidden(err) { // RabbitMQ 4.3.0 lets only those ask who may configure it
		_, err = TypeOf(ctx, s, name)
	}
	if wire.Code(err) == amqp.ResourceLocked {
		return nil
	}
	return err
}

// TypeOf returns the type of a queue that the user may read, or "" if the broker
// does not say. It subscribes with a stream's argument, with a value that no stream takes.
func TypeOf(ctx context.Context, s *link.Session, name string) (config.QueueType, error) {
	if closesOverRefusal(s, name, roomInTypeOf) {
		_, err := Inspect(ctx, s, name)
		return "", err
	}
	channel, err := s.Take(ctx)
	if err != nil {
		return "", err
	}
	defer channel.Close(ctx)
	err = channel.Call(ctx, func(ch *amqp.Channel) error {
		_, err := ch.Consume(name, "springhare-probe", false, false, false, false, amqp.Table{"x-stream-offset": false})
		return err
	})
	text := reason(err)
	switch {
	case wire.Code(err) != amqp.PreconditionFailed:
		return "", Missing(err)
	case strings.HasSuffix(text, "rabbit_classic_queue"):
		return config.Classic, nil
	case strings.HasSuffix(text, "rabbit_quorum_queue"):
		return config.Quorum, nil
	case strings.Contains(text, "prefetch count is not set"), strings.Contains(text, "invalid_stream_offset_arg"):
		return Stream, nil
	}
	return "", nil
}

// RefuseStream is for one who would fetch from a queue or purge it. The broker answers
// either by closing the connection if it is a stream, or is missing and has a dangerous name.
func RefuseStream(ctx context.Context, s *link.Session, name string) error {
	if err := checkName(s, name); err != nil {
		return err
	}
	kind, err := TypeOf(ctx, s, name)
	switch {
	case kind == Stream:
		return errors.New("it is a stream, which cannot be polled or purged")
	case wire.Refusal(err) && !isAbsent(err):
		return nil // the call itself may be allowed
	}
	return err
}

// mayRead reports whether the user may read what has that name.
func mayRead(ctx context.Context, s *link.Session, name string) (bool, error) {
	_, err := TypeOf(ctx, s, name)
	return permitted(err)
}

// MayConfigure reports whether the user may declare a queue.
func MayConfigure(ctx context.Context, s *link.Session, name string) (bool, error) {
	return permitted(misdeclare(ctx, s, name, true))
}

// autoDeletes reports whether a queue goes with its last consumer. The broker
// tells only a user who may configure it, and only if its durability is guessed right.
func autoDeletes(ctx context.Context, s *link.Session, name string) (bool, error) {
	err := misdeclare(ctx, s, name, true)
	if differingArgument(err) == "durable" {
		err = misdeclare(ctx, s, name, false)
	}
	if err != nil && !wire.Refusal(err) {
		return false, err
	}
	return differingArgument(err) == "auto_delete", nil
}

// misdeclare declares a queue with a negative time to live. It returns nil where it is not safe to.
func misdeclare(ctx context.Context, s *link.Session, name string, durable bool) error {
	if closesOverRefusal(s, name, roomInMisdeclare) {
		return nil
	}
	return s.Call(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, durable, false, false, false, amqp.Table{argMessageTTL: int32(-1)})
		return err
	})
}

// MayWrite reports whether the user may publish to an exchange. It binds it to the
// default exchange, which the broker refuses only after it has checked that permission.
func MayWrite(ctx context.Context, s *link.Session, exchange string) (bool, error) {
	if exchange == DefaultExchange {
		exchange = ""
	}
	err := s.Call(ctx, func(ch *amqp.Channel) error { return ch.ExchangeBind(exchange, "", "", false, nil) })
	if strings.HasSuffix(reason(err), "not permitted on the default exchange") {
		return true, nil
	}
	return permitted(err)
}

// permitted reads the answer to a probe. The broker checks permissions first, so any other refusal is a yes.
func permitted(err error) (bool, error) {
	if err != nil && !wire.Refusal(err) {
		return false, err
	}
	return !forbidden(err), nil
}
