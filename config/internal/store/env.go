package store

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/springhare/springhare/config/internal/property"
)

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
