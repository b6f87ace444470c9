// Package property is the form that every source of settings is reduced to:
// flat keys with their text and the place where each was written.
package property

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Property is one value. A file may have 250,000, so what they share is in their Source.
type Property struct {
	*Source
	Path Path
	Text string
	Line int32
	// Quoted text is a string even where it spells a number.
	Quoted bool
	// Literal text has no placeholders.
	Literal bool
	// Converted text has been through another reader as a number or a boolean, and may not be what was typed.
	Converted bool
}

// Source is a document or a variable.
type Source struct {
	Name string
	// Layer is its precedence: the higher wins.
	Layer int
	// Flaw is why a text is not what its author meant. It matters only if the value is used.
	Flaw error
}

// WithFlaw returns the source for a property of s that has a flaw, unless that is nil.
func (s *Source) WithFlaw(flaw error) *Source {
	if flaw == nil {
		return s
	}
	return &Source{Name: s.Name, Flaw: flaw}
}

// Origin is where p was written, which is nowhere for a nil or zero p.
func (p *Property) Origin() Origin {
	if p == nil || p.Source == nil {
		return Origin{}
	}
	return Origin{p.Name, int(p.Line)}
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
	return Diagnostic{Origin: p.Origin(), Key: p.Path.String(), Err: err}
}

// Error writes one printable line: the place, the key and what is wrong.
func (r Diagnostic) Error() string {
	parts := slices.DeleteFunc([]string{r.Origin.String(), r.Key, r.Err.Error()}, func(s string) bool { return s == "" })
	return unprintable.ReplaceAllStringFunc(strings.Join(parts, ": "), func(s string) string { return strings.Trim(strconv.Quote(s), `"`) })
}

var unprintable = regexp.MustCompile(`[^\pL\pM\pN\pP\pS ]`)

// Unwrap returns the cause.
func (r Diagnostic) Unwrap() error { return r.Err }
