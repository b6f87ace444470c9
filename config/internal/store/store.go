// Package store merges documents and the environment by Spring's precedence.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/springhare/springhare/config/internal/placeholder"
	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/value"
)

// EnvLayer is the precedence of environment variables: above every file.
const EnvLayer = math.MaxInt32 - 1

// MaxExpanded is the limit on all the text that one reading gets from placeholders.
const MaxExpanded = 64 << 20

// Store holds the winning value of every key. Once it is filled, any number of goroutines
// may each read it through their own [Store.View].
type Store struct {
	props    []*property.Property          // of every document, overridden or not
	byKey    map[uint64]*property.Property // the winner, by the hash of its path; for a list, one of its items
	env      map[string]string
	expanded int // bytes, towards MaxExpanded
}

// New returns a store with the process's environment and no documents.
func New() *Store {
	s := &Store{byKey: map[uint64]*property.Property{}, env: map[string]string{}}
	for _, pair := range os.Environ() {
		name, text, _ := strings.Cut(pair, "=")
		s.env[name] = text
	}
	return s
}

// View returns s for one more reading, with a budget of its own for placeholders.
func (s *Store) View() *Store { return &Store{props: s.props, byKey: s.byKey, env: s.env} }

// Clear drops the documents, and keeps the room that they took.
func (s *Store) Clear() {
	s.props, s.expanded = s.props[:0], 0
	clear(s.byKey)
}

// Add merges a document over those before it, key by key. A list is replaced whole.
func (s *Store) Add(doc property.Document) { s.merge(doc, len(s.props)) }

// Override merges a document that beats every other, and the environment.
func (s *Store) Override(doc property.Document) { s.merge(doc, EnvLayer+1) }

func (s *Store) merge(doc property.Document, layer int) {
	s.props = append(s.props, doc...)
	for _, p := range doc {
		p.Layer = layer
		own := p.Path.Hash()
		for _, key := range []uint64{p.Path.Head().Hash(), own} {
			if old := s.byKey[key]; old == nil || old.Layer < layer || old.Layer == layer && key == own {
				s.byKey[key] = p
			}
		}
	}
}

func (s *Store) wins(p *property.Property) bool {
	return s.byKey[p.Path.Head().Hash()].Layer == p.Layer
}

// Get returns the single value of key, from the environment or the documents, or nil.
func (s *Store) Get(key string) *property.Property {
	fromEnv, hash := s.variable(key), property.ParsePath(key).Hash()
	if p := s.byKey[hash]; p != nil && p.Path.Hash() == hash && s.wins(p) && (fromEnv == nil || p.Layer > EnvLayer) {
		return p
	}
	return fromEnv
}

// Item is one member of a list, with the property that holds it.
type Item struct {
	Text string
	From *property.Property
}

// List returns the properties of key, which is a list or comma-separated text.
func (s *Store) List(key string) []*property.Property {
	props, _ := plainValues(slices.DeleteFunc(s.Below(property.ParsePath(key)), func(c Cursor) bool {
		return c.Rest.Depth() > 1 || len(c.Rest.Head()) > 0 // another key, below this one
	}))
	return props
}

// Items expands and splits the properties of one list. Its error is a [property.Diagnostic].
func (s *Store) Items(props []*property.Property) ([]Item, error) {
	var items []Item
	for _, p := range props {
		text, err := s.Text(p)
		if err != nil {
			return nil, p.Diagnose(err)
		}
		parts := []string{strings.TrimSpace(text)}
		if !p.Path[len(p.Path.Parent()):].Indexed() {
			items, parts = nil, value.List(text) // The last of a repeated key wins.
		}
		for _, part := range parts {
			if part != "" {
				items = append(items, Item{part, p})
			}
		}
	}
	return items, nil
}

var (
	errEncoding = errors.New("is not valid UTF-8; save the file as UTF-8")
	errExpanded = fmt.Errorf("placeholders pass the limit of %d MB in all", MaxExpanded>>20)
)

// Text returns the value of p with its placeholders expanded.
func (s *Store) Text(p *property.Property) (string, error) {
	if p.Flaw != nil || p.Literal {
		return p.Text, p.Flaw
	}
	text, err := s.Expand(p.Text)
	if strings.Contains(text, "\uFFFD") {
		return "", errEncoding
	}
	return text, err
}

// Expand replaces the placeholders of text.
func (s *Store) Expand(text string) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var flaw error
	text, err := placeholder.Expand(text, func(name string) (string, bool, bool) {
		p := s.Get(name)
		if p == nil {
			text, ok := builtIn(name)
			return text, true, ok
		}
		if s.expanded += len(p.Text); s.expanded > MaxExpanded {
			flaw = errExpanded
			return "", true, true
		}
		if p.Flaw != nil {
			flaw = p.Diagnose(p.Flaw)
		}
		return p.Text, p.Literal, true
	})
	return text, cmp.Or(flaw, err)
}
