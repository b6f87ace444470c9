package config

import (
	"errors"
	"slices"
	"strconv"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/value"
)

// keySpec describes a key that may be written. It sets a field unless it has a successor or no effect.
type keySpec struct {
	name   string
	shape  shape
	secret bool

	successor string
	convert   func(string) (string, error) // to the successor's value, if that differs
	// age ranks the names of one setting: a name that Boot has retired is older than its successor.
	age int

	noEffect string                   // the reason
	display  func(input) (any, error) // of a key without effect
}

func specsOf[T any](section string, keys ...key[T]) []keySpec {
	return each(keys, func(k key[T]) keySpec { return keySpec{name: section + k.name, shape: k.shape, secret: k.secret} })
}

func noEffect[V any](why string, k kind[V], names ...string) []keySpec {
	return each(names, func(name string) keySpec {
		return keySpec{name: name, shape: k.shape, secret: k.secret, noEffect: why, display: func(in input) (any, error) {
			v, err := k.read(in)
			return k.show(v), err
		}}
	})
}

const (
	whyCache       = "Springhare manages its own channels and connections"
	whyRetry       = "a send is retried until template.send-timeout ends"
	whyObservation = "tracing and metrics come from the package framework/observe"
	whyStream      = "Springhare does not speak the stream protocol"
	whyStoreType   = "the format is read from the store itself"
)

var count = parsed(value.Int[int])

var unusedSpecs = slices.Concat(
	noEffect(whyCache, count, "cache.channel.size", "cache.connection.size"),
	noEffect(whyCache, anyDuration, "cache.channel.checkout-timeout"),
	noEffect(whyCache, enum("channel", "connection"), "cache.connection.mode"),
	noEffect(whyStoreType, trimmed, "ssl.key-store-type", "ssl.trust-store-type"),
	noEffect("it names a Java key or trust manager", trimmed, "ssl.key-store-algorithm", "ssl.trust-store-algorithm"),
	noEffect(whyRetry, flag, "template.retry.enabled"),
	noEffect(whyRetry, count, "template.retry.max-attempts"),
	noEffect(whyRetry, anyDuration, "template.retry.initial-interval", "template.retry.max-interval"),
	noEffect(whyRetry, parsed(value.Float), "template.retry.multiplier"),
	noEffect(whyObservation, flag, "template.observation-enabled"),
	noEffect("Java objects are never deserialised", listOf(trimmed), "template.allowed-list-patterns"),
	noEffect(whyStream, trimmed, "stream.host", "stream.ssl.bundle"),
	noEffect(whyStream, count, "stream.port"),
	noEffect(whyStream, text, "stream.username", "stream.virtual-host", "stream.name"),
	noEffect(whyStream, secret, "stream.password"),
	noEffect(whyStream, flag, "stream.ssl.enabled", "listener.stream.native-listener", "listener.stream.observation-enabled", "listener.stream.auto-startup"),
)

var renamedSpecs = []keySpec{
	{name: "publisher-confirms", successor: "publisher-confirm-type", convert: confirmsToType, age: 1},
	{name: "template.queue", successor: "template.default-receive-queue", age: 1},
	{name: "template.retry.max-retries", successor: "template.retry.max-attempts", convert: retriesToAttempts, age: -1},
	{name: "listener.direct.consumers-per-queue", successor: "listener.direct.concurrency"},
}

// bootOneSpecs stood directly under listener before Boot 2.
var bootOneSpecs = each([]string{
	"auto-startup", "acknowledge-mode", "concurrency", "max-concurrency", "prefetch", "transaction-size",
	"default-requeue-rejected", "idle-event-interval", "retry.enabled", "retry.max-attempts",
	"retry.initial-interval", "retry.multiplier", "retry.max-interval", "retry.stateless",
}, func(name string) keySpec {
	return keySpec{name: "listener." + name, successor: "listener.simple." + name, age: 2}
})

