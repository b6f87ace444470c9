package topology

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// A service cannot keep asking whether an exchange has delay queues yet, since the
// broker logs each miss as an error. So whoever declares a ready queue announces it,
// with a message in a short-lived queue. Deleting that "if empty" is the one way
// to ask for a queue that is silent while it is missing, and changes nothing while it is not.
const (
	announcementQueue = "springhare.delay-added"
	// AnnouncementTime is how long an announcement lasts.
	AnnouncementTime = 3 * time.Second
)

// Announce tells the services of the virtual host to look for new ready queues.
// That is for other processes, so a failure is no error.
func Announce(ctx context.Context, s *link.Session) {
	arguments := amqp.Table{"x-queue-type": string(config.Classic), "x-expires": AnnouncementTime.Milliseconds()}
	for range 3 {
		err := s.Call(ctx, func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclare(announcementQueue, true, false, false, false, arguments)
			if err == nil {
				err = ch.PublishWithContext(ctx, "", announcementQueue, false, false, amqp.Publishing{})
			}
			if err == nil {
				_, err = ch.QueueDeclarePassive(announcementQueue, false, false, false, false, nil)
			}
			return err
		})
		if wire.Code(err) != amqp.NotFound { // which says that someone asked while it was still empty
			return
		}
	}
}

// Announced reports whether [Announce] was called within the last AnnouncementTime.
func Announced(ctx context.Context, s *link.Session) (bool, error) {
	err := s.Call(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(announcementQueue, false, true, false)
		return err
	})
	if wire.Code(err) == amqp.PreconditionFailed {
		return true, nil
	}
	return false, err
}
