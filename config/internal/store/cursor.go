package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sort"
	"strconv"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/value"
)

// Cursor is a property with the part of its key that is yet to be matched.
type Cursor struct {
	*property.Property
	Rest property.Path
}

// FromEnv reports whether c is an environment variable, whose segments are mere words.
func (c Cursor) FromEnv() bool { return c.Layer == EnvLayer }

// Skip moves past the segments in the next n bytes.
func (c Cursor) Skip(n int) Cursor { return Cursor{c.Property, c.Rest[n:]} }

// Matched is the property with its key cut to what has been matched, because
// the rest of a mistyped secret may have been taken for a key.
func (c Cursor) Matched() *property.Property {
	if len(c.Rest) == 0 {
		return c.Property
	}
	return c.Named(c.Path[:len(c.Path)-len(c.Rest)])
}

// Named returns a copy of the property under another key.
func (c Cursor) Named(path property.Path) *property.Property {
	p := *c.Property
	p.Path = path
	return &p
}

// Below lists what the documents and the environment have at or below prefix, weakest first and then in the
// order written. A key that is overridden in another spelling is listed too, since in a map it is another name.
func (s *Store) Below(prefix property.Path) []Cursor {
	cursors := s.environment(prefix)
	for p, rest := range s.pages.Below(prefix) {
		if w := s.winner(p); w.Layer == p.Layer || w.Path != p.Path && w.Path.Head().String() != p.Path.Head().String() {
			cursors = append(cursors, Cursor{new(p), rest})
		}
	}
	slices.SortStableFunc(cursors, func(a, b Cursor) int { return cmp.Or(cmp.Compare(a.Layer, b.Layer), cmp.Compare(a.Line, b.Line)) })
	return cursors
}

// Written yields the documents' properties that no other document overrides, weakest first.
func (s *Store) Written(yield func(property.Property) bool) {
	for p := range s.pages.Below("") {
		if s.winner(p).Layer == p.Layer && !yield(p) {
			return
		}
	}
}

// strongest returns the cursors of the last layer among them.
func strongest(cursors []Cursor) []Cursor {
	return cursors[sort.Search(len(cursors), func(i int) bool { return cursors[i].Layer == cursors[len(cursors)-1].Layer }):]
}

// Entries groups cursors by the index that each is at, in order, and moves them past it.
// Cursors that are at no index are returned apart.
func Entries(cursors []Cursor) (entries [][]Cursor, others []Cursor) {
	layer := 0 // of the last document with the list, which replaces it whole
	for _, c := range cursors {
		if !c.FromEnv() && c.Rest.Head() == "" {
			layer = c.Layer
		}
	}
	cursors = slices.DeleteFunc(slices.Clone(cursors), func(c Cursor) bool { return c.Layer < layer && !c.FromEnv() })
	slices.SortStableFunc(cursors, func(a, b Cursor) int { return cmp.Compare(a.index(), b.index()) })
	first := sort.Search(len(cursors), func(i int) bool { return cursors[i].Rest.Indexed() })
	for start, end := first, first; start < len(cursors); start = end {
		for index := cursors[start].index(); end < len(cursors) && cursors[end].index() == index; end++ {
			cursors[end].Rest = cursors[end].Rest.Tail()
		}
		entries = append(entries, cursors[start:end:end])
	}
	return entries, cursors[:first]
}

// index is the index that c is at, or -1.
func (c Cursor) index() int {
	if !c.Rest.Indexed() {
		return -1
	}
	i, _ := strconv.Atoi(c.Rest.Name())
	return i
}

// Values returns the items of the strongest list among cursors. Its error is a [property.Diagnostic].
func (s *Store) Values(cursors []Cursor) ([]*property.Property, error) {
	props, err := plainValues(cursors)
	if err != nil {
		return nil, err
	}
	return s.Items(props)
}

func plainValues(cursors []Cursor) ([]*property.Property, error) {
	entries, whole := Entries(strongest(cursors))
	if len(whole) > 0 {
		entries = [][]Cursor{whole}
	}
	var props []*property.Property
	for _, entry := range entries {
		last := entry[len(entry)-1]
		if len(last.Rest) > 0 {
			return nil, last.Matched().Diagnose(errors.New("must be a list of plain values"))
		}
		props = append(props, last.Property)
	}
	return props, nil
}

// Table builds a free-form mapping. Its names keep their case and dots, and its
// unquoted values get the type that they spell. Its error is a [property.Diagnostic].
func (s *Store) Table(cursors []Cursor) (table map[string]any, err error) {
	byName := map[string][]Cursor{}
	for _, c := range cursors {
		if len(c.Rest) == 0 && c.Text == "" {
			continue
		}
		if len(c.Rest) == 0 || c.Rest.Indexed() {
			return nil, c.Matched().Diagnose(errors.New("must be a mapping"))
		}
		name, rest := c.cutName()
		byName[name] = append(byName[name], rest)
	}
	if len(byName) == 0 {
		return nil, nil
	}
	table = make(map[string]any, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if table[name], err = s.Any(byName[name]); err != nil {
			return nil, err
		}
	}
	return table, nil
}

// cutName takes one name of a free-form mapping: what was typed as one key, or
// a variable's words with dashes between them, as in x-max-length.
func (c Cursor) cutName() (string, Cursor) {
	name, separator := c.Rest.Name(), "."
	if c.FromEnv() {
		separator = "-"
	}
	for c.Rest = c.Rest.Tail(); c.Rest.Dotted() || c.FromEnv() && c.Rest.Head() != ""; c.Rest = c.Rest.Tail() {
		name += separator + c.Rest.Name()
	}
	return name, c
}

// Any builds the value, list or mapping that cursors describe.
func (s *Store) Any(cursors []Cursor) (_ any, err error) {
	last := cursors[len(cursors)-1]
	switch {
	case len(last.Rest) == 0:
		text, err := s.Text(last.Property)
		if err != nil {
			return nil, last.Diagnose(err)
		}
		if last.Quoted {
			return text, nil
		}
		return value.Infer(text), nil
	case last.Rest.Indexed():
		entries, _ := Entries(strongest(cursors))
		list := make([]any, len(entries))
		for i, entry := range entries {
			if list[i], err = s.Any(entry); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return s.Table(cursors)
}
