package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/framework/outbox/pgxbox"
	"github.com/springhare/springhare/template"
)

var springhare = system{name: "Springhare", table: "springhare_outbox", open: openSpringhare}

// The peers drain at each of their settings, and the best counts. The other measures use the first.
var (
	watermills = []system{watermillWith(100), watermillWith(1000)}
	rivers     = []system{riverWith(1000), riverWith(4000)}
)

// hare is Springhare with its defaults.
type hare struct {
	queue string
	box   *outbox.Box[pgx.Tx]
	app   *framework.App
}

func openSpringhare(ctx context.Context, r *testbed, pool *pgxpool.Pool, relay bool) (_ replica, err error) {
	h := &hare{queue: r.queue, box: pgxbox.New(pool)}
	if h.app, err = r.newApp(ctx, nil, h.box.Option()); err != nil {
		return nil, err
	}
	if !relay { // a stopped application's box still stores
		return h, h.stop()
	}
	return h, nil
}

func (h *hare) inTx(ctx context.Context, fn func(context.Context, pgx.Tx) error) error {
	return h.box.InTx(ctx, fn)
}

func (h *hare) store(ctx context.Context, tx pgx.Tx, bodies ...[]byte) error {
	for _, body := range bodies {
		if err := h.box.Send(ctx, tx, "", h.queue, body); err != nil {
			return err
		}
	}
	return nil
}

func (h *hare) stop() error { return h.app.Stop(context.Background()) }

// plainTx is a transaction that the outbox does not own.
type plainTx struct{ pool *pgxpool.Pool }

func (p plainTx) inTx(ctx context.Context, fn func(context.Context, pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error { return fn(ctx, tx) })
}

// mill is Watermill's Forwarder at its fastest: polling every 10 ms, with binary
// payloads, no ack deadline, no declarations, no logging and a pooled channel.
type mill struct {
	plainTx
	queue   string
	schema  wsql.DefaultPostgreSQLSchema
	closers []func() error
	running sync.WaitGroup
	err     error
}

const forwarderTopic = "forward"

func watermillWith(batch int) system {
	open := func(ctx context.Context, r *testbed, pool *pgxpool.Pool, relay bool) (replica, error) {
		m := &mill{plainTx: plainTx{pool}, queue: r.queue, schema: wsql.DefaultPostgreSQLSchema{
			SubscribeBatchSize: batch, GeneratePayloadType: func(string) string { return "BYTEA" },
		}}
		subscriber, err := wsql.NewSubscriber(wsql.BeginnerFromPgx(pool), wsql.SubscriberConfig{
			SchemaAdapter: m.schema, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{},
			PollInterval: 10 * time.Millisecond, AckDeadline: new(time.Duration(0)), InitializeSchema: true,
		}, watermill.NopLogger{})
		if err != nil {
			return nil, err
		}
		m.closers = append(m.closers, subscriber.Close)
		if err := subscriber.SubscribeInitialize(forwarderTopic); err != nil || !relay {
			return m, err
		}
		return m, m.forward(ctx, r.url, subscriber)
	}
	return system{name: fmt.Sprintf("Watermill, reading %d rows", batch), table: "watermill_" + forwarderTopic, open: open}
}

func (m *mill) forward(ctx context.Context, url string, from message.Subscriber) error {
	cfg := wamqp.NewDurableQueueConfig(url)
	cfg.TopologyBuilder = &noTopology{}
	cfg.Publish.Mandatory, cfg.Publish.ConfirmDelivery, cfg.Publish.ChannelPoolSize = true, true, 1
	publisher, err := wamqp.NewPublisher(cfg, watermill.NopLogger{})
	if err != nil {
		return err
	}
	f, err := forwarder.NewForwarder(from, publisher, watermill.NopLogger{}, forwarder.Config{ForwarderTopic: forwarderTopic})
	if err != nil {
		return err
	}
	m.closers = append(m.closers, f.Close, publisher.Close)
	m.running.Go(func() { m.err = f.Run(ctx) })
	return nil
}

type noTopology struct{ wamqp.DefaultTopologyBuilder }

func (*noTopology) ExchangeDeclare(*amqp.Channel, string, wamqp.Config) error { return nil }

func (m *mill) store(_ context.Context, tx pgx.Tx, bodies ...[]byte) error {
	publisher, err := wsql.NewPublisher(wsql.TxFromPgx(tx), wsql.PublisherConfig{SchemaAdapter: m.schema}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	messages := make([]*message.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = message.NewMessage(watermill.NewUUID(), body)
	}
	return forwarder.NewPublisher(publisher, forwarder.PublisherConfig{ForwarderTopic: forwarderTopic}).Publish(m.queue, messages...)
}

func (m *mill) stop() (err error) {
	for _, closer := range m.closers {
		err = errors.Join(err, closer())
	}
	m.running.Wait()
	return errors.Join(err, m.err)
}

// jobQueue is River, fetching without a cool-down. Its workers send with
// Springhare's template, which pipelines their confirmed sends on one channel.
type jobQueue struct {
	plainTx
	client *river.Client[pgx.Tx]
	app    *framework.App
}

type sendArgs struct{ Body []byte }

func (sendArgs) Kind() string { return "send" }

func riverWith(workers int) system {
	open := func(ctx context.Context, r *testbed, pool *pgxpool.Pool, relay bool) (replica, error) {
		driver, quiet := riverpgxv5.New(pool), slog.New(slog.DiscardHandler)
		migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
		if err == nil {
			_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		}
		if err != nil {
			return nil, err
		}
		s := &jobQueue{plainTx: plainTx{pool}}
		cfg := &river.Config{Logger: quiet, FetchCooldown: river.FetchCooldownMin, FetchPollInterval: 10 * time.Millisecond}
		if relay {
			if s.app, err = r.newApp(ctx, nil); err != nil {
				return nil, err
			}
			cfg.Workers, cfg.Queues = river.NewWorkers(), map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}}
			river.AddWorker(cfg.Workers, river.WorkFunc(func(ctx context.Context, job *river.Job[sendArgs]) error {
				return s.app.Template().Send(ctx, "", r.queue, job.Args.Body, template.MessageID(fmt.Sprint(job.ID)))
			}))
		}
		if s.client, err = river.NewClient(driver, cfg); err != nil || !relay {
			return s, err
		}
		return s, s.client.Start(ctx)
	}
	return system{name: fmt.Sprintf("River, %d workers", workers), table: "river_job", open: open}
}

func (s *jobQueue) store(ctx context.Context, tx pgx.Tx, bodies ...[]byte) error {
	jobs := make([]river.InsertManyParams, len(bodies))
	for i, body := range bodies {
		jobs[i].Args = sendArgs{body}
	}
	_, err := s.client.InsertManyTx(ctx, tx, jobs)
	return err
}

func (s *jobQueue) stop() error {
	if s.app == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(s.client.Stop(ctx), s.app.Stop(ctx))
}
