package listener

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/wire"
)

const (
	maxWindow = 65535 // basic.qos has 16 bits
	// With acknowledge-mode none, prefetch does not throttle: the broker deals
	// messages out evenly. The window is there only to bound memory.
	leastWindowForNone = 250
)

// member is a listener that a container has accepted, with its settings resolved.
type member struct {
	Listener
	*commons
	settings  config.Listener
	window    int // with prefetch: auto, the least
	arguments amqp.Table
	chain     Handler
	// reusesDecoded is false if middleware could change a body after OrderBy has decoded it.
	reusesDecoded bool
	log           *slog.Logger
	throttle      *logs.Throttle

	current atomic.Pointer[run] // nil unless started
	paused  atomic.Bool
}

func newMember(l Listener, shared *commons) (*member, error) {
	if l.handle == nil {
		return nil, errors.New("a listener must come from Handle, Reply, Batch or Switch")
	}
	m := &member{Listener: l, commons: shared}
	if err := m.resolve(); err != nil {
		return nil, fmt.Errorf("listener %q: %w", cmp.Or(m.name, l.queues[0]), err)
	}
	m.log = m.parts.Log.With("listener", m.name)
	m.throttle = logs.NewThrottle(m.log)
	m.paused.Store(!m.settings.AutoStartup)

	middleware := slices.Concat(m.parts.Middleware, l.middleware)
	m.chain, m.reusesDecoded = l.handle, len(middleware) == 0
	for _, wrap := range slices.Backward(middleware) {
		m.chain = wrap(m.chain)
	}
	return m, nil
}

func (m *member) resolve() (err error) {
	if m.err != nil {
		return m.err
	}
	m.queues = slices.Clone(m.queues)
	for i, queue := range m.queues {
		if m.queues[i], err = m.parts.Config.Resolve(queue); err != nil {
			return err
		}
		if m.queues[i] == "" {
			return errors.New("its queue has no name")
		}
		if err := wire.CheckName("queue", m.queues[i]); err != nil {
			return err
		}
	}
	m.name = cmp.Or(m.name, m.queues[0])
	if m.settings, err = friend.Of[config.Config]().ListenerFor(m.parts.Config, m.name, m.changes...); err != nil {
		return err
	}
	if m.parts.SkipPauses {
		m.settings.RateLimit, m.settings.Breaker.ProbeInterval = 0, 0
	}
	if m.arguments, err = wire.Table(m.settings.ConsumerArguments); err != nil {
		return fmt.Errorf("consumer-arguments: %w", err)
	}
	if priority := m.settings.ConsumerPriority; priority != 0 {
		if m.arguments == nil {
			m.arguments = amqp.Table{}
		}
		m.arguments["x-priority"] = int64(priority)
	}

	for _, queue := range m.declares {
		if !slices.Contains(m.queues, queue.Name) {
			return fmt.Errorf("it declares the queue %q, and does not listen to it", queue.Name)
		}
	}
	if err := m.parts.Topology.Add(config.Topology{Queues: m.declares}); err != nil {
		return err
	}

	m.window = max(m.settings.Concurrency*m.settings.Prefetch, m.mostWorkers()*m.batchSize())
	if m.settings.AcknowledgeMode == config.AcknowledgeNone {
		m.window = max(m.window, leastWindowForNone)
	}
	m.window = min(m.window, maxWindow)
	return m.check()
}

func (m *member) check() error {
	if m.order != nil && m.order.bodyType != m.bodyType && m.order.bodyType != reflect.TypeFor[[]byte]() {
		return fmt.Errorf("OrderBy takes a Message[%s], and the handler a Message[%s]", m.order.bodyType, m.bodyType)
	}
	if m.replyTo != nil && !m.replies {
		return errors.New("SendTo is for a listener that replies")
	}
	if m.settings.Prefetch != config.PrefetchAuto {
		return nil
	}
	const why = "prefetch: auto resubscribes to resize its window, which would break %s; give prefetch a number"
	switch {
	case m.order != nil:
		return fmt.Errorf(why, "OrderBy")
	case m.settings.Exclusive:
		return fmt.Errorf(why, "an exclusive consumer")
	case slices.ContainsFunc(m.queues, func(q string) bool { return m.parts.Topology.Traits(q).SingleActive }):
		return fmt.Errorf(why, "the order of a single active consumer")
	}
	return nil
}

func (m *member) mostWorkers() int { return max(m.settings.Concurrency, m.settings.MaxConcurrency) }

func (m *member) batchSize() int {
	if m.batch {
		return min(m.settings.BatchSize, maxWindow)
	}
	return 1
}

// temporary reports whether a queue of the listener would go with its consumer.
func (m *member) temporary() bool {
	return slices.ContainsFunc(m.queues, func(q string) bool { return m.parts.Topology.Traits(q).Temporary })
}
