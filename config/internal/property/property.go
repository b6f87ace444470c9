// Package property is the form that every source of settings is reduced to:
// flat keys with their text and the place where each was written.
package property

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Property is one value. What it shares with its neighbours is in its Source.
type Property struct {
	*Source
	Path Path
	Text string
	Line int32
	// Quoted text is a string even where it spells a number.
	Quoted bool
	// Literal text has no placeholders.
	Literal bool
}

// Source is a document or a variable.
type Source struct {
	Name string
	// Layer is its precedence: the higher wins.
	Layer int
	// Flaw is why a text is not what its author meant. It matters only if the value is used.
	Flaw error
}

// Expanded returns p with text, which has no placeholders left, as its value.
func (p *Property) Expanded(text string) *Property {
	return &Property{Source: p.Source, Path: p.Path, Line: p.Line, Text: text, Literal: true}
}

// Origin is where p was written: file:line, the source alone, or nothing for a nil p.
func (p *Property) Origin() string { return p.Diagnose(nil).origin() }

// Document is the properties of a file, or of one of the documents in it.
// A file may have 250,000, of which few are read, so they are kept packed.
type Document []*Page

// Page is a run of properties from one source. Its size is bounded, so that a growing document is never copied.
type Page struct {
	*Source
	text    strings.Builder // each entry's path, endOfPath and text
	entries []entry
}

const pageSize = 1024

type entry struct {
	start, line     int32
	quoted, literal bool
}

// Append adds p under path.
func (d Document) Append(path Builder, p Property) Document {
	if len(d) == 0 || d[len(d)-1].Source != p.Source {
		d = append(d, &Page{Source: p.Source})
	} else if last := d[len(d)-1]; last.Len() == pageSize {
		d = append(d, &Page{Source: p.Source, entries: make([]entry, 0, pageSize)})
		d[len(d)-1].text.Grow(last.text.Len() * 65 / 64)
	}
	page := d[len(d)-1]
	page.entries = append(page.entries, entry{int32(page.text.Len()), p.Line, p.Quoted, p.Literal})
	page.text.Write(append(append(path, endOfPath...), p.Text...))
	return d
}

// Below yields the properties at or below prefix, each with the rest of its path.
func (d Document) Below(prefix Path) iter.Seq2[Property, Path] {
	return func(yield func(Property, Path) bool) {
		for _, page := range d {
			for i := range page.Len() {
				p := page.At(i)
				if rest, ok := p.Path.CutPrefix(prefix); ok && !yield(p, rest) {
					return
				}
			}
		}
	}
}

// Len counts the properties.
func (p *Page) Len() int { return len(p.entries) }

// At unpacks a property, which shares the page's memory.
func (p *Page) At(i int) Property {
	e, packed := p.entries[i], p.text.String()
	if i+1 < p.Len() {
		packed = packed[:p.entries[i+1].start]
	}
	path, text, _ := strings.Cut(packed[e.start:], endOfPath)
	return Property{p.Source, Path(path), text, e.line, e.quoted, e.literal}
}

// Diagnostic is an error or a notice about a key. All but Err may be empty.
type Diagnostic struct { //nolint:errname // A notice is no error.
	Source, Key string
	Line        int
	Err         error
}

// Diagnose returns err with the place and key of p, if it has them.
func (p *Property) Diagnose(err error) Diagnostic {
	if p == nil || p.Source == nil {
		return Diagnostic{Err: err}
	}
	return Diagnostic{Source: p.Name, Line: int(p.Line), Key: p.Path.String(), Err: err}
}

func (r Diagnostic) origin() string {
	return strings.TrimSuffix(r.Source+":"+strconv.Itoa(r.Line), ":0")
}

// Error writes one printable line: the place, the key and what is wrong.
func (r Diagnostic) Error() string {
	parts := []string{r.origin(), belowPassword.ReplaceAllString(r.Key, "$1"), login.ReplaceAllString(r.Err.Error(), "://******@")}
	parts = slices.DeleteFunc(parts, func(s string) bool { return s == "" })
	return unprintable.ReplaceAllStringFunc(strings.Join(parts, ": "), func(s string) string { return strings.Trim(strconv.Quote(s), `"`) })
}

var unprintable = regexp.MustCompile(`[^\pL\pM\pN\pP\pS ]`)

// These may be secrets: a URL's login, and the keys that YAML makes of a password in braces.
var login, belowPassword = regexp.MustCompile(`://\S*@`), regexp.MustCompile(`(?i)(password)[.\[].*`)

// Unwrap returns the cause.
func (r Diagnostic) Unwrap() error { return r.Err }
