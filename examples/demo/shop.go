package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/inbox"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// envShop makes this program a shop. That stores orders, sends a message for
// each, and reserves stock for each message. It prints a line for each commit.
const envShop = "SPRINGHARE_DEMO_SHOP"

const shopOrders = 300

type shop struct {
	File, Queue string
	// Outbox uses the outbox and the inbox. Without it, the shop commits and then sends.
	Outbox bool
}

func (s shop) open() (*sql.DB, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(s.File)+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)")
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// runShop goes on from the last stored order, and ends when no work is left.
func runShop(encoded string) (err error) {
	var s shop
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	db, err := s.open()
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cfg, err := loadConfig()
	if err != nil {
		return err
	}

	var (
		box  = outbox.New(db, outbox.SQLite)
		opts = []framework.Option{framework.HandlerMiddleware(printCommit)}
	)
	if s.Outbox {
		opts = append(opts, box.Option())
	}
	app, err := framework.New(cfg, opts...)
	if err != nil {
		return err
	}
	place, reserve := s.commitThenSend(db, app.Template())
	if s.Outbox {
		place, reserve = s.sendInTransaction(box)
	}
	defer func() { err = errors.Join(err, app.Stop(ctx)) }()
	if err := errors.Join(app.Listen(reserve), app.Start(ctx)); err != nil {
		return err
	}

	var order int
	for err = db.QueryRowContext(ctx, "SELECT count(*) FROM orders").Scan(&order); err == nil && order < shopOrders; order++ {
		err = place(ctx, order)
		fmt.Println()
	}
	if err == nil && s.Outbox {
		err = box.Flush(ctx)
	}
	return errors.Join(err, until(ctx, func() (bool, error) {
		queue, err := app.Template().Admin().Inspect(ctx, s.Queue)
		return queue.Ready == 0, err
	}))
}

const (
	insertOrder       = "INSERT INTO orders VALUES (?)"
	insertReservation = "INSERT INTO reservations VALUES (?)"
)

// commitThenSend loses an order if it dies between the two, and doubles one if it dies before an ack.
func (s shop) commitThenSend(db *sql.DB, t *template.Template) (place func(context.Context, int) error, reserve listener.Listener) {
	place = func(ctx context.Context, order int) error {
		if _, err := db.ExecContext(ctx, insertOrder, order); err != nil {
			return err
		}
		return t.Send(ctx, "", s.Queue, order)
	}
	return place, listener.Handle(s.Queue, func(ctx context.Context, m *listener.Message[int]) error {
		_, err := db.ExecContext(ctx, insertReservation, m.Body)
		return err
	})
}

func (s shop) sendInTransaction(box *outbox.Box[*sql.Tx]) (place func(context.Context, int) error, reserve listener.Listener) {
	place = func(ctx context.Context, order int) error {
		return box.InTx(ctx, func(ctx context.Context, tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, insertOrder, order); err != nil {
				return err
			}
			return box.Send(ctx, tx, "", s.Queue, order)
		})
	}
	return place, inbox.Handle(box, s.Queue, func(ctx context.Context, tx *sql.Tx, m *listener.Message[int]) error {
		_, err := tx.ExecContext(ctx, insertReservation, m.Body)
		return err
	})
}

func printCommit(next listener.Handler) listener.Handler {
	return func(ctx context.Context, d *listener.Delivery) error {
		defer fmt.Println()
		return next(ctx, d)
	}
}
