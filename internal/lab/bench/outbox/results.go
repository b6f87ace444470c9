package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
)

// The figures.
const (
	drained    = "Draining a backlog, a second"
	liveHeap   = "Largest live heap while draining, MB"
	p50        = "Commit to handler, p50, ms"
	p99        = "Commit to handler, p99, ms"
	committing = "16 writers' commits a second"
	keepingUp  = "16 writers' messages into the broker a second"
)

func handled(workers int) string {
	return fmt.Sprintf("Messages handled a second, concurrency %d", workers)
}

// What is measured, where that is not just a system.
const (
	onTheRelay   = "Springhare, on the relay's replica"
	inOwnTx      = "Springhare, there in the service's own transaction"
	onAnother    = "Springhare, on another replica"
	withInbox    = "With the inbox"
	withoutInbox = "With no inbox"
)

// results holds each round's value, by figure and then by what was measured.
type results map[string]map[string][]float64

func (r results) add(figure, of string, value float64) {
	if r[figure] == nil {
		r[figure] = map[string][]float64{}
	}
	r[figure][of] = append(r[figure][of], value)
	fmt.Fprintf(os.Stderr, "%s: %s: %s\n", figure, of, shown(value))
}

// median returns NaN for what was not measured.
func (r results) median(figure, of string) float64 {
	values := slices.Sorted(slices.Values(r[figure][of]))
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (r results) fastestDrain(systems []system) (best float64) {
	for _, s := range systems {
		best = max(best, r.median(drained, s.name))
	}
	return best
}

// comparison is Springhare's figure beside another's. A target of 0 is none.
type comparison struct {
	measure       string
	ours, theirs  float64
	reach, aim    float64
	lowerIsBetter bool
}

func (r results) comparisons() []comparison {
	mill := watermills[0].name
	return []comparison{
		{"Draining a backlog, against Watermill", r.median(drained, springhare.name), r.fastestDrain(watermills), 15, 25, false},
		{"The same, against River", r.median(drained, springhare.name), r.fastestDrain(rivers), 2, 3, false},
		{"Commit to handler on the relay's replica, p99, against Watermill", r.median(p99, onTheRelay), r.median(p99, mill), 0.5, 0.3, true},
		{"The same on another replica", r.median(p99, onAnother), r.median(p99, mill), 1, 0.3, true},
		{"Writers' commits a second, against Watermill's", r.median(committing, springhare.name), r.median(committing, mill), 1, 0, false},
		{"Inbox with 1 worker, against no inbox", r.median(handled(1), withInbox), r.median(handled(1), withoutInbox), 0.75, 0.9, false},
		{"The same with 16", r.median(handled(writers), withInbox), r.median(handled(writers), withoutInbox), 0.75, 0.9, false},
	}
}

func (c comparison) verdict(target float64) string {
	switch ratio := c.ours / c.theirs; {
	case target == 0:
		return ""
	case c.lowerIsBetter && ratio <= target, !c.lowerIsBetter && ratio >= target:
		return fmt.Sprintf("%gx, met", target)
	}
	return fmt.Sprintf("%gx, missed", target)
}

func shown(value float64) string {
	switch {
	case math.IsInf(value, 0):
		return "stalled"
	case value >= 100:
		return humanize.Comma(int64(math.Round(value)))
	}
	return fmt.Sprintf("%.2f", value)
}

func (r results) print(w io.Writer, o options) {
	fmt.Fprintf(w, "Rounds: %d of %s. Backlog: %s. Another transaction open for: %s.\n\n", o.rounds, o.each, shown(float64(o.backlog)), o.open)
	fmt.Fprint(w, "| Measure | Springhare | The other | Ratio | Reach | Aim |\n|---|--:|--:|--:|---|---|\n")
	for _, c := range r.comparisons() {
		if math.IsNaN(c.ours) {
			continue
		}
		ratio := fmt.Sprintf("%.2fx", c.ours/c.theirs)
		if c.theirs == 0 || math.IsInf(c.theirs, 0) {
			ratio = "the other stalled"
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s |\n", c.measure, shown(c.ours), shown(c.theirs), ratio, c.verdict(c.reach), c.verdict(c.aim))
	}
	fmt.Fprint(w, "\n| Figure | Of | Median | Least | Most |\n|---|---|--:|--:|--:|\n")
	for _, figure := range []string{drained, liveHeap, p50, p99, committing, keepingUp, handled(1), handled(writers)} {
		for _, of := range slices.Sorted(maps.Keys(r[figure])) {
			values := r[figure][of]
			fmt.Fprintf(w, "| %s | %s | %s | %s | %s |\n", figure, of, shown(r.median(figure, of)), shown(slices.Min(values)), shown(slices.Max(values)))
		}
	}
}
