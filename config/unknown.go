package config

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
)

// Applications keep keys of their own under spring.rabbitmq, so an unknown key
// is refused only if it looks like a mistake: a few letters from a real key, or
// made of real keys' words in the wrong place.

// commonWords are keys that applications often define, though real ones end the same way.
var commonWords = []string{"exchange", "exchanges", "queue", "queues", "routingkey", "defaultreceivequeue", "name", "type", "enabled", "exclusive", "size", "mode"}

// synonyms may be an application's own keys, or wrong guesses.
var synonyms = map[string]string{
	"user": "username", "pass": "password", "pwd": "password", "vhost": "virtual-host", "hostname": "host",
	"url": "addresses", "uri": "addresses", "heartbeat": "requested-heartbeat", "tls.enabled": "ssl.enabled",
}

// gluedValue finds the end of a key that has swallowed its value.
var gluedValue = regexp.MustCompile(`^([^:=：＝]+)[:=：＝]|(?i)^([^:=：＝]*password)[^.]`)

// checkUnknown handles a cursor that matches no key of s or, where f is not
// nil, goes on after c.Rest[:n], a key that takes one value.
func (r *reader) checkUnknown(s *schema, c store.Cursor, f *keySpec, n int) {
	isRoot := s == rootSchema
	name := c.Rest.Head().Canonical()
	glued := gluedValue.FindStringSubmatch(c.Rest.String())
	section, isSection := s.sections[name]
	switch {
	case glued != nil && (glued[1] != "" || c.Text == "" && !c.FromEnv()): // What follows may be a secret.
		r.refusef(c.Named(c.Matched().Path.Join(glued[1]+glued[2])), `is not set off from its value; write "key: value" in YAML and key=value in properties`)
	case len(c.Rest) == 0 && c.FromEnv():
	case len(c.Rest) == 0 || isSection && !c.FromEnv() || c.Rest.Indexed():
		if c.Text != "" || len(c.Rest.Head()) < len(c.Rest) {
			r.refusef(c.Skip(len(c.Rest.Head())).Matched(), "takes keys below it, such as %s, and no value or list", s.firstBelow(section))
		}
	case f != nil && !c.FromEnv() && (!isRoot || !slices.Contains(commonWords, lastWord(f.name))):
		r.refusef(c.Skip(n).Matched(), "takes one value; put it in quotes if it starts with { or [")
	case isRoot && r.isReferenced(c.Property):
	case isRoot && name == "topology.bindings":
		r.refusef(c.Skip(len(c.Rest.Head())).Matched(), "is at the wrong depth; bindings go in the queue or exchange that they feed")
	case isRoot && synonyms[name] != "":
		r.notef(c.Property, "is left to the application; did you mean %s?", synonyms[name])
	default:
		r.checkSpelling(s, c)
	}
}

func (r *reader) checkSpelling(s *schema, c store.Cursor) {
	isRoot, path := s == rootSchema, c.Rest.Head()
	if meant := s.misspelt(path); meant != "" {
		r.refusef(c.Property, "is not a key; did you mean %s?", meant)
	} else if meant := s.misplaced(path); meant != "" && !c.FromEnv() {
		r.refusef(c.Property, "is at the wrong depth; did you mean %s?", meant)
	} else if !isRoot {
		r.refusef(c.Property, "is not a key of this entry; see docs/configuration.md")
	} else if _, inSection := s.sections[path.Parent().Canonical()]; inSection {
		r.notef(c.Property, "is not a key of Springhare, and is left to the application")
	}
}

// isReferenced reports whether a placeholder names p, which makes it a key of the application.
func (r *reader) isReferenced(p *property.Property) bool {
	if r.referenced == nil {
		r.referenced = map[string]bool{}
		for p := range r.Store.Written {
			for _, m := range reference.FindAllStringSubmatch(p.Text, -1) {
				r.referenced[property.Fold(m[1])] = true
			}
		}
	}
	return r.referenced[property.Fold(p.Path.String())]
}

var reference = regexp.MustCompile(`\$\{([^${}:]+)`)

func lastWord(name string) string { return property.Fold(name[strings.LastIndex(name, ".")+1:]) }

func (s *schema) firstBelow(section string) string {
	if f := s.byWords[property.Fold(section+".enabled")]; f != nil {
		return f.name
	}
	return s.specs[slices.IndexFunc(s.specs, func(f *keySpec) bool { return strings.HasPrefix(f.name, section) })].name
}

// misspelt returns the key that path is a few letters from. A longer word may be further off.
func (s *schema) misspelt(path property.Path) string {
	word, last := property.Fold(path.String()), lastWord(path.String())
	typed := len(last)
	if path.Tail() != "" && s.byLastWord[last] != nil {
		typed = len(word) - len(last) // The mistake is further up.
	}
	closest, ok := nearest(word, s.words, min(max(1, (typed+2)/4), 4))
	if !ok {
		return ""
	}
	f := s.byWords[closest]
	if s != rootSchema {
		return f.name
	}
	// A real key with a word or number added at the start or end of a segment, such as
	// b.host, host2, routing-key-dlq or listener.mysimple.prefetch, is the application's.
	segments := strings.Split(property.ParsePath(f.name).Canonical(), ".")
	for i := range len(segments) + 1 {
		added, starts := strings.CutPrefix(word, strings.Join(segments[:i], ""))
		added, ends := strings.CutSuffix(added, strings.Join(segments[i:], ""))
		if starts && ends && added != "" && (strings.Trim(added, "0123456789") == "" || i == 0 && path.Tail() != "" ||
			len(added) > 1 && (i == 0 || last == lastWord(f.name) || i == len(segments) && slices.Contains(commonWords, lastWord(f.name)))) {
			return ""
		}
	}
	return f.name
}

