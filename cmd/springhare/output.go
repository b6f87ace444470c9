package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

func writeJSON(w io.Writer, v any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// JSON itself lets 8-bit controls and changes of writing direction through.
	_, err := io.WriteString(w, escapeUnprintable(text.String(), jsonEscape))
	return err
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// printable quotes text that a terminal would hide or act on.
func printable(text string) string {
	if text == "" || text != strings.TrimSpace(text) || !utf8.ValidString(text) ||
		strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// cell is the printable start of text.
func cell(text string, width int) string {
	if start := fmt.Sprintf("%.*s", width, text); len(start) < len(text) {
		text = start + "…"
	}
	return printable(text)
}

// escapeUnprintable escapes what a terminal would hide or act on, but keeps lines and indents.
func escapeUnprintable(text string, escape func(rune) string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			safe.WriteRune(r)
		} else {
			safe.WriteString(escape(r))
		}
	}
	return safe.String()
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") }

func jsonEscape(r rune) (escaped string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}

// counted writes a number with its noun, which takes an s.
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
