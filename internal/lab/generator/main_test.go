package generator_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/lab/service"
)

const (
	envSeed     = "SPRINGHARE_SEED"     // the first seed; alone, the only one
	envCases    = "SPRINGHARE_CASES"    // how many seeds to run
	envDuration = "SPRINGHARE_DURATION" // how long to go on starting cases
	envWithout  = "SPRINGHARE_WITHOUT"  // dimensions, behaviours and events to leave out, with commas

	// casesAtOnce is more than there are cores, since a case mostly waits.
	casesAtOnce = 8
	// longRun is how many cases run under the build tag faults.
	longRun = 500
)

func TestMain(m *testing.M) {
	service.Main()
	brokertest.Main(m)
}

// A plan says which cases to run. A limit of 0 is none.
type plan struct {
	seed, cases uint64
	duration    time.Duration
	without     []string
}

func readPlan(t *testing.T) plan {
	p := defaultPlan
	var err error
	if text := os.Getenv(envSeed); text != "" {
		p = plan{cases: 1}
		p.seed, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, envSeed)
	}
	if text := os.Getenv(envDuration); text != "" {
		p.cases = 0
		p.duration, err = time.ParseDuration(text)
		require.NoError(t, err, envDuration)
	}
	if text := os.Getenv(envCases); text != "" {
		if os.Getenv(envDuration) == "" {
			p.duration = 0
		}
		p.cases, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, envCases)
	}
	require.True(t, p.cases > 0 || p.duration > 0, "neither %s nor %s sets a limit", envCases, envDuration)
	p.without = strings.FieldsFunc(os.Getenv(envWithout), func(r rune) bool { return r == ',' || r == ' ' })
	var known []string
	for _, d := range allDimensions() {
		known = append(known, d.name)
	}
	require.Subset(t, known, p.without, envWithout)
	return p
}

func TestRules(t *testing.T) {
	p := readPlan(t)
	// By default a broker looks for consumer timeouts once a minute, and repeats a lost dead letter after three.
	node := brokertest.Node(t, broker.Advanced("[{rabbit, [{channel_tick_interval, 250}, {dead_letter_worker_publisher_confirm_timeout, 5000}]}]."))
	shared := &equipment{node: node, tool: sync.OnceValues(func() (string, error) { return buildTool(t) })}
	classicTimesOut, err := node.ClassicQueuesTimeOut(t.Context())
	require.NoError(t, err)
	var (
		sum     summary
		running errgroup.Group
	)
	running.SetLimit(casesAtOnce)
	start := func(c *testCase, m *member) {
		running.Go(func() error {
			if m != nil {
				defer m.leave()
			}
			var broken []int
			passed := t.Run(fmt.Sprint("seed ", c.seed), func(t *testing.T) { broken = play(t, shared, c, m) })
			sum.add(c.seed, passed, broken)
			return nil
		})
	}
	// Cases that harm the node wait for others with the same event, and then have the node to themselves.
	waiting := map[string][]*testCase{}
	runGroup := func(name string) {
		cases := waiting[name]
		delete(waiting, name)
		e, _ := cases[0].nodeEvent()
		_ = running.Wait()
		for i, m := range newGroup(len(cases), func() error { return e.onNode(t.Context(), node) }) {
			start(cases[i], m)
		}
		_ = running.Wait()
	}

	began := time.Now()
	for n := uint64(0); (p.cases == 0 || n < p.cases) && (p.duration == 0 || time.Since(began) < p.duration); n++ {
		c := draw(p.seed+n, p.without)
		if c.consumerTimeout && !c.quorum && !classicTimesOut {
			c = draw(c.seed, append(slices.Clone(p.without), "consumer-timeout"))
		}
		e, harmsNode := c.nodeEvent()
		if !harmsNode {
			start(c, nil)
		} else if waiting[e.name] = append(waiting[e.name], c); len(waiting[e.name]) == casesAtOnce {
			runGroup(e.name)
		}
	}
	for name := range waiting {
		runGroup(name)
	}
	_ = running.Wait()
	t.Log(&sum)
}

// A seed that is printed today must be the same case when it is repeated.
func TestSeedDecidesTheCase(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(100) {
		c := draw(seed, nil).String()
		assert.Equal(t, c, draw(seed, nil).String())
		seen[c] = true
	}
	assert.Len(t, seen, 100)
}

func TestLongRunMeetsEveryBehaviourAndEvent(t *testing.T) {
	var all strings.Builder
	for seed := range uint64(longRun) {
		all.WriteString(draw(seed+1, nil).String() + "\n")
	}
	for _, d := range slices.Concat(behaviourDimensions(), eventDimensions()) {
		assert.GreaterOrEqual(t, strings.Count(all.String(), ": "+d.name+"\n"), 5, d.name)
	}
}
