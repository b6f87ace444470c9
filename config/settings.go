package config

import (
	"cmp"
	"reflect"
	"slices"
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
	l := listing{state: c.state()}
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
	for _, entry := range l.state.named {
		addKeys(&l, entry.section, []key[namedListener]{namedKey}, entry)
		addKeys(&l, entry.section, entry.keys, &entry.values)
	}
	for i, e := range c.Topology.Exchanges {
		addNonZero(&l, item("topology.exchanges", i), exchangeKeys, &e)
		l.addBindings(item("topology.exchanges", i), e.Bindings)
	}
	for i, q := range c.Topology.Queues {
		addNonZero(&l, item("topology.queues", i), queueKeys, &q)
		l.addBindings(item("topology.queues", i), q.Bindings)
	}
	unused := each(l.state.unused, func(s *Setting) Setting { return *s })
	slices.SortFunc(unused, func(a, b Setting) int { return cmp.Compare(a.Key, b.Key) })
	return append(l.settings, unused...)
}

// Files lists what [Load] read, weakest first.
func (c *Config) Files() []string { return slices.Clone(c.state().Files) }

// ActiveProfiles lists the profiles that [Load] applied, weakest first.
func (c *Config) ActiveProfiles() []string { return slices.Clone(c.state().Profiles) }

type listing struct {
	state    *loaded
	settings []Setting
}

func addKeys[T any](l *listing, section string, keys []key[T], t *T) {
	for _, k := range keys {
		name := section + k.name
		l.settings = append(l.settings, Setting{Key: name, Value: k.show(t), Source: l.state.origins[name].Origin().String()})
	}
}

// addNonZero leaves out the keys that are neither written nor set from code.
func addNonZero[T any](l *listing, section string, keys []key[T], t *T) {
	addKeys(l, section, slices.DeleteFunc(slices.Clone(keys), func(k key[T]) bool {
		var alone T
		k.copy(&alone, t)
		return l.state.origins[section+k.name] == nil && reflect.ValueOf(alone).IsZero()
	}), t)
}

func (l *listing) addBindings(section string, bindings []Binding) {
	for i, b := range bindings {
		addNonZero(l, item(section+"bindings", i), bindingKeys, &b)
	}
}
