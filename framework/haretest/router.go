package haretest

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// builtInExchanges are the types of those that every virtual host has.
var builtInExchanges = map[string]string{
	"amq.direct": amqp.ExchangeDirect, "amq.topic": amqp.ExchangeTopic, "amq.fanout": amqp.ExchangeFanout,
	"amq.headers": amqp.ExchangeHeaders, "amq.match": amqp.ExchangeHeaders,
}

// router finds the queues that a message reaches, as the broker would.
type router struct {
	config.Topology
	// unlisted are queues that exist even if the topology lacks them: those with a listener, and parking queues in use.
	unlisted []string
}

func (r router) queue(name string) (config.Queue, bool) {
	if i := slices.IndexFunc(r.Queues, func(q config.Queue) bool { return q.Name == name }); i >= 0 {
		return r.Queues[i], true
	}
	return config.Queue{}, slices.Contains(r.unlisted, name)
}

// exchange also knows one that a binding names and the topology does not describe, but not its type.
func (r router) exchange(name string) (config.Exchange, bool) {
	if i := slices.IndexFunc(r.Exchanges, func(e config.Exchange) bool { return e.Name == name }); i >= 0 {
		e := r.Exchanges[i]
		e.Type = cmp.Or(builtInExchanges[name], e.Type, amqp.ExchangeDirect)
		return e, true
	}
	from := func(b config.Binding) bool { return b.Exchange == name }
	return config.Exchange{Name: name, Type: builtInExchanges[name]}, name == "" || builtInExchanges[name] != "" ||
		slices.ContainsFunc(r.Queues, func(q config.Queue) bool { return slices.ContainsFunc(q.Bindings, from) }) ||
		slices.ContainsFunc(r.Exchanges, func(e config.Exchange) bool { return slices.ContainsFunc(e.Bindings, from) })
}

// route returns each queue once. It fails with ErrUnroutable if there is none.
func (r router) route(d *amqp.Delivery) ([]string, error) {
	if _, ok := r.exchange(d.Exchange); !ok {
		return nil, fmt.Errorf("%w: the topology has no exchange %q", wire.ErrNoExchange, d.Exchange)
	}
	keys := []string{d.RoutingKey}
	for _, header := range []string{"CC", "BCC"} {
		more, _ := d.Headers[header].([]any)
		for _, key := range more {
			keys = append(keys, fmt.Sprint(key))
		}
	}
	var queues []string
	for next, i := []string{d.Exchange}, 0; i < len(next); i++ { // The list grows as exchanges pass the message on.
		toQueues, toExchanges, err := r.step(next[i], keys, d.Headers)
		if err != nil {
			return nil, err
		}
		queues = append(queues, toQueues...)
		next = append(next, slices.DeleteFunc(toExchanges, func(name string) bool { return slices.Contains(next, name) })...)
	}
	if len(queues) == 0 {
		return nil, wire.ErrUnroutable
	}
	slices.Sort(queues)
	return slices.Compact(queues), nil
}

// step returns where one exchange sends a message.
func (r router) step(name string, keys []string, headers amqp.Table) (queues, exchanges []string, err error) {
	if name == "" {
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { _, ok := r.queue(key); return !ok }), nil, nil
	}
	e, _ := r.exchange(name)
	matches := func(b config.Binding) bool {
		if b.Exchange != name {
			return false
		}
		switch e.Type {
		case amqp.ExchangeFanout:
			return true
		case amqp.ExchangeDirect:
			return slices.Contains(keys, b.Key)
		case amqp.ExchangeTopic:
			return slices.ContainsFunc(keys, func(key string) bool { return topicMatches(words(b.Key), words(key)) })
		case amqp.ExchangeHeaders:
			return headersMatch(b.Arguments, headers)
		}
		err = fmt.Errorf("%w: the kit routes only by exchanges that the topology lists as direct, topic, fanout or headers, and %q is not one", wire.ErrRefused, name)
		return false
	}
	for _, q := range r.Queues {
		if slices.ContainsFunc(q.Bindings, matches) {
			queues = append(queues, q.Name)
		}
	}
	for _, to := range r.Exchanges {
		if slices.ContainsFunc(to.Bindings, matches) {
			exchanges = append(exchanges, to.Name)
		}
	}
	if alternate, ok := e.Arguments["alternate-exchange"].(string); ok && len(queues)+len(exchanges) == 0 {
		exchanges = []string{alternate}
	}
	return queues, exchanges, err
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// topicMatches takes * for one word of a key, and # for any number.
func topicMatches(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return topicMatches(pattern[1:], key) || len(key) > 0 && topicMatches(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && topicMatches(pattern[1:], key[1:])
}

func headersMatch(arguments map[string]any, headers amqp.Table) bool {
	mode, _ := arguments["x-match"].(string)
	all, some := true, false
	for name, want := range arguments {
		if name == "x-match" || strings.HasPrefix(name, "x-") && !strings.HasSuffix(mode, "-with-x") {
			continue
		}
		got, present := headers[name]
		matches := present && (want == nil || sameValue(want, got))
		all, some = all && matches, some || matches
	}
	if strings.HasPrefix(mode, "any") {
		return some
	}
	return all
}

// sameValue ignores the width of integers, as the broker does.
func sameValue(a, b any) bool {
	x, aIsInt := wire.Int(a)
	y, bIsInt := wire.Int(b)
	return aIsInt && bIsInt && x == y || reflect.DeepEqual(a, b)
}
