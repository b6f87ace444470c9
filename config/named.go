package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/springhare/springhare/internal/friend"
)

// internals are for this module's other packages; see package friend.
type internals struct{}

type access = friend.Access[internals]

var _ = Config{}.access // Only package friend uses it, which the linter cannot see.

// namedListener is an entry of listener.named.
type namedListener struct {
	name    string
	section string // such as listener.named[2].
	values  Listener
	keys    []key[Listener] // those of values that the entry sets
}

func (c *Config) listenerSection() string {
	return "listener." + cmp.Or(c.spring.listenerType, "simple") + "."
}

// ListenerFor returns the validated settings of the listener of that name:
// c.Listener, changed by the inCode functions, changed in turn by the keys that
// its listener.named entry sets. The result shares no slice or map with c, and is returned even if it is refused.
func (internals) ListenerFor(c *Config, name string, inCode ...func(*Listener)) (Listener, error) {
	l, f := c.listenerFor(name, inCode)
	return l, c.refuse(f)
}

func (c *Config) listenerFor(name string, inCode []func(*Listener)) (Listener, faults) {
	l, section := c.Listener.clone(), c.listenerSection()
	for _, change := range inCode {
		change(&l)
	}
	if entry := c.state().byName[name]; entry != nil {
		section = entry.section
		for _, k := range entry.keys {
			k.copy(&l, &entry.values)
		}
	}
	// A listener that asks for more workers than the shared ceiling has outgrown it.
	if l.MaxConcurrency == c.Listener.MaxConcurrency && l.Concurrency > max(l.MaxConcurrency, c.Listener.Concurrency) {
		l.MaxConcurrency = 0
	}
	var f faults
	l.check(&f, section)
	return l.clone(), f
}

func (l Listener) clone() Listener {
	if l.ConsumerArguments != nil {
		l.ConsumerArguments = cloneValue(l.ConsumerArguments).(map[string]any)
	}
	l.Retry.Delays = slices.Clone(l.Retry.Delays)
	return l
}

// CheckListeners refuses each listener.named entry whose name is not among
// names, because its settings would apply to nothing.
func (internals) CheckListeners(c *Config, names []string) error {
	const maxAdvised = 20 // each piece of advice looks at every name
	state, names := c.state(), slices.Sorted(slices.Values(names))
	var diagnostics []diagnostic
	for _, entry := range state.named {
		if _, known := slices.BinarySearch(names, entry.name); known {
			continue
		}
		err := fmt.Errorf("no listener is named %q", entry.name)
		if len(diagnostics) < maxAdvised {
			if meant, ok := nearest(entry.name, names, 2+len(entry.name)/4); ok {
				err = fmt.Errorf("%w; did you mean %q?", err, meant)
			}
		}
		diagnostics = append(diagnostics, state.locate(entry.section+"name", err))
	}
	return refusal(diagnostics)
}
