package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/friend"
	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/wire"
)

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
	l.warnOfCode()
	return l, nil
}

// warnOfCode logs the guarantees that the listener gives up in code. The application logs those of the configuration.
func (l *listener) warnOfCode() {
	with, without := config.Default(), config.Default()
	with.Listener = l.settings
	without.Listener, _ = friend.Of[config.Config]().ListenerFor(l.Config, l.Name) // They need not be valid on their own.
	for _, warning := range with.Warnings() {
		if !slices.Contains(without.Warnings(), warning) {
			l.log.Warn("a setting gives up a guarantee", "setting", "listener.Settings: "+warning)
		}
	}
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
	var ctx context.Context
	if own := c.logContext.Load(); own != nil {
		ctx = context.WithoutCancel(*own)
	} else { // the handler has not had it
		ctx = l.InTrace(context.Background(), c.Raw().Headers)
	}
	l.throttle.LogContext(ctx, level, msg, err, append(attrs,
		slog.String("queue", c.Queue()), slog.String("message_id", c.Raw().MessageId), slog.Int("attempt", c.Attempt))...)
}
