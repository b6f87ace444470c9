package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// faults are diagnostics with no place yet, whose keys are below the prefix.
type faults []diagnostic

func (f *faults) add(key string, err error) {
	if err != nil {
		*f = append(*f, diagnostic{Key: key, Err: err})
	}
}

func (f *faults) addf(key, format string, args ...any) { f.add(key, fmt.Errorf(format, args...)) }

func checkKeys[T any](f *faults, section string, keys []key[T], t *T) {
	for _, k := range keys {
		if err := k.check(t); err != nil {
			f.add(section+k.name, err)
		}
	}
}

func item(list string, i int) string { return fmt.Sprintf("%s[%d].", list, i) }

// Validate reports every setting that is out of range or at odds with another,
// each by its key. [Load] has done so already; call it after changes from code.
func (c *Config) Validate() error { return c.refuse(c.faults()) }

func (c *Config) faults() faults {
	var f faults
	if len(c.Addresses) == 0 {
		f.addf("addresses", "needs at least one host:port")
	}
	checkKeys(&f, "", []key[Config]{addressesKey}, c)
	checkKeys(&f, "", connectionKeys, c)
	if c.RequestedHeartbeat > 0 && c.RequestedHeartbeat < time.Second {
		f.addf("requested-heartbeat", "must be 0 or at least 1s, not %v", c.RequestedHeartbeat)
	}
	c.SSL.check(&f)
	checkKeys(&f, "template.", templateKeys, &c.Template)
	c.Listener.check(&f, c.listenerSection())
	c.Topology.check(&f)
	return f
}

func (l Listener) check(f *faults, section string) {
	checkKeys(f, section, listenerKeys, &l)
	if l.MaxConcurrency > 0 && l.MaxConcurrency < l.Concurrency {
		f.addf(section+"max-concurrency", "must be at least concurrency (%d), not %d", l.Concurrency, l.MaxConcurrency)
	}
	if l.RequeueDelay > l.MaxRequeueDelay {
		f.addf(section+"requeue-delay", "must be at most max-requeue-delay (%v), not %v", l.MaxRequeueDelay, l.RequeueDelay)
	}
	if l.Retry.Enabled && len(l.Retry.Delays) > 0 {
		f.addf(section+"retry.delays", "retries in the broker and retry.enabled retries in place; use one of the two")
	}
}

// Validate reports everything in t that a broker would refuse to declare. A
// binding may name an exchange that t does not list, and a name may be listed
// again to add bindings.
func (t Topology) Validate() error {
	var f faults
	t.check(&f)
	return new(Config).refuse(f)
}

func (t Topology) check(f *faults) {
	exchanges := make(map[string]*Exchange, len(t.Exchanges))
	for i := range t.Exchanges {
		e, section := &t.Exchanges[i], item("topology.exchanges", i)
		checkKeys(f, section, exchangeKeys, e)
		checkBindings(f, section, e.Bindings)
		checkRepeat(f, section, exchanges, e.Name, e, func(a, b Exchange) (Exchange, error) {
			a.Bindings, b.Bindings = nil, nil
			return internals{}.MergeExchange(a, b)
		})
	}
	queues := make(map[string]*Queue, len(t.Queues))
	for i := range t.Queues {
		q, section := &t.Queues[i], item("topology.queues", i)
		checkQueue(f, section, q)
		checkRepeat(f, section, queues, q.Name, q, func(a, b Queue) (Queue, error) {
			a.Bindings, b.Bindings = nil, nil
			return internals{}.MergeQueue(a, b)
		})
	}
}

func checkRepeat[T any](f *faults, section string, seen map[string]*T, name string, t *T, merge func(T, T) (T, error)) {
	if earlier := seen[name]; earlier != nil && name != "" {
		merged, err := merge(*earlier, *t)
		t = &merged
		f.add(section+"name", err)
	}
	seen[name] = t
}

func checkBindings(f *faults, section string, bindings []Binding) {
	for i := range bindings {
		checkKeys(f, item(section+"bindings", i), bindingKeys, &bindings[i])
	}
}

func checkQueue(f *faults, section string, q *Queue) {
	checkKeys(f, section, queueKeys, q)
	checkBindings(f, section, q.Bindings)
	if strings.HasPrefix(q.Name, "amq.") {
		f.addf(section+"name", "%q starts with amq., which the broker reserves", q.Name)
	}
	if q.MessageTTL > 0 && q.MessageTTL < time.Millisecond {
		f.addf(section+"message-ttl", "must be at least 1ms, not %v", q.MessageTTL)
	}
	switch kind := fmt.Sprint(cmp.Or[any](q.Arguments["x-queue-type"], q.Type)); {
	case q.Partitions > 0 && kind != "" && kind != string(Quorum):
		f.addf(section+"type", "the partitions of %q are quorum queues, and cannot be %s", q.Name, kind)
	case q.Partitions == 0 && kind != string(Quorum):
		return
	}
	forbid := func(broken bool, key, what string) {
		if broken {
			f.addf(section+key, "quorum queue %q cannot %s", q.Name, what)
		}
	}
	forbid(q.Transient, "durable", "be transient")
	forbid(q.Exclusive, "exclusive", "be exclusive")
	forbid(q.AutoDelete, "auto-delete", "be auto-delete")
	forbid(q.MaxPriority > 0, "max-priority", "have a max-priority")
}
