package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
)

// envBeTool makes the test binary the tool, for tests that need a process.
const envBeTool = "BE_THE_TOOL"

func TestMain(m *testing.M) {
	if os.Getenv(envBeTool) != "" {
		main()
	}
	brokertest.Main(m)
}

type result struct {
	code           int
	stdout, stderr string
}

func execute(ctx context.Context, stdin io.Reader, args ...string) result {
	var stdout, stderr strings.Builder
	code := run(ctx, args, stdin, &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

// tool is the tool with the configuration of a service on a test broker.
type tool struct {
	*testapp.Broker
	t    testing.TB
	file string
}

func toolOn(t testing.TB, r *testapp.Broker, settings string) tool {
	file := filepath.Join(t.TempDir(), "application.yml")
	require.NoError(t, os.WriteFile(file, []byte(r.YAML(settings)), 0o600))
	return tool{r, t, file}
}

func newTool(t *testing.T, settings string) tool {
	t.Parallel()
	return toolOn(t, testapp.New(t), settings)
}

func (c tool) pipe(stdin string, args ...string) result {
	return execute(testapp.Context(c.t), strings.NewReader(stdin), append(args, "--file", c.file)...)
}

func (c tool) run(args ...string) result { return c.pipe("", args...) }

// ok returns the output of a command that must succeed.
func (c tool) ok(args ...string) string {
	c.t.Helper()
	r := c.run(args...)
	require.Equal(c.t, exitOK, r.code, r.stderr)
	return r.stdout
}

func asJSON[T any](c tool, args ...string) (value T) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.ok(append(args, "--json")...)), &value))
	return value
}

// process returns the tool as a process that has not started yet.
func (c tool) process(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), os.Args[0], append(args, "--file", c.file)...)
	cmd.Env = append(os.Environ(), envBeTool+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// parkingQueues are the arguments of work.dlq, and the settings of a service that has it.
var parkingQueues = map[string]struct {
	arguments amqp.Table
	settings  string
}{
	"classic":        {nil, "topology.queues: [{name: work}]"},
	"own quorum":     {nil, "topology.queues: [{name: work, type: quorum}]"},
	"foreign quorum": {amqp.Table{"x-queue-type": "quorum"}, "topology.queues: [{name: work}]"},
}

func onEachParkingQueue(t *testing.T, test func(*testing.T, tool)) {
	t.Parallel()
	for name, q := range parkingQueues {
		t.Run(name, func(t *testing.T) {
			c := newTool(t, q.settings)
			if name != "own quorum" {
				c.Declare("work", nil)
				c.Declare("work.dlq", q.arguments)
			} else {
				c.ok("topology", "apply") // the arguments depend on the broker's version
			}
			test(t, c)
		})
	}
}

// parkedNumber is message i as Springhare parks it. Every third failed with a timeout.
func parkedNumber(i int) amqp.Publishing {
	why := wire.Failure{Reason: "out of stock", Attempts: 3}
	if i%3 == 0 {
		why.Reason = "read Timeout"
	}
	return wire.Parked(&amqp.Delivery{Exchange: "shop", RoutingKey: "order.created", Body: []byte(strconv.Itoa(i))}, why, wire.DefaultFrameSize)
}

func (c tool) park(n int) {
	messages := make([]amqp.Publishing, n)
	for i := range messages {
		messages[i] = parkedNumber(i)
	}
	c.Publish("work.dlq", messages...)
}

// drain empties a queue, and returns the numbers in it.
func (c tool) drain(queue string) []int {
	numbers, n := []int{}, c.Ready(queue)
	c.Raw(func(ch *amqp.Channel) error {
		deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
		for len(numbers) < n && err == nil {
			var number int
			number, err = strconv.Atoi(string(testapp.Next(c.t, deliveries).Body))
			numbers = append(numbers, number)
		}
		return err
	})
	return numbers
}

func upTo(n int, keep func(int) bool) []int {
	numbers := []int{}
	for i := range n {
		if keep == nil || keep(i) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

// awkward is text that would clear the screen, set the title, fake a row and turn the line round.
const awkward = "a\x1b[2J\x1b]0;title\a\u009b31m\x7f\r\nrow\tcell\u202e"

func assertHarmless(t *testing.T, output string) {
	t.Helper()
	assert.True(t, utf8.ValidString(output))
	assert.False(t, strings.ContainsFunc(output, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' }), "%q", output)
}
