package observe

import (
	"strings"
	"sync"
)

const (
	// maxNames bounds the exchanges, and the listeners' queues, that have series of their own.
	maxNames = 200

	anonymous = "(anonymous)"
	other     = "(other)"
)

// name identifies an exchange, or a queue with its listener.
type name struct{ destination, listener string }

// stableName replaces a generated name, which is new in each process.
func stableName(name string) string {
	for _, prefix := range [...]string{"springhare.gen-", "spring.gen-", "amq.gen-"} {
		if strings.HasPrefix(name, prefix) {
			return anonymous
		}
	}
	return validText(name)
}

// validText repairs text, since AMQP carries any bytes and exporters only UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// catalogue keeps what is prepared once for each name. The names past maxNames share an entry.
type catalogue[E any] struct {
	build func(name) *E

	mu       sync.RWMutex
	entries  map[name]*E
	overflow *E
}

func (c *catalogue[E]) get(destination, listener string) *E {
	n := name{stableName(destination), stableName(listener)}
	c.mu.RLock()
	entry := c.find(n)
	c.mu.RUnlock()
	if entry != nil {
		return entry
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.find(n) != nil:
	case len(c.entries) == maxNames:
		c.overflow = c.build(name{other, other})
	case c.entries == nil:
		c.entries = map[name]*E{n: c.build(n)}
	default:
		c.entries[n] = c.build(n)
	}
	return c.find(n)
}

func (c *catalogue[E]) find(n name) *E {
	if entry := c.entries[n]; entry != nil {
		return entry
	}
	return c.overflow
}

// destination joins exchange, key and queue as the conventions for RabbitMQ name a span's destination.
func destination(exchange, key, queue string) string {
	if key == queue {
		queue = ""
	}
	joined := exchange
	for _, part := range [...]string{key, queue} {
		if joined == "" {
			joined = part
		} else if part != "" {
			joined += ":" + part
		}
	}
	if joined == "" {
		return defaultExchange
	}
	return joined
}

const defaultExchange = "amq.default"
