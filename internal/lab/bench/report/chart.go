package report

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"slices"
)

// The chart's measures, in pixels.
const (
	chartWidth = 870
	margin     = 20
	namesEnd   = 190
	barsWidth  = 250
	panelWidth = 335
	barHeight  = 14
	linePitch  = 20
)

var colours = map[Role]string{Subject: "#d9580d", GoPeer: "#8593a3", Spring: "#8593a3", AtDefaults: "#b4bec9", Untuned: "#b4bec9", Ceiling: "#d5dbe1"}

// Chart draws the rows that have a title as SVG, with throughput beside CPU. Each panel has one scale, from zero.
func Chart(rows []Row) ([]byte, error) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.Title == "" })
	if len(rows) == 0 {
		return nil, errors.New("none of the chart's rows was run")
	}
	panels := []struct {
		metric      *Metric
		title, hint string
		longest     float64
	}{
		{metric: Rate, title: "Messages a second", hint: "more is better"},
		{metric: CPU, title: "Client CPU, µs a message", hint: "less is better"},
	}
	var body bytes.Buffer
	text := func(x, y float64, attributes, words string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%.0f\" %s>%s</text>\n", x, y, attributes, html.EscapeString(words))
	}
	left := func(panel int) float64 { return float64(namesEnd + 10 + panel*panelWidth) }
	for i, p := range panels {
		for _, row := range rows {
			for _, s := range row.Series {
				panels[i].longest = max(panels[i].longest, s.Median(p.metric))
			}
		}
		text(left(i), 30, `font-size="15" font-weight="bold"`, p.title)
		text(left(i), 47, `fill="#59636e"`, p.hint)
	}

	y := 48.0
	for _, row := range rows {
		y += 1.5 * linePitch
		text(margin, y, `font-weight="bold"`, row.Title)
		for _, s := range row.Series {
			y += linePitch
			text(namesEnd, y, `text-anchor="end"`, s.Name)
			for i, p := range panels {
				value := s.Median(p.metric)
				length := barsWidth * value / p.longest
				fmt.Fprintf(&body, "<rect x=\"%.0f\" y=\"%.0f\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n",
					left(i), y-barHeight+3, length, barHeight, colours[s.Role])
				text(left(i)+length+6, y, `font-size="12"`, figure(value))
			}
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%.0[2]f" viewBox="0 0 %[1]d %.0[2]f" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<title>Throughput and client CPU of Springhare and its peers</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, chartWidth, y+margin, body.Bytes()), nil
}
