package generator_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/springhare/springhare/internal/broker"
)

// testCase is all that a seed decides. The zero value of a field is its plainest choice.
type testCase struct {
	seed uint64

	// The queue.
	quorum, foreign, singleActive bool
	partitions                    int
	deliveryLimit                 int // by policy
	consumerTimeout               bool

	// The platform.
	permissions     permissions
	sidePolicy      broker.Policy
	quorumByDefault bool

	// The listener.
	mode                string // acknowledge-mode
	prefetch            int
	workers, maxWorkers int
	keys                int // above 0, the listener is ordered
	consumerBatch       int
	retry               retryMode
	longPauses          bool
	breaker             bool

	// The messages.
	total         int
	padding       int
	producerBatch int
	compressed    bool
	work          time.Duration // of each call
	behaviours    map[int]behaviour

	blockedStart bool // the first calls do not return until health has noticed
	events       []event
}

type retryMode string

const (
	byRequeue retryMode = ""
	inPlace   retryMode = "in place"
	byDelays  retryMode = "delays"
	never     retryMode = "never"
	byCircle  retryMode = "dead-letter circle"
)

// A dimension decides one part of a case, and may look at what those before it decided.
type dimension struct {
	name string
	draw func(*rand.Rand, *testCase)
}

var dimensions = []dimension{
	{"quorum", func(r *rand.Rand, c *testCase) { c.quorum = chance(r, 60) }},
	{"foreign", func(r *rand.Rand, c *testCase) { c.foreign = chance(r, 40) }},
	{"single-active", func(r *rand.Rand, c *testCase) { c.singleActive = chance(r, 25) }},
	{"partitions", func(r *rand.Rand, c *testCase) {
		if !c.foreign && chance(r, 20) {
			c.partitions, c.quorum, c.singleActive = oneOf(r, 2, 4), true, true
		}
	}},
	{"delivery-limit", func(r *rand.Rand, c *testCase) {
		if c.quorum {
			c.deliveryLimit = oneOf(r, 0, 0, 5, 20, 50)
		}
	}},
	{"permissions", func(r *rand.Rand, c *testCase) {
		if c.permissions = oneOf(r, everything, everything, everything, everything, exported, readOnly); c.permissions == readOnly && !c.foreign {
			c.permissions = everything
		}
	}},
	{"side-policy", func(r *rand.Rand, c *testCase) {
		if chance(r, 20) {
			c.sidePolicy = oneOf(r, sidePolicies...)
		}
	}},
	{"quorum-by-default", func(r *rand.Rand, c *testCase) { c.quorumByDefault = chance(r, 15) }},
	{"mode", func(r *rand.Rand, c *testCase) { c.mode = oneOf(r, "", "", "", "", "", "manual", "manual", "none") }},
	{"consumer-timeout", func(r *rand.Rand, c *testCase) { c.consumerTimeout = c.mode != "none" && chance(r, 12) }},
	{"prefetch", func(r *rand.Rand, c *testCase) { c.prefetch = oneOf(r, 0, 0, 0, 1, 4, 250) }},
	{"workers", func(r *rand.Rand, c *testCase) {
		c.workers = oneOf(r, 1, 1, 2, 8)
		c.maxWorkers = c.workers * oneOf(r, 1, 1, 1, 3)
	}},
	{"order", func(r *rand.Rand, c *testCase) {
		if c.keys = oneOf(r, 0, 0, 0, 0, 1, 3, 16); c.keys == 0 && c.partitions > 0 {
			c.keys = 7
		}
	}},
	{"consumer-batch", func(r *rand.Rand, c *testCase) { c.consumerBatch = oneOf(r, 0, 0, 0, 0, 3, 10) }},
	{"retry", func(r *rand.Rand, c *testCase) {
		c.retry = oneOf(r, byRequeue, byRequeue, byRequeue, inPlace, inPlace, byDelays, byDelays, never, byCircle)
		if c.mode == "none" || c.retry == byCircle && (c.foreign || c.keys > 0 || c.partitions > 0) || c.retry == byDelays && c.permissions == readOnly {
			c.retry = byRequeue
		}
	}},
	{"long-pauses", func(r *rand.Rand, c *testCase) { c.longPauses = chance(r, 20) }},
	{"breaker", func(r *rand.Rand, c *testCase) { c.breaker = chance(r, 25) }},
	{"messages", func(r *rand.Rand, c *testCase) { c.total = 40 + r.IntN(60) }},
	{"large-bodies", func(r *rand.Rand, c *testCase) { c.padding = oneOf(r, 0, 0, 0, 0, 0, 0, largeBody) }},
	{"producer-batch", func(r *rand.Rand, c *testCase) {
		if c.permissions != readOnly { // a failed part could only be dead-lettered with its whole batch
			c.producerBatch = oneOf(r, 0, 0, 0, 5)
		}
	}},
	{"compression", func(r *rand.Rand, c *testCase) { c.compressed = chance(r, 15) }},
	{"work", func(r *rand.Rand, c *testCase) { c.work = oneOf(r, 0, time.Millisecond, 5*time.Millisecond) }},
	{"blocked-start", func(r *rand.Rand, c *testCase) { c.blockedStart = !c.consumerTimeout && chance(r, 15) }},
}

func allDimensions() []dimension {
	return slices.Concat(dimensions, behaviourDimensions(), eventDimensions())
}

// draw returns the case of a seed, but for the dimensions, behaviours and events named in without.
//
// Each of them draws from a source of its own. So adding one, or leaving one
// out, changes little else about a seed's case.
func draw(seed uint64, without []string) *testCase {
	c := &testCase{seed: seed, workers: 1, maxWorkers: 1, total: 40, behaviours: map[int]behaviour{}}
	for _, d := range allDimensions() {
		if !slices.Contains(without, d.name) {
			d.draw(source(seed, d.name), c)
		}
	}
	return c
}

func source(seed uint64, name string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed, name))))
}

func chance(r *rand.Rand, percent int) bool { return r.IntN(100) < percent }

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// atOnce is how many messages the listener's calls can have between them.
func (c *testCase) atOnce() int { return c.maxWorkers * max(c.consumerBatch, 1) }

// nodeEvent returns the case's event that strikes the whole node, if it has one.
func (c *testCase) nodeEvent() (event, bool) {
	for _, e := range c.events {
		if e.onNode != nil {
			return e, true
		}
	}
	return event{}, false
}
