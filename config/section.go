package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/springhare/springhare/config/internal/placeholder"
	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
)

// section is what was written for the keys of one schema.
type section struct {
	*reader
	name    string // such as topology.queues[2].; empty for the root
	written map[string]*written
}

// written is the values of one key, under all its names, weakest first.
type written struct {
	spec    *keySpec // the key
	as      *keySpec // the name under which the strongest was written
	cursors []store.Cursor
}

func (w *written) strongest() *property.Property { return w.cursors[len(w.cursors)-1].Matched() }

// gather sorts cursors by key, and checks those that belong to none.
func (r *reader) gather(s *schema, name string, cursors []store.Cursor) section {
	sec := section{reader: r, name: name, written: map[string]*written{}}
	for i, c := range cursors {
		as, n := s.match(c.Rest, c.FromEnv())
		if as == nil || len(c.Rest) > n && as.shape <= verbatim {
			r.checkUnknown(s, c, as, n)
			continue
		}
		if c.FromEnv() { // Give the variable the name of its key.
			c.Property = c.Named(c.Matched().Path.Join(as.name) + c.Rest[n:])
		}
		sec.add(s.current(as), as, c.Skip(n), len(cursors)-i)
	}
	for _, w := range sec.written {
		if w.spec.noEffect != "" {
			sec.keepUnused(w)
		}
	}
	return sec
}

func (s section) add(f, as *keySpec, c store.Cursor, remaining int) {
	w := s.written[f.name]
	if w == nil {
		w = &written{spec: f}
		if s.written[f.name] = w; f.shape == entries { // A long list would leave much garbage as it grew.
			w.cursors = make([]store.Cursor, 0, remaining)
		}
	} else if rival := w.strongest(); w.as != as && (w.as.age != as.age || rival.Layer == c.Layer) {
		// Of two names for one setting the newer wins in any source, and else the main one within a source.
		if as.age > w.as.age || as.age == w.as.age && as != f {
			s.notef(c.Matched(), "has no effect beside %s", rival.Path)
			return
		}
		s.notef(rival, "has no effect beside %s", c.Path)
	}
	w.as, w.cursors = as, append(w.cursors, c)
}

// keepUnused records a key without effect. Its value is read for display alone.
func (s section) keepUnused(w *written) {
	p := w.strongest()
	s.notef(p, "has no effect: %s", w.spec.noEffect)
	if in, err := s.input(w); err == nil {
		if v, err := w.spec.display(in); err == nil {
			s.unused = append(s.unused, &Setting{Key: s.name + w.spec.name, Value: v, Source: p.Origin(), Unused: true})
		}
	}
}

// ignore drops the keys that start with prefix, with a notice for each.
func (s section) ignore(prefix, why string) {
	for name, w := range s.written {
		if strings.HasPrefix(name, prefix) && w.spec.noEffect == "" {
			s.notef(w.strongest(), "has no effect: %s", why)
			delete(s.written, name)
		}
	}
}

// input evaluates the strongest value. Its error is a diagnostic.
func (s section) input(w *written) (in input, err error) {
	switch p := w.strongest(); w.spec.shape {
	case table:
		in.table, err = s.Store.Table(w.cursors)
		if p.Name == viperSource {
			s.notef(p, "has its names in lower case, as viper keeps them")
		}
	case list:
		var items []*property.Property
		items, err = s.Store.Values(w.cursors)
		in.items = each(items, func(item *property.Property) string { return item.Text })
	default:
		in.text, err = s.Store.Text(p)
		if err = cmp.Or(w.unmeant(), err); err != nil {
			err = p.Diagnose(err)
		}
		if w.spec.shape == word {
			in.text = strings.TrimSpace(in.text)
		}
		if w.as.convert != nil && in.text != "" && err == nil {
			typed := in.text
			if in.text, err = w.as.convert(typed); err != nil {
				err = p.Diagnose(fmt.Errorf("%w, not %s", err, quote(p, typed)))
			}
		}
	}
	return in, hideSecretName(err, w)
}

var runTogether = regexp.MustCompile(`(?i)\s([\w.-]+)\s*[:=：]|spring\.rabbitmq\.([\w.-]+)=|^(password)[:=：]`)

