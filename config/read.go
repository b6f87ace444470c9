package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/store"
)

// reader fills a Config from a store, and collects every problem on the way.
type reader struct {
	*loaded
	path       property.Path // of the prefix
	refusals   []diagnostic
	refused    map[string]bool // by key below the prefix
	rereading  bool
	referenced map[string]bool // the folded names in placeholders, once needed
}

func (r *reader) refusef(p *property.Property, format string, args ...any) {
	r.refusals = append(r.refusals, p.Diagnose(fmt.Errorf(format, args...)))
}

func (r *reader) notef(p *property.Property, format string, args ...any) {
	r.Notices = append(r.Notices, p.Diagnose(fmt.Errorf(format, args...)))
}

func (r *reader) isSet(key string) bool { return r.origins[key] != nil }

// record keeps where a key was written or, for no name, the entry itself.
// A topology's origins would outweigh it, so [loaded.rereadTopology] finds them on demand.
func (s section) record(name string, c store.Cursor) {
	if s.rereading || !strings.HasPrefix(s.name, "topology.") {
		s.origins[s.name+name] = c.Matched()
	}
}

// rereadTopology reads the topology below path with a reader of its own, whose origins are l's and the topology's.
func (l *loaded) rereadTopology(path property.Path) *reader {
	r := &reader{loaded: &loaded{origins: maps.Collect(maps.All(l.origins))}, path: path, refused: map[string]bool{}, rereading: true}
	r.Store = l.Store.View()
	cursors := r.Store.Below(path.Join("topology"))
	for i, c := range cursors {
		cursors[i].Rest, _ = c.Path.CutPrefix(path)
	}
	r.gather(rootSchema, "", cursors).readTopology(new(Topology))
	return r
}

func (r *reader) read(c *Config) {
	cursors := r.Store.Below(r.path)
	root := r.gather(rootSchema, "", cursors)
	r.checkOutsidePrefix(root, !slices.ContainsFunc(cursors, func(c store.Cursor) bool { return c.Name == viperSource }))
	root.readConnection(c)
	root.readTLS(c)
	root.readTemplate(c)
	root.readListeners(c)
	root.readTopology(&c.Topology)
	r.validate(c)
}

func (s section) readTemplate(c *Config) {
	c.Template.Confirm = c.spring.confirmType != "none"
	c.Template.Mandatory = !c.spring.noReturns
	s.origins["template.mandatory"] = s.origins["publisher-returns"]
	readKeys(s, "template.", templateKeys, &c.Template)
}

func (s section) readListeners(c *Config) {
	inUse, other := cmp.Or(c.spring.listenerType, "simple"), "direct"
	switch inUse {
	case "stream":
		s.refusef(s.written["listener.type"].strongest(), "stream is not supported; use simple, on a classic or quorum queue")
		return
	case "direct":
		other, c.Listener.MissingQueuesFatal = "simple", false
	}
	s.ignore("listener."+other+".", "listener.type is "+inUse)
	s.readListener(c.listenerSection(), &c.Listener)

	readEntries(s, "listener.named", namedSchema, func(s section, n *namedListener) {
		readKeys(s, "", []key[namedListener]{namedKey}, n)
		s.readListener("", &n.values)
		n.section, s.named = s.name, append(s.named, n)
		for _, k := range listenerKeys {
			if s.isRead(k.name) {
				n.keys = append(n.keys, k)
			}
		}
	})
}

func (s section) isRead(name string) bool { return s.isSet(s.name+name) && !s.refused[s.name+name] }

func (s section) readListener(prefix string, l *Listener) {
	readKeys(s, prefix, listenerKeys, l)
	if l.Prefetch == 0 && s.isRead(prefix+"prefetch") {
		l.Prefetch = PrefetchAuto
		s.notef(s.origins[s.name+prefix+"prefetch"], "0 would hold a whole queue in memory, and is taken as auto, which max-prefetch-size bounds")
	}
}

func (s section) readTopology(t *Topology) {
	t.Exchanges = readEntries(s, "topology.exchanges", exchangeSchema, func(s section, e *Exchange) {
		readKeys(s, "", exchangeKeys, e)
		e.Bindings = readEntries(s, "bindings", bindingSchema, readBinding)
	})
	t.Queues = readEntries(s, "topology.queues", queueSchema, func(s section, q *Queue) {
		readKeys(s, "", queueKeys, q)
		q.Bindings = readEntries(s, "bindings", bindingSchema, readBinding)
	})
}

func readBinding(s section, b *Binding) { readKeys(s, "", bindingKeys, b) }

func (r *reader) validate(c *Config) {
	f := c.faults()
	if !slices.ContainsFunc(slices.Collect(maps.Keys(r.refused)), func(key string) bool { return strings.HasPrefix(key, "ssl.") }) {
		c.buildTLS(&f)
	}
	sharedFault := slices.ContainsFunc(f, func(d diagnostic) bool { return strings.HasPrefix(d.Key, c.listenerSection()) })
	for _, entry := range r.named {
		checkKeys(&f, entry.section, []key[namedListener]{namedKey}, entry)
		if r.byName[entry.name] != nil && entry.name != "" {
			f.addf(entry.section+"name", "%q is listed twice", entry.name)
		}
		r.byName[entry.name] = entry
		_, own := c.listenerFor(entry.name, nil)
		for _, fault := range own {
			if !sharedFault || r.isSet(fault.Key) { // A shared fault is reported once.
				f = append(f, fault)
			}
		}
	}
	if len(f) > 0 {
		r.origins = r.rereadTopology(r.path).origins
	}
	for _, fault := range f {
		if !r.refused[fault.Key] {
			r.refusals = append(r.refusals, r.locate(fault.Key, fault.Err))
		}
	}
}