func listenerSpecs(section string) []keySpec {
	return slices.Concat(specsOf(section, listenerKeys...),
		[]keySpec{{name: section + "retry.max-retries", successor: section + "retry.max-attempts", convert: retriesToAttempts, age: -1}},
		[]keySpec{{name: section + "transaction-size", successor: section + "batch-size", age: 1}},
		noEffect("retry.enabled retries in place, and retry.delays in the broker", flag, section+"retry.stateless"),
		noEffect("a stop finishes the messages that a listener holds, within shutdown-timeout", flag, section+"force-stop"),
		noEffect("a listener made with listener.Batch gets batches", flag, section+"consumer-batch-enabled"),
		noEffect(whyObservation, flag, section+"observation-enabled"),
	)
}

func confirmsToType(text string) (string, error) {
	on, err := value.Bool(text)
	if on {
		return "correlated", nil
	}
	return "none", err
}

func retriesToAttempts(text string) (string, error) {
	n, err := value.Int[int](text)
	if err != nil || n < 0 {
		return "", errors.New("must be a whole number from 0")
	}
	return strconv.Itoa(max(n, n+1)), nil
}

func entryList(name string) []keySpec { return []keySpec{{name: name, shape: entries}} }

var (
	rootSchema = newSchema(
		specsOf("", endpointKeys...), specsOf("", addressesKey), specsOf("", connectionKeys...),
		specsOf("ssl.", tlsKeys...), specsOf("ssl.", tlsFileKeys...), specsOf("template.", templateKeys...),
		listenerSpecs("listener.simple."), listenerSpecs("listener.direct."),
		entryList("listener.named"), entryList("topology.exchanges"), entryList("topology.queues"),
		renamedSpecs, bootOneSpecs, unusedSpecs,
	)
	namedSchema    = newSchema(specsOf("", namedKey), listenerSpecs(""), []keySpec{{name: "consumers-per-queue", successor: "concurrency"}})
	exchangeSchema = newSchema(specsOf("", exchangeKeys...), entryList("bindings"))
	queueSchema    = newSchema(specsOf("", queueKeys...), entryList("bindings"))
	bindingSchema  = newSchema(specsOf("", bindingKeys...), []keySpec{{name: "routing-key", successor: "key"}})
)

// schema is the keys of one mapping: the root, or an entry of a list.
type schema struct {
	specs    []*keySpec
	words    []string            // the folded names, which have no dots either
	byPath   map[uint64]*keySpec // by the hash of the path
	byWords  map[string]*keySpec // by folded name
	sections map[string]string   // canonical to proper name, for each key that has keys below it

	sectionWords map[string]bool // every folded segment but the last
	byLastWord   map[string][]*keySpec
}

func newSchema(groups ...[]keySpec) *schema {
	s := &schema{
		byPath: map[uint64]*keySpec{}, byWords: map[string]*keySpec{}, sections: map[string]string{},
		sectionWords: map[string]bool{}, byLastWord: map[string][]*keySpec{},
	}
	for _, f := range slices.Concat(groups...) {
		path := property.ParsePath(f.name)
		s.byLastWord[lastWord(f.name)] = append(s.byLastWord[lastWord(f.name)], &f)
		s.specs, s.words = append(s.specs, &f), append(s.words, property.Fold(f.name))
		s.byPath[path.Hash()], s.byWords[property.Fold(f.name)] = &f, &f
		for above := path.Parent(); above != ""; above = above.Parent() {
			s.sections[above.Canonical()], s.sectionWords[lastWord(above.String())] = above.String(), true
		}
	}
	return s
}

// match finds the longest key that path starts with, and its length in path.
func (s *schema) match(path property.Path, asWords bool) (*keySpec, int) {
	for path = path.Head(); path != ""; path = path.Parent() {
		f := s.byPath[path.Hash()]
		if asWords {
			f = s.byWords[property.Fold(path.String())]
		}
		if f != nil {
			return f, len(path)
		}
	}
	return nil, 0
}

// current follows f to the key that has replaced it.
func (s *schema) current(f *keySpec) *keySpec {
	for f.successor != "" {
		f = s.byWords[property.Fold(f.successor)]
	}
	return f
}
