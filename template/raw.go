package template

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
)

// rawCloseTime is how long the broker gets to close a raw channel whose context has ended.
const rawCloseTime = time.Second / 2

// WithChannel lends fn a new raw channel, for whatever Springhare does not
// offer, and closes it afterwards. Raw channels have a connection of their own,
// so nothing done on one harms a send or a listener. They are amqp091's as it
// is, and do not recover.
//
// When the context ends the channel is closed, which ends the calls that fn is
// making on it. If the broker is not reading, as under a resource alarm, that
// takes closing the connection, and with it the other raw channels.
func (t *Template) WithChannel(ctx context.Context, fn func(*amqp.Channel) error) error {
	connect, cancel := context.WithTimeout(ctx, t.settings.SendTimeout)
	defer cancel()
	var channel *link.Channel
	err := link.WithinLimit(connect, t.transport.RawSession, func(s *link.Session) (err error) {
		channel, err = s.AwaitOpen(connect)
		return err
	})
	if err != nil {
		return err
	}

	var watcher task.Group
	returned := make(chan struct{})
	watcher.Go(func() {
		select {
		case <-returned:
			channel.Close(ctx)
		case <-ctx.Done():
			interrupt(channel, returned)
		}
	})
	defer watcher.Join()
	defer close(returned)

	if err = fn(channel.Raw); err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

// interrupt ends the calls on a channel, unless their caller returns first.
func interrupt(channel *link.Channel, returned <-chan struct{}) {
	if channel.Session.Blocked() {
		channel.Session.Cut()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), rawCloseTime)
	defer cancel()
	var closing task.Group
	defer closing.Join()
	closing.Go(func() { channel.Close(ctx) })
	select {
	case <-returned:
	case <-channel.Watch().Done():
	case <-ctx.Done():
		channel.Session.Cut()
	}
	cancel()
}
