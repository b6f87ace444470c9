//go:build faults

package outbox_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/inbox"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/lab/dbtest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// envShop makes the test binary a replica of the shop that it describes.
const envShop = "SPRINGHARE_FAULTS_SHOP"

func init() {
	if described := os.Getenv(envShop); described != "" {
		log.Fatal(runShop(described))
	}
}

const customers = 8

type shop struct {
	Database dbtest.Database
	YAML     string
}

// order is a customer's nth. One that is rolled back has its number's negative, so that its effect would show.
type order struct{ Customer, N int }

// runShop takes orders, and reserves stock for them through the broker, until it is killed or its input ends.
func runShop(described string) error {
	var s shop
	if err := json.Unmarshal([]byte(described), &s); err != nil {
		return err
	}
	cfg, err := config.Load(config.FS(fstest.MapFS{"application.yml": {Data: []byte(s.YAML)}}))
	if err != nil {
		return err
	}
	db, err := sql.Open(s.Database.Driver, s.Database.DSN)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(16)
	box, ctx := outbox.New(db, s.Database.Dialect), context.Background()
	app, err := framework.New(cfg, box.Option())
	if err != nil {
		return err
	}
	if err := errors.Join(app.Listen(reserver(box)), app.Start(ctx)); err != nil {
		return err
	}
	for range 2 {
		go func() {
			for ; ; time.Sleep(5 * time.Millisecond) {
				_ = box.InTx(ctx, func(ctx context.Context, tx *sql.Tx) error { return placeOrder(ctx, box, tx) })
			}
		}()
	}
	go func() {
		for ; ; time.Sleep(50 * time.Millisecond) {
			fmt.Println(app.Health().Outboxes[0].Relaying)
		}
	}()
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, errors.New("the test has ended"))
}

func reserver(box *sqlBox) listener.Listener {
	return inbox.Handle(box, "orders", func(ctx context.Context, tx *sql.Tx, m *listener.Message[order]) error {
		return execute(ctx, tx, "INSERT INTO reservations VALUES (%d, %d)", m.Body.Customer, m.Body.N)
	})
}

func placeOrder(ctx context.Context, box *sqlBox, tx *sql.Tx) error {
	o := order{Customer: rand.IntN(customers)}
	if err := execute(ctx, tx, "UPDATE customers SET orders = orders + 1 WHERE id = %d", o.Customer); err != nil {
		return err
	}
	if err := tx.QueryRowContext(ctx, fmt.Sprint("SELECT orders FROM customers WHERE id = ", o.Customer)).Scan(&o.N); err != nil {
		return err
	}
	var outcome error
	if rand.IntN(5) == 0 {
		o.N, outcome = -o.N, errBoom
	}
	return errors.Join(box.Send(ctx, tx, "amq.fanout", "", o, template.OrderKey(strconv.Itoa(o.Customer))), outcome)
}

// process is a replica of the shop.
type process struct {
	kill     func()
	relaying atomic.Bool
}

func (s *stage) startShop() *process {
	described, err := json.Marshal(shop{s.database, s.YAML(shopSettings)})
	require.NoError(s.t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), envShop+"="+string(described)), &s.Log
	_, err = cmd.StdinPipe()
	require.NoError(s.t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, cmd.Start())

	p, lines := new(process), bufio.NewScanner(output)
	var reading sync.WaitGroup
	p.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		reading.Wait()
		_ = cmd.Wait()
	})
	s.t.Cleanup(p.kill)
	require.True(s.t, lines.Scan(), "the replica did not start")
	reading.Go(func() {
		for lines.Scan() {
			p.relaying.Store(lines.Text() == "true")
		}
	})
	return p
}

// The queue audit shows the order in which messages reached the broker.
const shopSettings = `listener.simple.concurrency: 4
topology.queues:
	- {name: orders, type: quorum, bindings: [{exchange: amq.fanout}]}
	- {name: audit, type: quorum, bindings: [{exchange: amq.fanout}]}`

