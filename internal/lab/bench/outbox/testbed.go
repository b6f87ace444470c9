package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/database"
	"github.com/springhare/springhare/listener"
)

const (
	bodySize    = 256
	insertOrder = "INSERT INTO orders (total) VALUES (1)"
)

// testbed is the servers, and what every measurement shares.
type testbed struct {
	options
	results  results
	url      string
	queue    string
	postgres *database.Server
	// pool and app are for setting up and observing. Each replica has its own.
	pool *pgxpool.Pool
	app  *framework.App
	undo []func() error
}

func (r *testbed) start(ctx context.Context) (err error) {
	if r.url, r.queue = os.Getenv(broker.EnvBroker), "springhare.bench-"+rand.Text(); r.url == "" {
		return errors.New("no broker is named: run make bench-outbox")
	}
	if err := database.Postgres.Install(ctx, os.Stderr); err != nil {
		return err
	}
	if r.postgres, err = database.StartPostgres(ctx, "shared_buffers=1GB", "max_wal_size=8GB"); err != nil {
		return err
	}
	r.atClose(r.postgres.Stop)
	if r.pool, err = r.newPool(ctx); err != nil {
		return err
	}
	r.atClose(r.pool.Close)
	if _, err := r.pool.Exec(ctx, "CREATE TABLE orders (id bigserial PRIMARY KEY, total bigint NOT NULL)"); err != nil {
		return err
	}
	if r.app, err = r.newApp(ctx, nil); err != nil {
		return err
	}
	r.undo = append(r.undo, func() error {
		ctx := context.WithoutCancel(ctx)
		return errors.Join(r.app.Template().Admin().DeleteQueue(ctx, r.queue), r.app.Stop(ctx))
	})
	return r.renewQueue(ctx)
}

func (r *testbed) atClose(fn func()) {
	r.undo = append(r.undo, func() error {
		fn()
		return nil
	})
}

func (r *testbed) close() (err error) {
	for _, undo := range slices.Backward(r.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

// newPool returns a pool with room for every writer and the relay.
func (r *testbed) newPool(ctx context.Context) (*pgxpool.Pool, error) {
	return pgxpool.New(ctx, r.postgres.PostgresURL("postgres")+"&pool_max_conns=32")
}

func (r *testbed) newApp(ctx context.Context, listeners []listener.Listener, opts ...framework.Option) (*framework.App, error) {
	uri, err := amqp.ParseURI(r.url)
	if err != nil { // which may show the password
		return nil, fmt.Errorf("%s must be an amqp:// URL", broker.EnvBroker)
	}
	cfg := config.Default()
	cfg.Addresses = []string{net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))}
	cfg.Username, cfg.Password, cfg.VirtualHost = uri.Username, config.Secret(uri.Password), uri.Vhost
	app, err := framework.New(cfg, opts...)
	if err != nil {
		return nil, err
	}
	return app, errors.Join(app.Listen(listeners...), app.Start(ctx))
}

func (r *testbed) renewQueue(ctx context.Context) error {
	return r.app.Template().WithChannel(ctx, func(ch *amqp.Channel) error {
		if _, err := ch.QueueDelete(r.queue, false, false, false); err != nil {
			return err
		}
		_, err := ch.QueueDeclare(r.queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
		return err
	})
}

func (r *testbed) depth(ctx context.Context) (int, error) {
	queue, err := r.app.Template().Admin().Inspect(ctx, r.queue)
	return queue.Ready, err
}

// settle gives each measurement the same start: an empty queue, fresh statistics and no checkpoint due.
func (r *testbed) settle(ctx context.Context) error {
	for _, statement := range []string{"VACUUM ANALYZE", "CHECKPOINT"} {
		if _, err := r.pool.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return r.renewQueue(ctx)
}

// system is an outbox under test.
type system struct {
	name string
	// open starts a replica. Of those that are to relay, the first does.
	open func(ctx context.Context, r *testbed, pool *pgxpool.Pool, relay bool) (replica, error)
	// table holds its messages.
	table string
}

// replica is one instance of a service.
type replica interface {
	inTx(ctx context.Context, fn func(context.Context, pgx.Tx) error) error
	store(ctx context.Context, tx pgx.Tx, bodies ...[]byte) error
	stop() error
}

// with lends fn a replica that has a pool of its own.
func (r *testbed) with(ctx context.Context, s system, relay bool, fn func(replica) error) error {
	pool, err := r.newPool(ctx)
	if err != nil {
		return err
	}
	defer pool.Close()
	rep, err := s.open(ctx, r, pool, relay)
	if err == nil {
		err = errors.Join(fn(rep), rep.stop())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// withRelay lends fn a relaying replica, and afterwards discards what that has left unsent.
func (r *testbed) withRelay(ctx context.Context, s system, fn func(replica) error) error {
	if err := errors.Join(r.settle(ctx), r.with(ctx, s, true, fn)); err != nil {
		return err
	}
	_, err := r.pool.Exec(ctx, "DELETE FROM "+s.table)
	return err
}

// placeOrder is the business transaction. It calls committing, if any, as its last step.
func placeOrder(ctx context.Context, rep replica, body []byte, committing func()) error {
	return rep.inTx(ctx, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, insertOrder)
		if err == nil {
			err = rep.store(ctx, tx, body)
		}
		if committing != nil {
			committing()
		}
		return err
	})
}

func newBody() []byte {
	body := make([]byte, bodySize)
	_, _ = rand.Read(body) // never fails
	return body
}
