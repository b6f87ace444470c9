package transport

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/wire"
)

func TestAStoppingForwarderHoldsUpNothingThatIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, deliveries := time.Now(), make(chan amqp.Delivery, 3)
		deliver := func(key string, after time.Duration) {
			deliveries <- amqp.Delivery{Headers: wire.Delayed(nil, key, began.Add(after))}
			synctest.Wait()
		}
		taking, stop := context.WithCancel(t.Context())
		forwarded, ended := map[string]time.Duration{}, make(chan time.Duration)
		go func() {
			inOrderOfDue(t.Context(), taking, deliveries, func(m dueMessage) { forwarded[m.key] = time.Since(began) })
			ended <- time.Since(began)
		}()
		deliver("held", 1200*time.Millisecond) // from a sender whose clock is ahead
		stop()
		synctest.Wait()
		deliver("sooner", 100*time.Millisecond)
		deliver("later", 1250*time.Millisecond)
		assert.Equal(t, 1200*time.Millisecond, <-ended)
		assert.Equal(t, map[string]time.Duration{"sooner": 100 * time.Millisecond, "held": 1200 * time.Millisecond}, forwarded)
	})
}