// nearest returns the first of the candidates that are fewest edits from word,
// if that is at most limit. Case is ignored, and two swapped letters are one edit.
func nearest(word string, candidates []string, limit int) (best string, ok bool) {
	word = strings.ToLower(word)
	for _, candidate := range candidates {
		if gap := len(candidate) - len(word); gap > limit || -gap > limit {
			continue
		}
		d := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if d == 2 && slices.Equal(letters(word), letters(strings.ToLower(candidate))) {
			d = 1
		}
		if d <= limit {
			best, ok, limit = candidate, true, d-1
		}
	}
	return best, ok
}

func letters(s string) []rune { return slices.Sorted(slices.Values([]rune(s))) }

// misplaced returns the key that ends as path does and shares the most words
// with it, provided that each word before the last is that of some section.
func (s *schema) misplaced(path property.Path) string {
	words := strings.Split(path.Canonical(), ".")
	above, last := words[:len(words)-1], words[len(words)-1]
	if slices.ContainsFunc(above, func(word string) bool { return !s.sectionWords[word] && word != "rabbitmq" }) {
		return ""
	}
	best, mostShared := "", -1
	for _, f := range s.byLastWord[last] {
		own := strings.Split(property.ParsePath(f.name).Canonical(), ".")
		// A common word, or a key without effect, counts only below its own parent.
		needsParent := f.noEffect != "" || s == rootSchema && slices.Contains(commonWords, last)
		if needsParent && len(own) > 1 && !slices.Contains(above, own[len(own)-2]) {
			continue
		}
		shared := 0
		for _, word := range above {
			if slices.Contains(own, word) {
				shared++
			}
		}
		if shared > mostShared {
			best, mostShared = f.name, shared
		}
	}
	return best
}

// checkOutsidePrefix refuses settings that have missed the prefix, where the service
// would otherwise connect to localhost or run on defaults.
func (r *reader) checkOutsidePrefix(root section, bareViper bool) {
	isBlank := func(p *property.Property) bool {
		text, err := r.Store.Text(p)
		return err == nil && strings.TrimSpace(text) == ""
	}
	hasEndpoint := slices.ContainsFunc([]*written{root.written["host"], root.written["addresses"]}, func(w *written) bool {
		return w != nil && !isBlank(w.strongest())
	})
	r.noteStrayTopology()
	folded := property.Fold(r.prefix)
	for p := range r.Store.Written {
		r.noteVariable(&p, folded)
		if bareViper && p.Name == viperSource {
			r.checkSubViper(&p, hasEndpoint)
		}
		if _, inside := p.Path.CutPrefix(r.path); r.prefix != defaultPrefix || inside || r.checkOutdented(&p, hasEndpoint) || hasEndpoint {
			continue
		}
		if prefix, f := otherPrefix(p.Path.Head()); f != nil && (len(root.written) == 0 || f.isEndpoint()) && !isBlank(&p) {
			r.refusef(&p, "is not under %s, so the service would connect to localhost; move it there, or load with config.Prefix(%q) "+
				"(--prefix for the tool), or set %[1]s.host if localhost is meant", r.prefix, prefix)
			return
		}
	}
	if r.prefix != defaultPrefix && len(root.written) == 0 && len(r.refusals) == 0 {
		r.refusals = append(r.refusals, diagnostic{Key: r.prefix, Err: errors.New("is the prefix, but no file or variable has a setting under it")})
	}
}

// noteStrayTopology points out a topology at the top level, unless some key or value in it shows it to be the application's.
func (r *reader) noteStrayTopology() {
	stray := r.rereadTopology("")
	p := cmp.Or(stray.origins["topology.queues[0].name"], stray.origins["topology.exchanges[0].name"])
	if p != nil && len(stray.refusals)+len(stray.Notices) == 0 && !r.isReferenced(p) {
		r.notef(p, "is left to the application; to have this topology declared, move it under %s", r.prefix)
	}
}

// noteVariable points out a variable in a file, such as .env, where its name is no key.
func (r *reader) noteVariable(p *property.Property, foldedPrefix string) {
	words, ok := strings.CutPrefix(property.Fold(p.Path.Name()), foldedPrefix)
	if f := rootSchema.byWords[words]; ok && f != nil && r.Store.Get(p.Path.String()).Source == p.Source && !r.isReferenced(p) {
		r.notef(p, "has no effect outside the environment; write %s.%s", r.prefix, f.name)
	}
}

// checkOutdented refuses a key that sits beside rabbitmq, under spring, and not below it.
func (r *reader) checkOutdented(p *property.Property, hasEndpoint bool) bool {
	rest, _ := p.Path.CutPrefix(r.path.First())
	f, _ := rootSchema.match(rest, false)
	if f == nil || !strings.HasPrefix(f.name, "listener.") && !strings.HasPrefix(f.name, "topology.") && (hasEndpoint || !f.isEndpoint()) {
		return false
	}
	r.refusef(p, "is at the wrong depth; did you mean %s.%s?", r.prefix, f.name)
	return true
}

func (f *keySpec) isEndpoint() bool { return f.name == "host" || f.name == "addresses" }

// otherPrefix finds a real key below a word like rabbitmq, and returns what comes before the key.
func otherPrefix(path property.Path) (property.Path, *keySpec) {
	for rest := path; rest != ""; rest = rest.Tail() {
		if _, ok := nearest(property.Fold(rest.Name()), []string{"rabbitmq"}, 2); !ok {
			continue
		}
		if f, n := rootSchema.match(rest.Tail(), false); f != nil && n == len(rest.Tail()) && !slices.Contains(commonWords, lastWord(f.name)) {
			return path[:len(path)-n], f
		}
	}
	return "", nil
}
