package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const absent = "–"

// Figures returns a table of every entrant's medians, without the columns that no row has.
func Figures(rows []Row) string {
	metrics := slices.DeleteFunc([]*Metric{CPU, allocs, p50, P99, heap, Resident, Launch}, func(m *Metric) bool {
		return !slices.ContainsFunc(rows, func(r Row) bool {
			return slices.ContainsFunc(r.Series, func(s Series) bool { return s.Median(m) > 0 })
		})
	})
	head := []string{"Work", "Client", Rate.name, "Spread", "To the best peer"}
	for _, m := range metrics {
		head = append(head, m.name)
	}
	var lines [][]string
	for _, row := range rows {
		work := "`" + row.Name + "`"
		peer, _ := row.best(Rate, GoPeer)
		spring, _ := row.best(Rate, Spring)
		fixed, _ := row.best(Rate, Fixed)
		for _, s := range row.Series {
			spread := absent
			if len(s.Runs) > 1 {
				spread = fmt.Sprintf("±%.0f%%", 100*s.spread(Rate))
			}
			line := []string{work, s.Name, figure(s.Median(Rate)), spread, times(s.Median(Rate) / max(peer, spring, fixed))}
			for _, m := range metrics {
				line = append(line, figure(s.Median(m)))
			}
			lines, work = append(lines, line), ""
		}
	}
	return table(head, 2, lines)
}

// Targets returns a table of the targets against some roles, each reached or
// missed, or "" if the entrants for none of them ran.
func Targets(rows []Row, roles ...Role) string {
	var lines [][]string
	for _, row := range rows {
		for _, t := range row.Targets {
			own, _ := row.best(t.Metric, Subject)
			other, name := row.best(t.Metric, t.Against)
			if own == 0 || other == 0 || !slices.Contains(roles, t.Against) {
				continue
			}
			lines = append(lines, []string{
				"`" + row.Name + "`", t.Metric.name, name, t.verdict(own / other),
				figure(own), figure(other), times(own / other), times(t.Reach), times(t.Aim),
			})
		}
	}
	return table([]string{"Work", "Measure", "Against", "Target", "Springhare", "Theirs", "Ratio", "Reach", "Aim"}, 4, lines)
}

// table aligns the columns after the first few, which hold text, to the right.
func table(head []string, text int, lines [][]string) string {
	if len(lines) == 0 {
		return ""
	}
	var b strings.Builder
	b.WriteString("| " + strings.Join(head, " | ") + " |\n")
	b.WriteString(strings.Repeat("|---", text) + strings.Repeat("|--:", len(head)-text) + "|\n")
	for _, line := range lines {
		b.WriteString("| " + strings.Join(line, " | ") + " |\n")
	}
	return b.String()
}

// figure gives three significant digits.
func figure(value float64) string {
	if value == 0 {
		return absent
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)
	return humanize.Commaf(rounded)
}

func times(ratio float64) string {
	if ratio == 0 || math.IsInf(ratio, 0) {
		return absent
	}
	return fmt.Sprintf("%.2fx", ratio)
}
