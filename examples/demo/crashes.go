package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/template"
)

const (
	// A shop is killed up to shopKills times, each a moment after commitsPerLife commits.
	shopKills      = 20
	commitsPerLife = 25
)

// crashScene kills a shop again and again, and then counts what became of its orders.
type crashScene struct {
	caption string
	outbox  bool

	// What perform finds.
	kills, orders, lost, doubled int
}

func crashScenes() []*crashScene {
	return []*crashScene{{caption: "commits, and then sends"}, {caption: "outbox and inbox", outbox: true}}
}

// perform plays the scene on a queue and a database of its own, which it removes even if interrupted.
func (c *crashScene) perform(ctx context.Context, sender *template.Template) (err error) {
	dir, err := os.MkdirTemp("", "springhare-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := shop{File: filepath.Join(dir, "shop.db"), Queue: "springhare.demo-" + rand.Text(), Outbox: c.outbox}
	db, err := s.open()
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec("CREATE TABLE orders (id integer PRIMARY KEY); CREATE TABLE reservations (id integer)"); err != nil {
		return err
	}

	admin := sender.Admin()
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*patience)
	defer cancel()
	defer func() {
		for _, suffix := range []string{"", ".crashes", ".dlq"} { // a listener declares the others as it needs them
			err = errors.Join(err, admin.DeleteQueue(steady, s.Queue+suffix))
		}
	}()
	if err := admin.Declare(steady, config.Topology{Queues: []config.Queue{{Name: s.Queue}}}); err != nil {
		return err
	}
	for killed, waiting := true, 0; killed || waiting > 0; {
		if killed, err = s.live(ctx, c.kills < shopKills); err != nil {
			return err
		} else if killed {
			c.kills++
		}
		queue, err := admin.Inspect(ctx, s.Queue)
		if waiting = queue.Ready; err != nil {
			return err
		}
	}
	return db.QueryRowContext(ctx, `SELECT count(*), sum(n = 0), sum(n > 1)
		FROM (SELECT (SELECT count(*) FROM reservations r WHERE r.id = o.id) AS n FROM orders o)`).Scan(&c.orders, &c.lost, &c.doubled)
}

// live runs the shop in a process, until that ends by itself or is killed as by kill -9.
func (s shop) live(ctx context.Context, mortal bool) (killed bool, err error) {
	program, err := os.Executable()
	if err != nil {
		return false, err
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return false, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Env, cmd.Stderr = append(os.Environ(), envShop+"="+string(encoded)), os.Stderr
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return false, err
	}
	for lines, commits := bufio.NewScanner(output), 1; lines.Scan(); commits++ {
		if mortal && commits == commitsPerLife {
			time.Sleep(mathrand.N(3 * time.Millisecond))
			killed = cmd.Process.Kill() == nil
		}
	}
	if err := cmd.Wait(); err != nil && !killed && ctx.Err() == nil {
		return false, fmt.Errorf("the shop: %w", err)
	}
	return killed, context.Cause(ctx)
}

func (s screen) drawCrashes(number int, scenes []*crashScene) {
	fmt.Fprintf(s.out, "\n%s: a shop on SQLite reserves stock for each order, and is killed again and again\n\n",
		s.styled(bold, fmt.Sprintf("%d. Crashes", number)))
	for _, c := range scenes {
		style := green
		if c.lost+c.doubled > 0 {
			style = yellow
		}
		fmt.Fprintf(s.out, "   %-28s %d orders, %2d kills: %s\n", c.caption, c.orders, c.kills,
			s.styled(style, fmt.Sprintf("%2d lost, %2d doubled", c.lost, c.doubled)))
	}
}
