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
	// A shop is killed up to shopKills times, each just after it has made commitsPerRun commits.
	shopKills     = 20
	commitsPerRun = 25
)

// crashScenario kills a shop again and again, and then counts what became of its orders.
type crashScenario struct {
	caption string
	outbox  bool

	// What run finds.
	kills, orders, lost, doubled int
}

func crashScenarios() []*crashScenario {
	return []*crashScenario{{caption: "commits, and then sends"}, {caption: "outbox and inbox", outbox: true}}
}

// run runs the scenario on a queue and a database of its own, which it removes even if interrupted.
func (c *crashScenario) run(ctx context.Context, sender *template.Template) (err error) {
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
	cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*timeout)
	defer cancel()
	defer func() {
		for _, suffix := range []string{"", ".crashes", ".dlq"} { // a listener declares the others as it needs them
			err = errors.Join(err, admin.DeleteQueue(cleanupCtx, s.Queue+suffix))
		}
	}()
	if err := admin.Declare(cleanupCtx, config.Topology{Queues: []config.Queue{{Name: s.Queue}}}); err != nil {
		return err
	}
	for killed, waiting := true, 0; killed || waiting > 0; {
		if killed, err = s.runProcess(ctx, c.kills < shopKills); err != nil {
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

// runProcess runs the shop in a child process until that ends. With mayKill, it kills it midway, as by kill -9.
func (s shop) runProcess(ctx context.Context, mayKill bool) (killed bool, err error) {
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
		if mayKill && commits == commitsPerRun {
			time.Sleep(mathrand.N(3 * time.Millisecond))
			killed = cmd.Process.Kill() == nil
		}
	}
	if err := cmd.Wait(); err != nil && !killed && ctx.Err() == nil {
		return false, fmt.Errorf("the shop: %w", err)
	}
	return killed, context.Cause(ctx)
}

func (s screen) drawCrashes(number int, scenarios []*crashScenario) {
	fmt.Fprintf(s.out, "\n%s: a shop on SQLite reserves stock for each order, and is killed again and again\n\n",
		s.styled(bold, fmt.Sprintf("%d. Crashes", number)))
	for _, c := range scenarios {
		style := green
		if c.lost+c.doubled > 0 {
			style = yellow
		}
		fmt.Fprintf(s.out, "   %-28s %d orders, %2d kills: %s\n", c.caption, c.orders, c.kills,
			s.styled(style, fmt.Sprintf("%2d lost, %2d doubled", c.lost, c.doubled)))
	}
}
