package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/examples/internal/exampletest"
	"github.com/springhare/springhare/internal/broker/brokertest"
)

func TestMain(m *testing.M) {
	if os.Getenv(envChild)+os.Getenv(envShop) != "" {
		main()
		return
	}
	brokertest.Main(m)
}

// prepare gives the demo a vhost as make demo names a broker. It returns what
// the demo has printed, and how many of its queues and exchanges exist.
func prepare(t *testing.T) (printed func() []string, declared func() int) {
	admin := brokertest.Admin(t)
	printed = exampletest.Prepare(t)
	url := os.Getenv("SPRING_RABBITMQ_ADDRESSES")
	t.Setenv("SPRING_RABBITMQ_ADDRESSES", "unused.invalid")
	t.Setenv(envBroker, url)
	vhost := brokertest.VhostName(t, url)
	return printed, func() int {
		names, err := admin.Eval(t.Context(), fmt.Sprintf(`V = <<%q>>,
			length([N || {resource, _, _, <<"springhare.demo-", N/binary>>} <-
				rabbit_amqqueue:list_names(V) ++ [element(2, X) || X <- rabbit_exchange:list(V)]])`, vhost))
		require.NoError(t, err)
		n, err := strconv.Atoi(names)
		require.NoError(t, err)
		return n
	}
}

var drawnRow = regexp.MustCompile(`(after stop|\w+) ([■·]{20}) +(\d+)$`)

func TestDemoDrawsEveryScenario(t *testing.T) {
	printed, declared := prepare(t)
	require.NoError(t, run(t.Context()))
	assert.Zero(t, declared())

	var names, strips []string
	var counts []int
	for _, line := range printed() {
		assert.NotContains(t, line, "\x1b", "a file gets no colours")
		if row := drawnRow.FindStringSubmatch(line); row != nil {
			count := strings.Count(row[2], "■")
			assert.Equal(t, strconv.Itoa(count), row[3], line)
			names, strips, counts = append(names, row[1]), append(strips, row[2]), append(counts, count)
		}
	}
	require.Equal(t, "fast slow early late "+strings.Repeat("fast slow ", 8)+
		"listener ready after stop first second ready after stop", strings.Join(names, " "))
	assert.ElementsMatch(t, []string{strings.Repeat("■·", 10), strings.Repeat("·■", 10)}, strips[:2], "round robin")
	assert.Equal(t, []int{20, 0}, counts[2:4], "a head start")
	assert.Equal(t, []int{5, 15, 20, 10, 10, 0, 20}, counts[20:], "throttling")

	// The exact splits depend on the clock. Package listener tests them in simulated time.
	lead := 0
	for i := 4; i < 20; i += 2 {
		assert.Equal(t, messages, counts[i]+counts[i+1])
		assert.Positive(t, counts[i+1])
		lead += counts[i] - counts[i+1]
	}
	assert.Positive(t, lead, "fair dispatch favours the fast listener")

	// What the shop without an outbox loses depends on where the kills fall.
	assert.Regexp(t, `commits, and then sends +300 orders, .*\n +outbox and inbox +300 orders, [12]\d kills:  0 lost,  0 doubled\n`, strings.Join(printed(), "\n"))
	checkPartitions(t, strings.Join(printed(), "\n"))
}

func TestAnInterruptedDemoLeavesNothingBehind(t *testing.T) {
	_, declared := prepare(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	assert.Eventually(t, func() bool { return declared() > 0 }, exampletest.Patience, 20*time.Millisecond)
	interrupt()
	assert.ErrorIs(t, <-ended, context.Canceled)
	assert.Zero(t, declared())
}

func TestABadBrokerURLIsRefusedWithoutItsPassword(t *testing.T) {
	t.Setenv(envBroker, "amqp://guest:s3cret@127.0.0.1:port")
	assert.EqualError(t, run(t.Context()), envBroker+" must be an amqp:// or amqps:// URL")
}
