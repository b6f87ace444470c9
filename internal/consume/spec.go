// Package consume runs listeners: it subscribes, calls handlers and settles messages.
//
// A [Container] holds each listener's desired state. A run is one listener from
// a start to a stop, and a message passes through its parts in this order:
//
//	source, subscription  keep a consumer on one queue, with the window that sizer chooses
//	admission             unpacks producer batches, and sets aside what must not start
//	backlog               holds the jobs that wait, and lets out one for each key
//	pool                  calls the handler, at the rate that pacer allows
//	settler               does what the policy says after a failure
//	acker                 tells the broker
package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/wire"
)

// Spec describes a listener. Its functions may panic.
type Spec struct {
	// Name defaults to the first of Queues, which may hold placeholders.
	Name     string
	Queues   []string
	Declares []config.Queue
	Settings []func(*config.Listener)
	// Batch lets Handle have more than one call at a time.
	Batch  bool
	Handle func(ctx context.Context, calls []*Call) error

	// The rest is optional. Key asks for order among the messages with one key.
	Key func(*Call) string
	// ByOrderKey asks for the same by the sender's key, as a partitioned queue does.
	ByOrderKey bool
	// Recover takes the place of parking, unless it returns a [Reject].
	Recover func(ctx context.Context, c *Call, cause error) error
	// GaveUp is told of a message that will not be tried again.
	GaveUp func(ctx context.Context, c *Call, cause error) error
	OnIdle func(ctx context.Context, listener string, idle time.Duration)
}

// Event is what became of a message after one attempt.
type Event struct {
	Call    *Call
	Outcome Outcome
	Cause   error
	// Delay is how long the broker holds a message whose outcome is [Delayed].
	Delay time.Duration
}

// Environment is what the listeners of one application run in.
type Environment struct {
	deps.Shared
	// Observers hear of each event just before the broker does. They must not block.
	Observers []func(Event)
	// Until is the clock of every pause that the settings ask for, and is normally [time.Until].
	Until func(time.Time) time.Duration
}

// listener is a Spec with its names and settings resolved. It does not change.
type listener struct {
	Spec
	*Environment
	settings  config.Listener
	arguments amqp.Table
	log       *slog.Logger
	throttle  *logs.Throttle
}

func resolve(spec Spec, env *Environment) (*listener, error) {
	l := &listener{Spec: spec, Environment: env}
	err := l.resolveQueues()
	if err == nil {
		err = l.resolveSettings()
	}
	if err == nil {
		err = env.Topology.Add(config.Topology{Queues: l.Declares})
	}
	if err != nil {
		return nil, fmt.Errorf("listener %q: %w", cmp.Or(l.Name, spec.Queues[0]), err)
	}
	l.ByOrderKey = l.ByOrderKey || slices.ContainsFunc(l.Queues, func(q string) bool { return env.Topology.PartitionExchange(q) != "" })
	l.log = env.Log.With("listener", l.Name)
	l.throttle = logs.NewThrottle(l.log)
	return l, nil
}

func (l *listener) resolveQueues() (err error) {
	l.Queues = slices.Clone(l.Queues)
	for i, queue := range l.Queues {
		if l.Queues[i], err = l.Config.Resolve(queue); err != nil {
			return err
		}
		if l.Queues[i] == "" {
			return errors.New("its queue has no name")
		}
		if err := wire.CheckName("queue", l.Queues[i]); err != nil {
			return err
		}
	}
	l.Name = cmp.Or(l.Name, l.Queues[0])
	for _, queue := range l.Declares {
		if !slices.Contains(l.Queues, queue.Name) {
			return fmt.Errorf("it declares the queue %q, and does not listen to it", queue.Name)
		}
	}
	return nil
}

func (l *listener) resolveSettings() (err error) {
	if l.settings, err = friend.Of[config.Config]().ListenerFor(l.Config, l.Name, l.Settings...); err != nil {
		return err
	}
	if l.arguments, err = wire.Table(l.settings.ConsumerArguments); err != nil {
		return fmt.Errorf("consumer-arguments: %w", err)
	}
	if given, ok := wire.Int(l.arguments[argPriority]); ok && l.settings.ConsumerPriority == 0 {
		l.settings.ConsumerPriority = int(given)
	}
	return nil
}

func (l *listener) ordered() bool { return l.Key != nil || l.ByOrderKey }

func (l *listener) workers() int { return max(l.settings.Concurrency, l.settings.MaxConcurrency) }

func (l *listener) batchSize() int {
	if l.Batch {
		return l.settings.BatchSize
	}
	return 1
}

// capacity returns how many messages the workers can handle at once.
func (l *listener) capacity() int { return min(l.workers()*l.batchSize(), maxWindow) }

// temporary reports whether a queue of the listener would go with its consumer.
func (l *listener) temporary() bool {
	return slices.ContainsFunc(l.Queues, func(q string) bool { return l.Topology.Traits(q).Vanishes })
}

func (l *listener) observe(e Event) {
	for _, observer := range l.Observers {
		observer(e)
	}
}

// report logs something about one attempt at a message.
func (l *listener) report(level slog.Level, msg string, c *Call, err error, attrs ...slog.Attr) {
	if stack := stackOf(err); stack != "" {
		attrs = append(attrs, slog.String("stack", stack))
	}
	ctx := context.Background()
	if own := c.logContext.Load(); own != nil {
		ctx = context.WithoutCancel(*own)
	}
	l.throttle.LogContext(ctx, level, msg, err, append(attrs,
		slog.String("queue", c.Queue()), slog.String("message_id", c.Raw().MessageId), slog.Int("attempt", c.Attempt))...)
}
