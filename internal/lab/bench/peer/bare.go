package peer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

const (
	directReplyTo = "amq.rabbitmq.reply-to"
	consumerTag   = "bench"
)

// bare is amqp091 with nothing around it: a connection each way, one confirm
// channel that all senders share, one subscription that all workers share, and
// an ack for each message.
type bare struct {
	job                   job.Job
	fail                  func(error)
	publishing, consuming *amqp.Connection
	out, in               *amqp.Channel
	workers, readers      sync.WaitGroup
	callers               sync.Map // correlation id to chan []byte
}

func newBare(j job.Job, fail func(error)) (b *bare, err error) {
	b = &bare{job: j, fail: fail}
	if b.publishing, b.out, err = dial(j.URL); err != nil {
		return nil, err
	}
	if b.consuming, b.in, err = dial(j.URL); err != nil {
		return nil, err
	}
	returns := b.out.NotifyReturn(make(chan amqp.Return, 1))
	b.readers.Go(func() {
		for r := range returns {
			fail(fmt.Errorf("a message came back: %s", r.ReplyText))
		}
	})
	return b, b.out.Confirm(false)
}

func dial(url string) (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial(url)
	if err != nil {
		return nil, nil, err
	}
	ch, err := conn.Channel()
	return conn, ch, err
}

func (b *bare) subscribe(handle func(*amqp.Delivery) error) error {
	if err := b.in.Qos(b.job.Workers*b.job.Prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := b.in.Consume(b.job.Queue, consumerTag, b.job.NoAck, false, false, false, nil)
	if err != nil {
		return err
	}
	for range b.job.Workers {
		b.workers.Go(func() {
			var d amqp.Delivery // one for all messages, since it escapes
			for d = range deliveries {
				err := handle(&d)
				if err == nil && !b.job.NoAck {
					err = d.Ack(false)
				}
				if err != nil {
					b.fail(err)
				}
			}
		})
	}
	return nil
}

func (b *bare) listen(_ context.Context, handle func(int)) error {
	return b.subscribe(func(d *amqp.Delivery) error {
		number, err := job.Decode(d.Body, b.job.Typed)
		handle(number)
		return err
	})
}

func (b *bare) send(ctx context.Context, body any) error {
	wait, err := b.sendAsync(ctx, body)
	if err != nil {
		return err
	}
	return wait()
}

func (b *bare) sendAsync(ctx context.Context, body any) (func() error, error) {
	p, err := job.Publishing(body)
	if err != nil {
		return nil, err
	}
	return job.Publish(ctx, b.out, b.job.Queue, true, p)
}

// serve acks a request once its reply is confirmed. It also takes in the replies.
func (b *bare) serve(ctx context.Context) error {
	replies, err := b.out.Consume(directReplyTo, "", true, false, false, false, nil)
	if err != nil {
		return err
	}
	b.readers.Go(func() {
		for reply := range replies {
			if caller, ok := b.callers.LoadAndDelete(reply.CorrelationId); ok {
				caller.(chan []byte) <- reply.Body
			}
		}
	})
	return b.subscribe(func(d *amqp.Delivery) error {
		p, err := job.Publishing(d.Body)
		if err != nil {
			return err
		}
		p.CorrelationId = d.CorrelationId
		wait, err := job.Publish(ctx, b.out, d.ReplyTo, false, p)
		if err != nil {
			return err
		}
		return wait()
	})
}

// request takes the reply for its confirm.
func (b *bare) request(ctx context.Context, body any) ([]byte, error) {
	p, err := job.Publishing(body)
	if err != nil {
		return nil, err
	}
	p.ReplyTo, p.CorrelationId = directReplyTo, p.MessageId
	reply := make(chan []byte, 1)
	b.callers.Store(p.CorrelationId, reply)
	if err := b.out.PublishWithContext(ctx, "", b.job.Queue, true, false, p); err != nil {
		return nil, err
	}
	select {
	case data := <-reply:
		return data, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (b *bare) close() error {
	err := b.in.Cancel(consumerTag, false)
	b.workers.Wait()
	err = errors.Join(err, b.in.Close(), b.consuming.Close(), b.publishing.Close())
	b.readers.Wait()
	return err
}
