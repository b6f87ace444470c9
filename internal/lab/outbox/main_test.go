package outbox_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/inbox"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/framework/outbox/pgxbox"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/lab/dbtest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

func TestMain(m *testing.M) {
	// The cases mostly wait, so more may run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	brokertest.Main(m, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1")) // GORM never ends it
}

var cases = map[string]func(*stage){
	"a message is sent if and only if it commits":      sentOnlyIfCommitted,
	"a stored message arrives as a direct one does":    arrivesAsSent,
	"a mistake fails the caller":                       mistakesFailTheCaller,
	"large messages keep their place":                  largeMessages,
	"order holds across replicas and a takeover":       orderAcrossReplicas,
	"a late transaction holds up nobody":               lateTransaction,
	"a refused row holds only its key":                 refusedRow,
	"a damaged row holds only itself":                  damagedRow,
	"a row that comes back is sent":                    rowComesBack,
	"a delayed message waits, and can be cancelled":    delayAndCancel,
	"an open cancel holds up nobody":                   openCancel,
	"the service works through an outage":              brokerOutage,
	"the relay is woken without polling":               wakeUps,
	"tables are created by many replicas at once":      createdAtOnce,
	"tables are verified":                              verified,
	"a duplicate is acked unhandled":                   duplicates,
	"racing copies are handled once":                   racingCopies,
	"a failure rolls back, and can be retried":         failureRollsBack,
	"a message is known by its id or its key function": idsAndKeys,
	"a batch has one commit":                           batches,
	"a reply waits for its commit":                     replies,
	"a batch is called again as it came":               batchCalledAgain,
	"a failed statement harms only its message":        failedStatement,
	"a deadlock in a batch commits nothing":            deadlockInBatch,
	"a reply finds its requester, or ends":             replyAddresses,
	"a message comes due during an outage":             dueInOutage,
	"ids are forgotten":                                idsExpire,
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := dbtest.Postgres(t, "fsync=off")
	t.Run("sql", func(t *testing.T) { conform(t, server.New, standard) })
	t.Run("pgx", func(t *testing.T) { conform(t, server.New, native) })
	t.Run("gorm", func(t *testing.T) { throughGORM(t, server.New(t)) })
	t.Run("pgbouncer", func(t *testing.T) { conform(t, dbtest.PgBouncer(t, server, "simple_protocol").New, standard) })
}

func TestMySQL(t *testing.T) {
	t.Parallel()
	conform(t, dbtest.MySQL(t, "--skip-log-bin", "--innodb-flush-log-at-trx-commit=2", "--performance-schema=OFF").New, standard)
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	conform(t, dbtest.SQLite, standard)
}

// conform runs every case, each with a database and a queue of its own.
func conform(t *testing.T, newDatabase func(testing.TB) dbtest.Database, open opener) {
	vhost := brokertest.Vhost(t)
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newStage(t, vhost, newDatabase(t), open))
		})
	}
}

type (
	number = listener.Message[int]
	tx     = outbox.Transaction
)

var errBoom = errors.New("boom")

// stage is one case's broker and database. The table effects is for its handlers.
type stage struct {
	*testapp.Broker
	t        *testing.T
	ctx      context.Context
	database dbtest.Database
	db       *sql.DB
	open     opener
	queue    string
}

func newStage(t *testing.T, vhost string, database dbtest.Database, open opener) *stage {
	ctx, cancel := context.WithTimeout(context.Background(), 4*testapp.Patience) // for all of a case's waits together
	t.Cleanup(cancel)
	s := &stage{
		Broker: testapp.At(t, vhost), t: t, ctx: ctx,
		database: database, db: database.Open(t), open: open, queue: rand.Text(),
	}
	s.Declare(s.queue, nil)
	s.sql("CREATE TABLE effects (n bigint NOT NULL)")
	return s
}

// needConcurrentWriters ends a case that holds one transaction open beside others.
func (s *stage) needConcurrentWriters() {
	if s.database.Dialect == outbox.SQLite {
		s.t.Skip("SQLite has one writer at a time")
	}
}

func (s *stage) sql(format string, args ...any) {
	s.t.Helper()
	_, err := s.db.ExecContext(s.ctx, fmt.Sprintf(format, args...))
	require.NoError(s.t, err)
}

func (s *stage) numbers(query string) (all []int) {
	s.t.Helper()
	rows, err := s.db.QueryContext(s.ctx, query)
	require.NoError(s.t, err)
	defer rows.Close()
	for rows.Next() {
		all = append(all, 0)
		require.NoError(s.t, rows.Scan(&all[len(all)-1]))
	}
	require.NoError(s.t, rows.Err())
	return all
}

func (s *stage) count(from string) int { return s.numbers("SELECT count(*) FROM " + from)[0] }

func (s *stage) awaitCount(from string, n int) {
	s.t.Helper()
	testapp.Until(s.t, func() bool { return s.count(from) == n }, "%d rows in %s", n, from)
}

func (s *stage) effects() []int { return s.numbers("SELECT n FROM effects ORDER BY n") }

// take removes n numbers from a queue.
func (s *stage) take(queue string, n int) (all []int) {
	s.t.Helper()
	for _, d := range s.Take(queue, n) {
		value, err := strconv.Atoi(string(d.Body))
		require.NoError(s.t, err)
		all = append(all, value)
	}
	return all
}