// unmeant refuses a value that may not be what its author meant. The error never quotes it.
func (w *written) unmeant() error {
	p := w.strongest()
	fromViper, first := p.Name == viperSource, w.cursors[0]
	switch {
	case fromViper && !p.Quoted && w.spec.shape == verbatim:
		return errors.New("was not read as text by viper, which turns 0123 into 83; put it in quotes")
	case fromViper && first.Text != p.Text && first.Path.Hash() == p.Path.Hash():
		return fmt.Errorf("is also set as %s, and viper does not say which is the stronger; use one spelling", first.Path)
	case p.Quoted && (!fromViper || w.spec.secret) || p.Literal || p.Layer >= store.EnvLayer: // All of viper's text counts as quoted, typed so or not.
		return nil
	}
	for _, m := range runTogether.FindAllStringSubmatch(p.Text, -1) {
		if rootSchema.byLastWord[lastWord(m[1]+m[2]+m[3])] != nil {
			return errors.New("has run together with another key; give each a line of its own and, in YAML, a space after its colon")
		}
	}
	return nil
}

var likelyName = regexp.MustCompile(`^([A-Z][A-Z0-9]*(_[A-Z0-9]+)+|[a-z-]+(\.[a-z-]+)+)$`)

// hideSecretName withholds the name of a placeholder that may be part of a secret.
func hideSecretName(err error, w *written) error {
	unresolved, ok := errors.AsType[*placeholder.Error](err)
	p := w.strongest()
	if !ok || !w.spec.secret && !strings.Contains(p.Text, "@") || strings.TrimSpace(p.Text) == "${"+unresolved.Name+"}" || likelyName.MatchString(unresolved.Name) {
		return err
	}
	return p.Diagnose(errors.New(`holds a placeholder that has no value or is circular; write a literal ${ as \${`))
}

// take returns the value of a key if it has one, and records where it was written.
func (s section) take(name string) (input, *written) {
	w := s.written[name]
	if w == nil {
		return input{}, nil
	}
	in, err := s.input(w)
	if err != nil {
		s.refuse(name, err)
	}
	if err != nil || w.spec.shape == word && in.text == "" {
		return input{}, nil
	}
	s.record(name, w.cursors[len(w.cursors)-1])
	return in, w
}

// refuse keeps validation from reporting the same key again.
func (s section) refuse(name string, err error) {
	r, _ := errors.AsType[diagnostic](err)
	s.refusals = append(s.refusals, r)
	s.refused[s.name+name] = true
}

// readKeys fills t from the keys that are written after prefix.
func readKeys[T any](s section, prefix string, keys []key[T], t *T) {
	for _, k := range keys {
		in, w := s.take(prefix + k.name)
		if w == nil {
			continue
		}
		if err := k.read(t, in); err != nil {
			if !k.secret && k.shape == word {
				err = fmt.Errorf("%w, not %s%s", err, quote(w.strongest(), in.text), valueHint(k.name, in.text))
			}
			s.refuse(prefix+k.name, w.strongest().Diagnose(err))
		}
	}
}

var concurrencyRange = regexp.MustCompile(`^\d+ *- *\d+$`)

func valueHint(name, text string) string {
	switch {
	case strings.Contains(text, "#"):
		return "; a comment needs a line of its own in a properties file, and a space before it in YAML"
	case strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'"):
		return "; outside YAML, quotes are part of the value"
	case strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }):
		return "; it has characters that are not ASCII"
	case name == "concurrency" && concurrencyRange.MatchString(text):
		return "; give the upper end as max-concurrency"
	}
	return ""
}

// readEntries reads each entry of the list of that name.
func readEntries[T any](s section, name string, schema *schema, read func(section, *T)) []T {
	w := s.written[name]
	if w == nil {
		return nil
	}
	entries, others := store.Entries(w.cursors)
	delete(s.written, name) // which frees a long list of cursors
	if i := slices.IndexFunc(others, func(c store.Cursor) bool { return c.Rest != "" || c.Text != "" }); i >= 0 {
		s.refuse(name, others[i].Matched().Diagnose(fmt.Errorf(`must be a list, with "- %s: ..." to start each entry`, schema.specs[0].name)))
	}
	list := slices.Grow([]T(nil), len(entries))[:len(entries)]
	for i, entry := range entries {
		sec := s.gather(schema, item(s.name+name, i), entry)
		sec.record("", entry[0])
		read(sec, &list[i])
		clear(entry) // and with each entry go its properties
	}
	return list
}
