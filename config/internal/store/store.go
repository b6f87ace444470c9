// Package store merges documents and the environment by Spring's precedence.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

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
	pages    property.Document   // of every document, overridden or not
	byKey    map[uint64]position // the winner, by the hash of its path; for a list, one of its items
	env      map[string]string
	expanded int // bytes, towards MaxExpanded
}

type position struct{ page, index int32 }

// New returns a store with the process's environment and no documents.
func New() *Store {
	s := &Store{env: map[string]string{}}
	for _, pair := range os.Environ() {
		name, text, _ := strings.Cut(pair, "=")
		s.env[name] = text
	}
	return s
}

// View returns s for one more reading, with a budget of its own for placeholders.
func (s *Store) View() *Store { return &Store{pages: s.pages, byKey: s.byKey, env: s.env} }

// Clear drops the documents, and keeps the room that they took.
func (s *Store) Clear() {
	s.pages, s.expanded = s.pages[:0], 0
	clear(s.byKey)
}

// Add merges a document over those before it, key by key. A list is replaced whole.
func (s *Store) Add(doc property.Document) { s.AddAt(doc, len(s.pages)) }

// AddAt merges a document with the precedence of layer.
func (s *Store) AddAt(doc property.Document, layer int) {
	if s.byKey == nil && len(doc) > 0 { // A map that grows leaves as much garbage as it holds.
		s.byKey = make(map[uint64]position, min(len(doc)*doc[0].Len(), 1<<18))
	}
	for _, page := range doc {
		page.Layer, s.pages = layer, append(s.pages, page)
		for i := range page.Len() {
			path := page.At(i).Path
			own := path.Hash()
			for _, key := range []uint64{path.Head().Hash(), own} {
				if old, ok := s.byKey[key]; !ok || s.pages[old.page].Layer < layer || s.pages[old.page].Layer == layer && key == own {
					s.byKey[key] = position{int32(len(s.pages) - 1), int32(i)}
				}
			}
		}
	}
}

// winner returns a property of the strongest document that has any spelling of p's key, or of the list that p is in.
func (s *Store) winner(p property.Property) property.Property {
	at := s.byKey[p.Path.Head().Hash()]
	return s.pages[at.page].At(int(at.index))
}

// Get returns the single value of key, from the environment or the documents, or nil.
func (s *Store) Get(key string) *property.Property {
	fromEnv, hash := s.variable(key), property.ParsePath(key).Hash()
	if at, ok := s.byKey[hash]; ok {
		if p := s.pages[at.page].At(int(at.index)); p.Path.Hash() == hash && s.winner(p).Layer == p.Layer && (fromEnv == nil || p.Layer > EnvLayer) {
			return &p
		}
	}
	return fromEnv
}

// List returns the properties of key, which is a list or comma-separated text.
func (s *Store) List(key string) []*property.Property {
	props, _ := plainValues(slices.DeleteFunc(s.Below(property.ParsePath(key)), func(c Cursor) bool {
		return c.Rest.Tail() != "" || len(c.Rest.Head()) > 0 // another key, below this one
	}))
	return props
}

// Items expands and splits the properties of one list into its items. Its error is a [property.Diagnostic].
func (s *Store) Items(props []*property.Property) ([]*property.Property, error) {
	var items []*property.Property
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
				items = append(items, p.Expanded(part))
			}
		}
	}
	return items, nil
}

// Text returns the value of p with its placeholders expanded.
func (s *Store) Text(p *property.Property) (string, error) {
	if err := flaw(p); err != nil || p.Literal {
		return p.Text, err
	}
	text, err := s.Expand(p.Text)
	if strings.Contains(text, "\uFFFD") {
		return "", errors.New("is not valid UTF-8; save the file as UTF-8")
	}
	return text, err
}