func execute(ctx context.Context, in tx, format string, args ...any) (err error) {
	if native, ok := in.(pgx.Tx); ok {
		_, err = native.Exec(ctx, fmt.Sprintf(format, args...))
	} else {
		_, err = in.(*sql.Tx).ExecContext(ctx, fmt.Sprintf(format, args...))
	}
	return err
}

func record(ctx context.Context, in tx, m *number) error {
	return execute(ctx, in, "INSERT INTO effects VALUES (%d)", m.Body)
}

// replica is a box with its own pool, and its transaction type put out of sight.
type replica struct {
	box
	*stage
	app  *framework.App
	pool any
	// begin returns a transaction that the box knows nothing of.
	begin  func() (in tx, end func(commit bool))
	inTx   func(fn func(context.Context, tx) error) error
	handle func(fn func(context.Context, tx, *number) error, opts ...listener.Option) listener.Listener
	batch  func(fn func(context.Context, tx, []*number) error, opts ...listener.Option) listener.Listener
	reply  func(fn func(context.Context, tx, *number) (int, error), opts ...listener.Option) listener.Listener
}

type box interface {
	Option() framework.Option
	Send(ctx context.Context, in tx, exchange, key string, body any, opts ...template.Option) error
	Cancel(ctx context.Context, in tx, messageID string) (bool, error)
	Flush(ctx context.Context) error
}

type opener func(s *stage, opts ...outbox.Option) *replica

func standard(s *stage, opts ...outbox.Option) *replica {
	db := s.database.Open(s.t)
	return newReplica(s, outbox.New(db, s.database.Dialect, opts...), db, func() (tx, func() error, func() error, error) {
		in, err := db.BeginTx(s.ctx, nil)
		return in, in.Commit, in.Rollback, err
	})
}

func native(s *stage, opts ...outbox.Option) *replica {
	pool, err := pgxpool.New(s.ctx, s.database.DSN+"&pool_max_conns=16")
	require.NoError(s.t, err)
	s.t.Cleanup(pool.Close)
	return newReplica(s, pgxbox.New(pool, opts...), pool, func() (tx, func() error, func() error, error) {
		in, err := pool.Begin(s.ctx)
		return in, func() error { return in.Commit(s.ctx) }, func() error { return in.Rollback(s.ctx) }, err
	})
}

func newReplica[Tx any](s *stage, b *outbox.Box[Tx], pool any, begin func() (in tx, commit, rollback func() error, err error)) *replica {
	return &replica{
		box: b, stage: s, pool: pool,
		begin: func() (tx, func(bool)) {
			in, commit, rollback, err := begin()
			require.NoError(s.t, err)
			ended := false
			s.t.Cleanup(func() {
				if !ended {
					_ = rollback()
				}
			})
			return in, func(keep bool) {
				if ended = true; keep {
					require.NoError(s.t, commit())
				} else {
					require.NoError(s.t, rollback())
				}
			}
		},
		inTx: func(fn func(context.Context, tx) error) error {
			return b.InTx(s.ctx, func(ctx context.Context, in Tx) error { return fn(ctx, in) })
		},
		handle: func(fn func(context.Context, tx, *number) error, opts ...listener.Option) listener.Listener {
			return inbox.Handle(b, s.queue, func(ctx context.Context, in Tx, m *number) error { return fn(ctx, in, m) }, opts...)
		},
		batch: func(fn func(context.Context, tx, []*number) error, opts ...listener.Option) listener.Listener {
			return inbox.Batch(b, s.queue, func(ctx context.Context, in Tx, all []*number) error { return fn(ctx, in, all) }, opts...)
		},
		reply: func(fn func(context.Context, tx, *number) (int, error), opts ...listener.Option) listener.Listener {
			return inbox.Reply(b, s.queue, func(ctx context.Context, in Tx, m *number) (int, error) { return fn(ctx, in, m) }, opts...)
		},
	}
}

// build returns a replica that has not started.
func (s *stage) build(settings string, opts ...outbox.Option) *replica {
	r := s.open(s, opts...)
	r.app = s.Build(s.Config(settings), r.Option())
	return r
}

func (s *stage) start(settings string, opts ...outbox.Option) *replica {
	s.t.Helper()
	r := s.build(settings, opts...)
	s.Run(r.app)
	return r
}

func (r *replica) listen(l ...listener.Listener) {
	r.t.Helper()
	require.NoError(r.t, r.app.Listen(l...))
}

// commit sends numbers to a queue in one transaction.
func (r *replica) commit(queue, orderKey string, numbers ...int) {
	r.t.Helper()
	require.NoError(r.t, r.inTx(func(ctx context.Context, in tx) error {
		for _, n := range numbers {
			if err := r.Send(ctx, in, "", queue, n, template.OrderKey(orderKey)); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (r *replica) flush() {
	r.t.Helper()
	require.NoError(r.t, r.Flush(r.ctx))
}

func (r *replica) stop() {
	r.t.Helper()
	require.NoError(r.t, r.app.Stop(r.ctx))
}

func (r *replica) health() framework.OutboxHealth { return r.app.Health().Outboxes[0] }

func (r *replica) awaitHealth(what string, condition func(framework.OutboxHealth) bool) {
	r.t.Helper()
	testapp.Until(r.t, func() bool { return condition(r.health()) }, "health to show %s", what)
}

func (r *replica) awaitRelaying() *replica {
	r.t.Helper()
	r.awaitHealth("the lease", func(h framework.OutboxHealth) bool { return h.Relaying })
	return r
}

// upTo returns the numbers from 0 to n-1.
func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
