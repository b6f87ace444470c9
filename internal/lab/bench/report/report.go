// Package report turns the benchmark's results into Markdown tables and a chart.
package report

import (
	"slices"
	"time"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

// Role is an entrant's part in a row.
type Role string

// The roles, worded as the tables name them.
const (
	Subject Role = "Springhare"
	GoPeer  Role = "best Go peer"
	Spring  Role = "Spring"
	// AtDefaults is Spring with nothing configured, and Untuned a Go peer likewise.
	AtDefaults Role = "Spring Boot's defaults"
	Untuned    Role = "a Go peer's defaults"
	Ceiling    Role = "no-ack ceiling"
	Fixed      Role = "best fixed prefetch"
)

// Row is one piece of work, as each entrant did it.
type Row struct {
	Name    string
	Series  []Series
	Targets []Target
	// Title, if set, puts the row in the chart.
	Title string
}

// Series is an entrant's runs, one for each round.
type Series struct {
	Name string
	Role Role
	Runs []job.Result
}

// Target bounds the ratio of Springhare's median to the best median in a role.
// Aim is 0 where there is none.
type Target struct {
	Metric     *Metric
	Against    Role
	Reach, Aim float64
}

// Metric is a figure of a run.
type Metric struct {
	name         string
	moreIsBetter bool
	of           func(job.Result) float64
}

// The metrics.
var (
	Rate     = &Metric{"msg/s", true, func(r job.Result) float64 { return float64(r.Count) / r.Elapsed.Seconds() }}
	CPU      = &Metric{"CPU µs/msg", false, func(r job.Result) float64 { return 1000 * millis(r.CPU) / float64(r.Count) }}
	P99      = &Metric{"p99 ms", false, func(r job.Result) float64 { return millis(r.P99) }}
	Resident = &Metric{"Resident MiB", false, func(r job.Result) float64 { return float64(r.Resident) / (1 << 20) }}
	Launch   = &Metric{"First message ms", false, func(r job.Result) float64 { return millis(r.Launch) }}

	allocs = &Metric{"Allocs/msg", false, func(r job.Result) float64 { return float64(r.Allocs) / float64(r.Count) }}
	p50    = &Metric{"p50 ms", false, func(r job.Result) float64 { return millis(r.P50) }}
	heap   = &Metric{"Peak heap MiB", false, func(r job.Result) float64 { return float64(r.PeakHeap) / (1 << 20) }}
)

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// Median returns the series' median of a metric.
func (s Series) Median(m *Metric) float64 {
	values := s.sorted(m)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// spread is half the range, as a share of the median.
func (s Series) spread(m *Metric) float64 {
	values := s.sorted(m)
	return (values[len(values)-1] - values[0]) / 2 / s.Median(m)
}

func (s Series) sorted(m *Metric) []float64 {
	values := make([]float64, len(s.Runs))
	for i, run := range s.Runs {
		values[i] = m.of(run)
	}
	slices.Sort(values)
	return values
}

// atLeast reports whether a is as good as b.
func (m *Metric) atLeast(a, b float64) bool { return a == b || a > b == m.moreIsBetter }

// best returns the best median in a role and who has it, or 0 if nobody measured one.
func (r Row) best(m *Metric, role Role) (value float64, name string) {
	for _, s := range r.Series {
		if median := s.Median(m); s.Role == role && median > 0 && (value == 0 || m.atLeast(median, value)) {
			value, name = median, s.Name
		}
	}
	return value, name
}

func (t Target) verdict(ratio float64) string {
	switch {
	case !t.Metric.atLeast(ratio, t.Reach):
		return "**missed**"
	case t.Aim > 0 && t.Metric.atLeast(ratio, t.Aim):
		return "reached, and the aim"
	default:
		return "reached"
	}
}
