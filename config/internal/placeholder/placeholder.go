// Package placeholder expands Spring's ${name} and ${name:default}.
package placeholder

import (
	"fmt"
	"slices"
	"strings"
)

// The limits on expanding one value.
const (
	MaxPlaceholders = 1000
	MaxDepth        = 32
	MaxSize         = 1 << 20
)

var errLimit = fmt.Errorf("placeholders pass the limit of %d in one value, %d deep and %d MB", MaxPlaceholders, MaxDepth, MaxSize>>20)

// Lookup finds the text of a name. Text that is not literal is expanded in turn.
type Lookup func(name string) (text string, literal, ok bool)

// Error is a placeholder that has no value, or that leads back to itself.
type Error struct {
	Name     string
	Circular bool
}

func (e *Error) Error() string {
	if e.Circular {
		return fmt.Sprintf("placeholder ${%s} is circular", e.Name)
	}
	return fmt.Sprintf("placeholder ${%s} has no value; set it, or give it a default after a colon", e.Name)
}

// Expand replaces each placeholder of text. A backslash before one keeps it as
// text, and so does a missing closing brace.
func Expand(text string, lookup Lookup) (string, error) {
	return (&expansion{lookup: lookup}).expand(text, 0)
}

type expansion struct {
	lookup Lookup
	open   []string // the names being expanded
	count  int
}

func (e *expansion) expand(text string, depth int) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		end := outside(after, '}')
		if !found || end == len(after) {
			return out.String() + text, nil
		}
		if e.count++; e.count > MaxPlaceholders || depth >= MaxDepth {
			return "", errLimit
		}
		text = after[end+1:]
		if unescaped, ok := strings.CutSuffix(before, `\`); ok {
			out.WriteString(unescaped + "${" + after[:end+1])
			continue
		}
		replacement, err := e.replace(after[:end], depth+1)
		if err != nil {
			return "", err
		}
		if out.WriteString(before + replacement); out.Len() > MaxSize {
			return "", errLimit
		}
	}
}

func (e *expansion) replace(body string, depth int) (string, error) {
	colon := outside(body, ':')
	written := body[:colon]
	name, err := e.expand(written, depth)
	if err != nil {
		return "", err
	}
	if slices.Contains(e.open, name) {
		return "", &Error{Name: written, Circular: true}
	}
	text, literal, ok := e.lookup(name)
	switch {
	case ok && literal:
		return text, nil
	case ok:
		e.open = append(e.open, name)
		defer func() { e.open = e.open[:len(e.open)-1] }()
		return e.expand(text, depth)
	case colon < len(body):
		return e.expand(body[colon+1:], depth)
	}
	return "", &Error{Name: written}
}

// outside is the index of the first c in text that no braces enclose, or the length of text.
func outside(text string, c byte) int {
	depth := 0
	for i := range len(text) {
		switch {
		case text[i] == c && depth == 0:
			return i
		case text[i] == '{':
			depth++
		case text[i] == '}':
			depth--
		}
	}
	return len(text)
}
