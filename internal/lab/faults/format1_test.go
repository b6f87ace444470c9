package faults_test

import (
	"context"
	"maps"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

// What this file stores is format 1, as the first release wrote it. Its names,
// values and types are spelt out, so that they cannot follow the library's.

func format1DeadLetters(to string, more amqp.Table) amqp.Table {
	arguments := amqp.Table{
		"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": to,
		"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
	}
	maps.Copy(arguments, more)
	return arguments
}

// declareFormat1 declares "work" with its parking queue, and retry queues for 1s and 200ms.
func (s *scenario) declareFormat1(work string) {
	if work == quorum {
		s.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(-1)})
		s.Declare("work", format1DeadLetters("work.dlq", nil))
	} else {
		s.Declare("work.dlq", nil)
		s.Declare("work", nil)
	}
	s.Declare("work.retry.1s", format1DeadLetters("work", amqp.Table{"x-message-ttl": int64(1000)}))
	s.Declare("work.retry.200ms", format1DeadLetters("work", amqp.Table{"x-message-ttl": int64(200)}))
}

var sentAt = time.Unix(1_790_000_000, 0)

func format1Copy(id int, headers amqp.Table) amqp.Publishing {
	headers["tenant"] = "acme"
	return amqp.Publishing{
		Headers: headers, ContentType: "application/json", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "thread",
		MessageId: "id-" + strconv.Itoa(id), Timestamp: sentAt, Type: "order", AppId: "shop", Body: []byte(strconv.Itoa(id)),
	}
}

// format1Returned is a retrying or renewed message.
func format1Returned(id, attempts int) amqp.Publishing {
	return format1Copy(id, amqp.Table{
		"x-springhare-exchange": "shop", "x-springhare-routing-key": "order.created", "x-springhare-attempts": int64(attempts),
	})
}

func format1Parked(id int) amqp.Publishing {
	return format1Copy(id, amqp.Table{
		"x-original-exchange": "shop", "x-original-routingKey": "order.created", "x-springhare-parked-at": sentAt,
		"x-springhare-parked-attempts": int64(15), "x-exception-message": "boom", "x-exception-stacktrace": "boom, at length",
	})
}

// seenCall is what a handler was told.
type seenCall struct {
	id, attempt                                              int
	exchange, key, messageID, correlation, kind, app, tenant string
	priority                                                 uint8
	timestamp                                                int64
}

func seen(m *number) seenCall {
	tenant, _ := m.Headers["tenant"].(string)
	return seenCall{m.Body, m.Attempt, m.Exchange, m.RoutingKey, m.MessageID, m.CorrelationID, m.Type, m.AppID, tenant, m.Priority, m.Timestamp.Unix()}
}

func whole(id, attempt int) seenCall {
	return seenCall{id, attempt, "shop", "order.created", "id-" + strconv.Itoa(id), "thread", "order", "shop", "acme", 3, sentAt.Unix()}
}

// failAll starts a listener that fails every message, and returns its calls and what is parked once n are.
func (s *scenario) failAll(settings string, n int) (calls []seenCall, parked map[string]amqp.Delivery) {
	var all record[seenCall]
	s.Start(settings, s.worker(func(_ context.Context, m *number) error {
		all.add(seen(m))
		assert.NotContains(s.t, m.Headers, "x-springhare-attempts")
		return errBoom
	}))
	parked = map[string]amqp.Delivery{}
	for _, d := range s.Take("work.dlq", n) {
		parked[string(d.Body)] = d
		assert.Subset(s.t, d.Headers, amqp.Table{"x-original-exchange": "shop", "x-original-routingKey": "order.created", "tenant": "acme"})
	}
	return all.all(), parked
}

func TestFormat1RetriesGoOnWhereTheyWere(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		s.declareFormat1(work)
		s.Publish("work.retry.200ms", format1Returned(1, 1))
		s.Publish("work.retry.1s", format1Returned(2, 2))
		s.Publish("work.dlq", format1Parked(3))

		calls, parked := s.failAll(work+"listener.simple.retry.delays: [200ms, 1s]", 3)
		assert.ElementsMatch(t, []seenCall{whole(1, 2), whole(1, 3), whole(2, 3)}, calls)
		assert.EqualValues(t, 3, parked["1"].Headers["x-springhare-parked-attempts"])
		assert.EqualValues(t, 3, parked["2"].Headers["x-springhare-parked-attempts"])
		assert.Subset(t, parked["3"].Headers, format1Parked(3).Headers)
	})
}

// The settings no longer have retry.delays, and a long pause goes through a queue that the release declared.
func TestFormat1RenewedMessageKeepsItsAttempts(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		s.declareFormat1(work)
		s.Publish("work", format1Returned(1, 15))
		s.Publish("work.retry.200ms", format1Returned(2, 15))

		calls, _ := s.failAll(work+"listener.simple: {max-deliveries: 17, max-requeue-delay: 1500ms}", 2)
		assert.ElementsMatch(t, []seenCall{whole(1, 16), whole(1, 17), whole(2, 16), whole(2, 17)}, calls)
	})
}

func TestFormat1ParkedMessageIsRead(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s := newScenario(t)
		s.declareFormat1(work)
		s.Publish("work.dlq", format1Parked(1))
		app := s.Start(work)
		testapp.Until(t, func() bool {
			found, err := template.Receive(t.Context(), app.Template(), "work.dlq", func(_ context.Context, m *template.Received[int]) error {
				assert.Equal(t, 1, m.Body)
				assert.Equal(t, "id-1", m.MessageID)
				assert.Subset(t, m.Headers, map[string]any(format1Parked(1).Headers))
				return nil
			})
			require.NoError(t, err)
			return found
		}, "the parked message")
	})
}
