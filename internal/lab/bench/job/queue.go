package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Fill sends the job's numbered bodies to its queue, and awaits their confirms.
func Fill(ctx context.Context, conn *amqp.Connection, j Job) error {
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	if err := ch.Confirm(false); err != nil {
		return err
	}
	return Pipeline(j, func(body any) (func() error, error) {
		p, err := Publishing(body)
		if err != nil {
			return nil, err
		}
		return Publish(ctx, ch, j.Queue, true, p)
	})
}

// Publish sends on a channel in confirm mode, and returns the wait for the confirm.
func Publish(ctx context.Context, ch *amqp.Channel, queue string, mandatory bool, p amqp.Publishing) (func() error, error) {
	confirm, err := ch.PublishWithDeferredConfirm("", queue, mandatory, false, p)
	return func() error {
		acked, err := confirm.WaitContext(ctx)
		if err == nil && !acked {
			return errors.New("the broker did not take a message")
		}
		return err
	}, err
}

// Pipeline sends the job's bodies with up to InFlight of them unconfirmed.
func Pipeline(j Job, send func(body any) (wait func() error, err error)) error {
	bodies := Bodies(j)
	open := make([]func() error, InFlight)
	for i := range j.Count + InFlight {
		var err error
		if i >= InFlight {
			err = open[i%InFlight]()
		}
		if err == nil && i < j.Count {
			open[i%InFlight], err = send(bodies(i))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// AwaitDepth waits until a queue has no consumer and exactly depth messages.
// Unacked messages return when their consumer goes, so they count too.
func AwaitDepth(ctx context.Context, ch *amqp.Channel, queue string, depth int) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		if err != nil || q.Messages == depth && q.Consumers == 0 {
			return err
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%s has %d messages and %d consumers, not %d and none", queue, q.Messages, q.Consumers, depth)
		}
	}
}
