package report

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

// Growth is a feature at a size n and at 10n.
type Growth struct {
	Name, Unit string
	// Baseline may name the row that does the same work without the feature.
	Baseline string
	// Partial leaves out the figures for each unit, of which not all were timed.
	Partial bool
	Sizes   [2]Series
}

var elapsed = &Metric{"ms", false, func(r job.Result) float64 { return millis(r.Elapsed) }}

// Growths returns a table of time and memory at both sizes, and what each feature with a baseline costs.
func Growths(rows []Growth) string {
	var lines [][]string
	costs := ""
	for _, row := range rows {
		small, large := row.Sizes[0], row.Sizes[1]
		line := []string{"`" + row.Name + "`", humanize.Comma(int64(small.Runs[0].Count)) + " " + row.Unit}
		for _, m := range []*Metric{elapsed, heap} {
			line = append(line, figure(small.Median(m)), figure(large.Median(m)), times(large.Median(m)/small.Median(m)))
		}
		each := []string{figure(large.Median(Rate)), figure(large.Median(CPU)), figure(large.Median(allocs))}
		if row.Partial {
			each = []string{absent, absent, absent}
		}
		lines = append(lines, append(line, each...))

		if i := slices.IndexFunc(rows, func(g Growth) bool { return g.Name == row.Baseline }); i >= 0 {
			base := rows[i].Sizes[1]
			costs += fmt.Sprintf("\nAt 10n, `%s` takes %s the time and %s the CPU of `%s`.\n",
				row.Name, times(large.Median(elapsed)/base.Median(elapsed)), times(large.Median(CPU)/base.Median(CPU)), row.Baseline)
		}
	}
	return table([]string{
		"Feature", "n", "ms at n", "ms at 10n", "Ratio", "Heap MiB at n", "Heap MiB at 10n", "Ratio",
		"A second at 10n", "CPU µs each", "Allocs each",
	}, 2, lines) + costs
}
