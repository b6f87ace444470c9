package audit

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/cmd/springhare/internal/management"
	"github.com/springhare/springhare/internal/topology"
)

// show writes a value as JSON, in which the configuration's and the API's are alike.
func show(value any) string {
	if value == nil {
		return "none"
	}
	text, _ := json.Marshal(value) // what JSON cannot hold equals nothing from the API
	return string(text)
}

func equal(a, b any) bool { return show(a) == show(b) }

func (a *Audit) compare(kind, name, setting string, want, actual any) {
	if !equal(want, actual) {
		a.problem("the %s %q differs: %s is %s in the broker and %s in the topology", kind, name, setting, show(actual), show(want))
	}
}

func (a *Audit) queue(name string) (management.Queue, bool) {
	i := slices.IndexFunc(a.Vhost.Queues, func(q management.Queue) bool { return q.Name == name })
	if i < 0 {
		return management.Queue{}, false
	}
	return a.Vhost.Queues[i], true
}

func (a *Audit) exchange(name string) (management.Exchange, bool) {
	i := slices.IndexFunc(a.Vhost.Exchanges, func(e management.Exchange) bool { return e.Name == name })
	if i < 0 {
		return management.Exchange{}, false
	}
	return a.Vhost.Exchanges[i], true
}

// settings compares the topology's queues and exchanges that exist.
func (a *Audit) settings() {
	for _, e := range a.Described.Exchanges {
		if actual, ok := a.exchange(e.Name); ok {
			a.compare("exchange", e.Name, "type", cmp.Or(e.Type, amqp.ExchangeDirect), actual.Type)
			a.compare("exchange", e.Name, "durable", !e.Transient, actual.Durable)
			a.compare("exchange", e.Name, "auto-delete", e.AutoDelete, actual.AutoDelete)
			a.compare("exchange", e.Name, "internal", e.Internal, actual.Internal)
			a.compare("exchange", e.Name, "alternate-exchange", e.Arguments["alternate-exchange"], actual.Arguments["alternate-exchange"])
		} else {
			a.problem("the exchange %q does not exist", e.Name)
		}
	}
	for _, q := range a.Described.Queues {
		if !a.Registry.Lists(q.Name) {
			continue
		}
		actual, ok := a.queue(q.Name)
		if !ok {
			a.problem("the queue %q does not exist", q.Name)
			continue
		}
		a.compare("queue", q.Name, "durable", !q.Transient, actual.Durable)
		a.compare("queue", q.Name, "auto-delete", q.AutoDelete, actual.AutoDelete)
		arguments, want := map[string]any{"x-queue-type": actual.Type}, topology.Arguments(q, true)
		maps.Copy(arguments, actual.Arguments)
		for _, name := range slices.Sorted(slices.Values(topology.Differences(q, arguments, equal))) {
			a.compare("queue", q.Name, name, want[name], arguments[name])
		}
	}
}

// bindings looks for the topology's bindings, and for those of the delay queues that exist.
func (a *Audit) bindings() {
	identity := func(b management.Binding) string {
		if b.Vhost = ""; len(b.Arguments) == 0 {
			b.Arguments = nil
		}
		return show(b)
	}
	bound := map[string]bool{}
	for _, b := range a.Vhost.Bindings {
		bound[identity(b)] = true
	}
	existing := slices.DeleteFunc(slices.Clone(a.Derived.Bindings), func(b topology.Binding) bool {
		_, exists := a.queue(b.Destination)
		return !exists
	})
	for _, b := range slices.Concat(a.Described.Bindings, existing) {
		if !bound[identity(management.BindingOf(b))] {
			a.problem("%q is not bound to the exchange %q with the key %q", b.Destination, b.Exchange, b.Key)
		}
	}
}
