package config

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/springhare/springhare/config/internal/property"
)

// Setting is one effective value, for display.
type Setting struct {
	// Key is in kebab case, below the prefix.
	Key string
	// Value is a string, bool, number, list, mapping or [Secret]. Durations and sizes are text.
	Value any
	// Source is a file with its line, an environment variable, or empty for a default.
	Source string
	// Unused marks a key that was accepted but has no effect.
	Unused bool
}

// Settings lists every effective setting with the place that [Load] had it from.
func (c *Config) Settings() []Setting {
	state := c.state()
	l := listing{origins: state.rereadTopology(property.ParsePath(state.prefix)).origins}
	shown := *c
	shown.spring.listenerType = cmp.Or(c.spring.listenerType, "simple")
	if !c.Template.Confirm {
		shown.spring.confirmType = "none"
	} else if c.spring.confirmType != "simple" {
		shown.spring.confirmType = "correlated"
	}
	addKeys(&l, "", []key[Config]{addressesKey}, &shown)
	addKeys(&l, "", connectionKeys, &shown)
	if c.SSL.Enabled {
		shown.SSL.Algorithm = cmp.Or(c.SSL.Algorithm, "TLSv1.2")
		addKeys(&l, "ssl.", tlsKeys, &shown.SSL)
		addNonZero(&l, "ssl.", tlsFileKeys, &c.SSL)
	}
	addKeys(&l, "template.", templateKeys, &c.Template)
	addKeys(&l, c.listenerSection(), listenerKeys, &c.Listener)
	if i := slices.IndexFunc(l.settings, func(s Setting) bool { return s.Key == "listener.direct.concurrency" }); i >= 0 {
		l.settings[i].Key = "listener.direct.consumers-per-queue"
	}
	for _, entry := range state.named {
		addKeys(&l, entry.section, []key[namedListener]{namedKey}, entry)
		addKeys(&l, entry.section, entry.keys, &entry.values)
	}
	addEntries(&l, "topology.exchanges", exchangeKeys, c.Topology.Exchanges, func(e Exchange) []Binding { return e.Bindings })
	addEntries(&l, "topology.queues", queueKeys, c.Topology.Queues, func(q Queue) []Binding { return q.Bindings })
	unused := each(state.unused, func(s *Setting) Setting { return *s })
	slices.SortFunc(unused, func(a, b Setting) int { return cmp.Compare(a.Key, b.Key) })
	return append(l.settings, unused...)
}

// Files lists what [Load] read, weakest first.
func (c *Config) Files() []string { return slices.Clone(c.state().Files) }

// ActiveProfiles lists the profiles that [Load] applied, weakest first.
func (c *Config) ActiveProfiles() []string { return slices.Clone(c.state().Profiles) }

type listing struct {
	origins  map[string]*property.Property
	settings []Setting
}

func addKeys[T any](l *listing, section string, keys []key[T], t *T) {
	for _, k := range keys {
		name := section + k.name
		l.settings = append(l.settings, Setting{Key: name, Value: k.show(t), Source: l.origins[name].Origin()})
	}
}

// addNonZero leaves out the keys that are neither written nor set from code.
func addNonZero[T any](l *listing, section string, keys []key[T], t *T) {
	addKeys(l, section, slices.DeleteFunc(slices.Clone(keys), func(k key[T]) bool {
		var alone T
		k.copy(&alone, t)
		return l.origins[section+k.name] == nil && reflect.ValueOf(alone).IsZero()
	}), t)
}

func addEntries[T any](l *listing, list string, keys []key[T], entries []T, bindings func(T) []Binding) {
	for i, entry := range entries {
		addNonZero(l, item(list, i), keys, &entry)
		for j, b := range bindings(entry) {
			addNonZero(l, item(item(list, i)+"bindings", j), bindingKeys, &b)
		}
	}
}
