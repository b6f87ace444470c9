// Package property is the form that every source of settings is reduced to:
// flat keys with their text and the place where each was written.
package property

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Property is one value.
type Property struct {
	Path   Path
	Key    string // the canonical form of Path
	Text   string
	Origin Origin
	// Quoted text is a string even where it spells a number.
	Quoted bool
	// Literal text has no placeholders.
	Literal bool
	// Converted text has been through another reader as a number or a boolean, and may not be what was typed.
	Converted bool
	// Flaw is why Text is not what its author meant. It matters only if the value is used.
	Flaw error
	// Layer is the precedence of the source: the higher wins.
	Layer int
}

// New returns a property with no more than its key, text and origin.
func New(path Path, text string, origin Origin) *Property {
	return &Property{Path: path, Key: path.Canonical(), Text: text, Origin: origin}
}

// ListKey is the canonical key of the list that p is in, or else that of p.
func (p *Property) ListKey() string {
	key, _, _ := strings.Cut(p.Key, "[")
	return key
}

// Document is the properties of a file, or of one of the documents in it.
type Document []*Property

// Origin is a file and a line, or the name of another source.
type Origin struct {
	Source string
	Line   int
}

// String writes file:line, or the source alone.
func (o Origin) String() string {
	if o.Line == 0 {
		return o.Source
	}
	return o.Source + ":" + strconv.Itoa(o.Line)
}

// Diagnostic is an error or a notice about a key. Origin and Key may be empty.
type Diagnostic struct { //nolint:errname // A notice is no error.
	Origin Origin
	Key    string
	Err    error
}

// Diagnose returns err with the place and key of p.
func (p *Property) Diagnose(err error) Diagnostic {
	return Diagnostic{Origin: p.Origin, Key: p.Path.String(), Err: err}
}

// Error writes one printable line: the place, the key and what is wrong.
func (r Diagnostic) Error() string {
	parts := slices.DeleteFunc([]string{r.Origin.String(), r.Key, r.Err.Error()}, func(s string) bool { return s == "" })
	return unprintable.ReplaceAllStringFunc(strings.Join(parts, ": "), func(s string) string { return strings.Trim(strconv.Quote(s), `"`) })
}

var unprintable = regexp.MustCompile(`[^\pL\pM\pN\pP\pS ]`)

// Unwrap returns the cause.
func (r Diagnostic) Unwrap() error { return r.Err }
