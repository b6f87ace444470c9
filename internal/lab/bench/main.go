// Bench measures Springhare beside a bare amqp091 loop, watermill-amqp and
// Spring, and prints Markdown tables. Progress goes to standard error.
//
//	make bench
//	make bench BENCH='-rows consume/250/quorum -peers hare -rounds 1 -cpuprofile cpu.out'
//	make bench BENCH='-suite scale'
//
// Each run has a new queue and, but for the warmed-up Spring, a new process.
// Paths are relative to the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/broker"
)

const peerSuite, scaleSuite = "peers", "scale"

type options struct {
	url              string
	suite            string
	rows, peers      *regexp.Regexp
	roundCount       int
	size             float64
	fullMatrix, list bool
	profile, chart   string
}

func (o options) sized(count int) int { return max(int(float64(count)*o.size), 1) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	run := beParent
	if len(os.Args) == 2 && os.Args[1] == childArgument {
		run = runAsChild
	}
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (options, error) {
	o := options{url: os.Getenv(broker.EnvBroker), rows: regexp.MustCompile(""), peers: regexp.MustCompile("")}
	flag.StringVar(&o.suite, "suite", peerSuite, "peers, or scale for each feature of Springhare at two sizes")
	flag.TextVar(o.rows, "rows", o.rows, "run only the rows that match this `regexp`")
	flag.TextVar(o.peers, "peers", o.peers, "run only the clients that match this `regexp`: Springhare, amqp091, watermill, Spring$, no acks")
	flag.IntVar(&o.roundCount, "rounds", 0, "runs of each client in each row (default 3, or 1 for scale)")
	flag.Float64Var(&o.size, "size", 1, "multiply the number of messages by this `factor`")
	flag.BoolVar(&o.fullMatrix, "matrix", false, "run the whole matrix of bodies, queues and workers, not a cross-section")
	flag.BoolVar(&o.list, "list", false, "name the rows, and run nothing")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of Springhare's last run to this `file`")
	flag.StringVar(&o.chart, "chart", "", "draw the defaults/256B and send/64 rows in this SVG `file`")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("%q is no flag; to choose rows, use -rows", flag.Arg(0))
	case o.suite != peerSuite && o.suite != scaleSuite:
		return o, fmt.Errorf("the suite is peers or scale, not %q", o.suite)
	case o.roundCount < 0 || o.size <= 0:
		return o, errors.New("-rounds and -size must be positive")
	case o.roundCount == 0 && o.suite == scaleSuite:
		o.roundCount = 1
	case o.roundCount == 0:
		o.roundCount = 3
	}
	return o, nil
}

func beParent(ctx context.Context) error {
	o, err := parseFlags()
	if err != nil {
		return err
	}
	if o.list {
		o.printNames()
		return nil
	}
	if o.url == "" {
		return fmt.Errorf("%s names no broker; make bench starts one", broker.EnvBroker)
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/springhare/springhare").Output()
	if err != nil {
		return fmt.Errorf("find the repository: %w", err)
	}
	if err := os.Chdir(strings.TrimSpace(string(root))); err != nil {
		return err
	}
	conn, err := amqp.Dial(o.url)
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Printf("RabbitMQ %s, %s, %s/%s, %d cores. Medians of %d runs at size %g; a spread is half their range.\n\n",
		conn.Properties["version"], runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), o.roundCount, o.size)
	if o.suite == scaleSuite {
		return grow(ctx, o)
	}
	return compare(ctx, o, conn)
}

func (o options) printNames() {
	if o.suite == scaleSuite {
		for _, f := range o.features() {
			fmt.Println(f.Name)
		}
		return
	}
	for _, r := range o.chosen() {
		fmt.Println(r.name)
	}
}