var (
	buildToken = regexp.MustCompile(`^@[\w-]+(\.[\w-]+)+@$`)
	curlyQuote = regexp.MustCompile(`^[“”‘’„].*[“”‘’]$`)
	encrypted  = regexp.MustCompile(`^(\{cipher\}.+|ENC\(.+\))$`)
)

// flaw returns that of p's source, or spots text in a document that some other tool was meant to replace, or has replaced.
func flaw(p *property.Property) error {
	switch text := strings.TrimSpace(p.Text); {
	case p.Flaw != nil || p.Literal || p.Layer == EnvLayer:
		return p.Flaw
	case buildToken.MatchString(text):
		return errors.New("is an @token@ that Maven or Gradle would fill in; use a ${PLACEHOLDER}")
	case encrypted.MatchString(text):
		return errors.New("is encrypted for Spring Cloud or Jasypt; supply it from the environment or a configtree")
	case !p.Quoted && curlyQuote.MatchString(text):
		return errors.New("is in typographic quotes; remove them, or in YAML use straight ones")
	}
	return nil
}

// Expand replaces the placeholders of text.
func (s *Store) Expand(text string) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var refusal error
	text, err := placeholder.Expand(text, func(name string) (string, bool, bool) {
		p := s.Get(name)
		if p == nil {
			text, ok := builtIn(name)
			return text, true, ok
		}
		if s.expanded += len(p.Text); s.expanded > MaxExpanded {
			refusal = fmt.Errorf("placeholders pass the limit of %d MB in all", MaxExpanded>>20)
			return "", true, true
		}
		if err := flaw(p); err != nil {
			refusal = p.Diagnose(err)
		}
		return p.Text, p.Literal, true
	})
	return text, cmp.Or(refusal, err)
}

var (
	dashesDropped = strings.NewReplacer("-", "", ".", "_", "[", "_", "]", "")
	dashesKept    = strings.NewReplacer("-", "_", ".", "_", "[", "_", "]", "")
)

// variable finds key in the environment as it is, or in one of Spring's spellings, or returns nil.
func (s *Store) variable(key string) *property.Property {
	upper := strings.ToUpper(key)
	for _, name := range []string{key, dashesDropped.Replace(upper), dashesKept.Replace(upper), dashesKept.Replace(key)} {
		if _, ok := s.env[name]; ok && name != "" {
			return s.fromEnv(name, property.ParsePath(key))
		}
	}
	return nil
}

func (s *Store) fromEnv(name string, path property.Path) *property.Property {
	return &property.Property{Source: &property.Source{Name: "$" + name, Layer: EnvLayer}, Path: path, Text: s.env[name]}
}

// environment lists the variables at or below prefix, weakest spelling first. A name
// does not tell dots from dashes, so each path is prefix and then a segment for
// each word.
func (s *Store) environment(prefix property.Path) []Cursor {
	want := property.Fold(prefix.String())
	names := slices.SortedFunc(maps.Keys(s.env), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), strings.Compare(b, a))
	})
	var found []Cursor
	for _, name := range names {
		words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("_.-[]", r) })
		head := ""
		for len(words) > 0 && len(head) < len(want) {
			head, words = head+words[0], words[1:]
		}
		if head != want {
			continue
		}
		var rest property.Path
		for _, word := range words {
			rest += property.Segment(word)
		}
		found = append(found, Cursor{s.fromEnv(name, prefix+rest), rest})
	}
	return found
}

// builtIn supplies the names that Spring Boot and the JVM define.
func builtIn(name string) (string, bool) {
	switch name {
	case "random.uuid":
		return uuid.NewString(), true
	case "random.value":
		return strings.ReplaceAll(uuid.NewString(), "-", ""), true
	case "random.int", "random.long":
		return strconv.Itoa(int(rand.Int32())), true //nolint:gosec // It makes names distinct, not secret.
	case "user.home":
		dir, err := os.UserHomeDir()
		return dir, err == nil
	case "user.dir":
		dir, err := os.Getwd()
		return dir, err == nil
	}
	return "", false
}