func TestKillsUnderLoad(t *testing.T) {
	node := brokertest.Node(t)
	t.Run("postgres", func(t *testing.T) {
		server := dbtest.Postgres(t)
		killsUnderLoad(t, node, server.New(t), server)
	})
	t.Run("mysql", func(t *testing.T) {
		server := dbtest.MySQL(t)
		killsUnderLoad(t, node, server.New(t), server)
	})
	t.Run("sqlite", func(t *testing.T) { killsUnderLoad(t, node, dbtest.SQLite(t), nil) })
}

func killsUnderLoad(t *testing.T, node *broker.Node, database dbtest.Database, server *dbtest.Server) {
	vhost := string(database.Dialect)
	require.NoError(t, node.AddVhost(t.Context(), vhost))
	s := newStage(t, node.URL()+vhost, database, standard)
	s.ctx = t.Context()
	s.db.SetMaxIdleConns(0) // which would die with the server
	s.sql("CREATE TABLE customers (id integer PRIMARY KEY, orders integer NOT NULL)")
	s.sql("CREATE TABLE reservations (customer integer NOT NULL, n integer NOT NULL)")
	for id := range customers {
		s.sql("INSERT INTO customers VALUES (%d, 0)", id)
	}
	awaitFlow := func() {
		t.Helper()
		before := s.count("reservations")
		testapp.Until(t, func() bool { return s.count("reservations") > before+100 }, "orders to flow")
	}

	replicas := []*process{s.startShop(), s.startShop()}
	for range 3 {
		awaitFlow()
		testapp.Until(t, func() bool { return replicas[0].relaying.Load() || replicas[1].relaying.Load() }, "a replica to relay")
		if replicas[1].relaying.Load() {
			replicas[0], replicas[1] = replicas[1], replicas[0]
		}
		replicas[0].kill()
		killed := time.Now()
		testapp.Until(t, replicas[1].relaying.Load, "the other replica to take over")
		t.Log("taken over after", time.Since(killed).Round(time.Millisecond))
		assert.Less(t, time.Since(killed), 10*time.Second)
		replicas[0] = s.startShop()
	}
	awaitFlow()
	require.NoError(t, node.Restart(t.Context()))
	for range 2 {
		if awaitFlow(); server != nil {
			require.NoError(t, server.Restart(t.Context()))
		}
	}
	awaitFlow()
	for _, p := range replicas {
		p.kill()
	}
	s.auditShop(node, vhost)
}

// auditShop handles what is left, and compares the reservations with the orders.
func (s *stage) auditShop(node *broker.Node, vhost string) {
	t, db := s.t, s.database.Open(s.t)
	box := outbox.New(db, s.database.Dialect)
	app := s.Run(s.Build(s.Config(shopSettings), box.Option()), reserver(box))
	require.NoError(t, box.Flush(testapp.Context(t)))
	orders, total := s.numbers("SELECT orders FROM customers ORDER BY id"), 0
	for _, n := range orders {
		total += n
	}
	testapp.Until(t, func() bool {
		q, err := node.Queue(t.Context(), vhost, "orders")
		return err == nil && q.Ready+q.Unacked == 0 && s.count("reservations") >= total
	}, "%d reservations", total)
	require.NoError(t, app.Stop(t.Context()))
	for customer, n := range orders {
		require.Equal(t, upTo(n + 1)[1:], s.numbers(fmt.Sprintf("SELECT n FROM reservations WHERE customer = %d ORDER BY n", customer)))
	}

	arrivals, reached := s.Take("audit", s.Ready("audit")), make([]int, customers)
	for _, d := range arrivals {
		var o order
		require.NoError(t, json.Unmarshal(d.Body, &o))
		require.Positive(t, o.N, "a rolled-back order was sent")
		require.LessOrEqual(t, o.N, reached[o.Customer]+1, "customer %d's orders are out of order", o.Customer)
		reached[o.Customer] = max(reached[o.Customer], o.N)
	}
	assert.Equal(t, orders, reached)
	t.Logf("%d orders, each reserved once; the broker got %d duplicates", total, len(arrivals)-total)
}
