package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// The parameters of the ANSI styles in use.
const (
	bold   = "1"
	faint  = "2"
	green  = "32"
	yellow = "33"
	blue   = "34"
)

type screen struct {
	out    io.Writer
	colour bool
}

func wantsColour(out *os.File) bool {
	info, err := out.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func (s screen) draw(sections []section) {
	fmt.Fprintf(s.out, "Each strip is %d messages in the order sent. A ■ is one that went there.\n", messages)
	for i, section := range sections {
		fmt.Fprintf(s.out, "\n%s: %s\n", s.styled(bold, fmt.Sprintf("%d. %s", i+1, section.title)), section.summary)
		for _, scenario := range section.scenarios {
			fmt.Fprintln(s.out)
			s.drawScenario(scenario)
		}
	}
}

// drawScenario puts the settings and the caption to the left of the first two rows.
func (s screen) drawScenario(scenario *scenario) {
	for i, r := range scenario.rows {
		label, style := "", blue
		switch i {
		case 0:
			label, style = scenario.settings, green
		case 1:
			label, style = scenario.caption, yellow
		}
		count := s.styled(bold, fmt.Sprintf("%2d", len(r.numbers)))
		fmt.Fprintf(s.out, "   %-39s %10s %s %s\n", label, r.name, s.strip(r.numbers, style), count)
	}
}

func (s screen) strip(numbers []int, style string) string {
	var cells strings.Builder
	for number := range messages {
		if slices.Contains(numbers, number) {
			cells.WriteString(s.styled(style, "■"))
		} else {
			cells.WriteString(s.styled(faint, "·"))
		}
	}
	return cells.String()
}

func (s screen) styled(style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}
