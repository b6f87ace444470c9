package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/lab/bench/job"
	"github.com/springhare/springhare/internal/lab/bench/report"
)

// comparison runs Springhare beside its peers.
type comparison struct {
	options
	conn *amqp.Connection
	jvm  *jvm
}

// compare prints each section of the report as it ends.
func compare(ctx context.Context, o options, conn *amqp.Connection) (err error) {
	c := &comparison{options: o, conn: conn}
	rows := c.chosen()
	if len(rows) == 0 {
		return errors.New("no row and client match; -list names the rows")
	}
	if slices.ContainsFunc(rows, func(r row) bool { return slices.ContainsFunc(r.entrants, isSpring) }) {
		if c.jvm, err = buildSpring(ctx, o.url); errors.Is(err, errNoJava) {
			fmt.Printf("Spring is left out: %v.\n\n", err)
			for i := range rows {
				rows[i].entrants = slices.DeleteFunc(rows[i].entrants, isSpring)
			}
		} else if err != nil {
			return err
		} else {
			defer func() { err = errors.Join(err, c.jvm.stop()) }()
		}
	}

	var all, section []report.Row
	for i, r := range rows {
		measured, err := c.rounds(ctx, r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		all, section = append(all, measured), append(section, measured)
		if i == len(rows)-1 || rows[i+1].section != r.section {
			printSection(r.section, report.Figures(section))
			section = nil
		}
	}
	printSection("Targets", report.Targets(all, report.GoPeer, report.Ceiling, report.Fixed))
	printSection("Targets against Spring", report.Targets(all, report.Spring, report.AtDefaults))
	if o.chart == "" {
		return nil
	}
	chart, err := report.Chart(all)
	if err != nil {
		return err
	}
	return os.WriteFile(o.chart, chart, 0o644)
}

func isSpring(e entrant) bool { return e.client == springClient }

func printSection(title, table string) {
	if table != "" {
		fmt.Printf("## %s\n\n%s\n", title, table)
	}
}

// chosen returns the rows and entrants that the options ask for, at their size.
func (o options) chosen() []row {
	var rows []row
	for _, r := range allRows(o.fullMatrix) {
		r.entrants = slices.DeleteFunc(slices.Clone(r.entrants), func(e entrant) bool { return !o.peers.MatchString(e.name) })
		r.job.Count = o.sized(r.job.Count)
		if o.rows.MatchString(r.name) && len(r.entrants) > 0 {
			rows = append(rows, r)
		}
	}
	return rows
}

// rounds interleaves the entrants, and starts each round with the next of them.
func (c *comparison) rounds(ctx context.Context, r row) (report.Row, error) {
	measured := report.Row{Name: r.name, Targets: r.targets, Title: r.title}
	if r.halfLoad {
		full, err := c.run(ctx, r, bare)
		if err != nil {
			return measured, err
		}
		r.job.Rate = float64(full.Count) / full.Elapsed.Seconds() / 2
	}
	for _, e := range r.entrants {
		measured.Series = append(measured.Series, report.Series{Name: e.name, Role: e.role})
		for isSpring(e) && !r.cold && c.jvm.needsWarming(e.changed(r.job)) {
			if _, err := c.run(ctx, r, e); err != nil {
				return measured, fmt.Errorf("warm up Spring: %w", err)
			}
		}
	}
	for round := range c.roundCount {
		for turn := range r.entrants {
			i := (round + turn) % len(r.entrants)
			result, err := c.run(ctx, r, r.entrants[i])
			if err != nil {
				return measured, fmt.Errorf("%s: %w", r.entrants[i].name, err)
			}
			if !r.cold { // the warm JVM has done other jobs
				result.Launch = 0
			}
			if !r.cold && !r.weighed {
				result.Resident = 0
			}
			measured.Series[i].Runs = append(measured.Series[i].Runs, result)
			fmt.Fprintf(os.Stderr, "%s, %s: %.0f msg/s\n", r.name, r.entrants[i].name, float64(result.Count)/result.Elapsed.Seconds())
		}
	}
	return measured, nil
}

// run gives an entrant a new queue, and checks what it leaves there.
func (c *comparison) run(ctx context.Context, r row, e entrant) (result job.Result, err error) {
	if err := emptyLog(ctx); err != nil {
		return result, err
	}
	j := e.changed(r.job)
	j.Client, j.URL, j.Queue = e.client, c.url, "bench-"+uuid.NewString()[:8]
	if e.role == report.Subject {
		j.Profile = c.profile
	}
	if r.roundTrip > 0 {
		distant, url, err := behindProxy(c.url)
		if err != nil {
			return result, err
		}
		defer distant.Close()
		distant.SetLatency(r.roundTrip / 2)
		j.URL = url
	}

	ch, err := c.conn.Channel()
	if err != nil {
		return result, err
	}
	defer ch.Close()
	if _, err := ch.QueueDeclare(j.Queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: r.queueType}); err != nil {
		return result, err
	}
	defer func() {
		_, deleting := ch.QueueDelete(j.Queue, false, false, false)
		err = errors.Join(err, deleting)
	}()

	left := 0
	switch j.Kind {
	case job.Consume, job.Share:
		if err := job.Fill(ctx, c.conn, j); err != nil {
			return result, err
		}
	case job.Send, job.Async:
		left = j.Count
	}
	if isSpring(e) {
		result, err = c.jvm.do(ctx, j, r.cold)
	} else {
		result, err = runInGoChild(ctx, j)
	}
	if err != nil {
		return result, err
	}
	return result, job.AwaitDepth(ctx, ch, j.Queue, left)
}

// emptyLog gives a throwaway broker a new write-ahead log. Its quorum queues share one,
// and move it to disk every 512 MiB, which halves the rate of whichever run meets that.
func emptyLog(ctx context.Context) error {
	dir := os.Getenv(broker.EnvNode)
	if dir == "" {
		return nil
	}
	admin, err := broker.Attach(dir)
	if err != nil {
		return err
	}
	_, err = admin.Eval(ctx, "ra_log_wal:force_roll_over(whereis(ra_log_wal)), sys:get_status(ra_log_wal), ra_log_segment_writer:await(ra_log_segment_writer)")
	return err
}

func behindProxy(url string) (*proxy.Proxy, string, error) {
	uri, err := amqp.ParseURI(url)
	if err != nil {
		return nil, "", err
	}
	p, err := proxy.New(net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	if err != nil {
		return nil, "", err
	}
	address := netip.MustParseAddrPort(p.Addr())
	uri.Host, uri.Port = address.Addr().String(), int(address.Port())
	return p, uri.String(), nil
}
