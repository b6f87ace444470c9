package haretest

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/transport"
)

var errEndless = errors.New("the test kit took back a message that would be retried for ever")

// subscription is a listener's consumer on the kit. It has no prefetch window,
// so that kept messages hold up no later one.
type subscription struct {
	kit         *Kit
	queue, name string
	mode        config.AcknowledgeMode
	life        context.Context
	end         context.CancelCauseFunc
	// active ends with life, and with a cancel.
	active context.Context
	stop   context.CancelFunc
	// dropped is true from a drop until the listener subscribes again. The kit's lock guards it.
	dropped bool
	rounds  chan []amqp.Delivery
}

func (s standIn) Subscribe(_ context.Context, c transport.Consumer) (transport.Subscription, error) {
	k := s.kit
	sub := &subscription{kit: k, queue: c.Queue, name: c.Name, rounds: make(chan []amqp.Delivery)}
	sub.mode = c.Settings.AcknowledgeMode
	sub.life, sub.end = context.WithCancelCause(context.Background())
	sub.active, sub.stop = context.WithCancel(sub.life)
	k.change(func() {
		k.subscriptions = slices.DeleteFunc(k.subscriptions, func(old *subscription) bool {
			return old.active.Err() != nil && old.queue == sub.queue && old.name == sub.name
		})
		k.subscriptions = append(k.subscriptions, sub)
	})
	return sub, nil
}

// consumer returns the latest subscription of the queue's first listener by name, or nil.
func (k *Kit) consumer(queue string) (chosen *subscription) {
	for _, s := range k.subscriptions {
		if s.queue == queue && s.active.Err() == nil && (chosen == nil || s.name <= chosen.name) {
			chosen = s
		}
	}
	return chosen
}

// queues returns those that have a consumer.
func (k *Kit) queues() (names []string) {
	for _, s := range k.subscriptions {
		if s.active.Err() == nil {
			names = append(names, s.queue)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// resubscribing reports whether a listener of the queue is on its way back after a drop.
func (k *Kit) resubscribing(queue string) bool {
	return !k.closed && slices.ContainsFunc(k.subscriptions, func(s *subscription) bool { return s.dropped && s.queue == queue })
}

// deliver hands over a round.
func (s *subscription) deliver(ctx context.Context, round []amqp.Delivery) {
	select {
	case s.rounds <- round:
	case <-s.active.Done(): // Close takes it back
	case <-ctx.Done():
	}
}

func (s *subscription) Deliveries() iter.Seq[[]amqp.Delivery] {
	return func(yield func([]amqp.Delivery) bool) {
		for {
			select {
			case round := <-s.rounds:
				if !yield(round) {
					return
				}
			case <-s.active.Done():
				return
			}
		}
	}
}

// drop closes the channel under the listener, which then calls Close and subscribes again.
func (s *subscription) drop() {
	s.dropped = true
	s.end(errEndless)
}

func (s *subscription) Window() int              { return transport.NoWindow }
func (s *subscription) Life() context.Context    { return s.life }
func (s *subscription) RoundTrip() time.Duration { return time.Millisecond }

func (s *subscription) Outranked() {}

// Settle looks only for messages that were not started. The kit has heard of the others as an observer.
func (s *subscription) Settle(settlements []transport.Settlement) {
	s.kit.change(func() {
		for _, settlement := range settlements {
			if m := s.kit.delivered[settlement.Tag]; m != nil && settlement.Verdict == transport.HandBack {
				m.requeue()
			}
		}
	})
}

func (s *subscription) Cancel(context.Context) { s.stop() }

func (s *subscription) Close(context.Context) {
	s.end(amqp.ErrClosed)
	s.kit.change(func() {
		for _, m := range s.kit.delivered {
			if m.sub == s {
				m.requeue()
			}
		}
	})
}
