package peer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

// watermillClient is watermill-amqp at its fastest: no router, no logging, no headers, no
// declarations, and a pooled channel for each sender. A subscription handles one
// message at a time, so each worker has its own.
type watermillClient struct {
	job        job.Job
	fail       func(error)
	publisher  *wamqp.Publisher
	subscriber *wamqp.Subscriber
	workers    sync.WaitGroup
}

func newWatermill(j job.Job, fail func(error)) (m *watermillClient, err error) {
	cfg := wamqp.NewDurableQueueConfig(j.URL)
	cfg.Marshaler = plainMarshaler{typed: j.Typed}
	cfg.TopologyBuilder = &noTopology{}
	cfg.Publish.Mandatory, cfg.Publish.ConfirmDelivery, cfg.Publish.ChannelPoolSize = true, true, j.Senders
	cfg.Consume.Qos.PrefetchCount = j.Prefetch

	m = &watermillClient{job: j, fail: fail}
	if m.publisher, err = wamqp.NewPublisher(cfg, watermill.NopLogger{}); err != nil {
		return nil, err
	}
	m.subscriber, err = wamqp.NewSubscriber(cfg, watermill.NopLogger{})
	return m, err
}

func (m *watermillClient) listen(ctx context.Context, handle func(int)) error {
	for range m.job.Workers {
		m.workers.Go(func() {
			messages, err := m.subscriber.Subscribe(ctx, m.job.Queue)
			if err != nil {
				m.fail(err)
				return
			}
			for msg := range messages {
				number, err := job.Decode(msg.Payload, m.job.Typed)
				if err != nil {
					m.fail(err)
				}
				handle(number)
				msg.Ack()
			}
		})
	}
	return nil
}

func (m *watermillClient) send(_ context.Context, body any) error {
	p, err := job.Publishing(body)
	if err != nil {
		return err
	}
	return m.publisher.Publish(m.job.Queue, message.NewMessage(p.MessageId, p.Body))
}

func (m *watermillClient) close() error {
	// Closing nacks a message whose ack is still on its way, and nothing tells when it has gone.
	time.Sleep(100 * time.Millisecond)
	err := errors.Join(m.subscriber.Close(), m.publisher.Close())
	m.workers.Wait()
	return err
}

// plainMarshaler carries the id as a property, where the default adds a header table.
type plainMarshaler struct{ typed bool }

func (p plainMarshaler) Marshal(msg *message.Message) (amqp.Publishing, error) {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: msg.UUID, ContentType: job.ContentType(p.typed), Body: msg.Payload}, nil
}

func (plainMarshaler) Unmarshal(d amqp.Delivery) (*message.Message, error) {
	return message.NewMessage(d.MessageId, d.Body), nil
}

type noTopology struct{ wamqp.DefaultTopologyBuilder }

func (*noTopology) BuildTopology(*amqp.Channel, wamqp.BuildTopologyParams, wamqp.Config, watermill.LoggerAdapter) error {
	return nil
}
