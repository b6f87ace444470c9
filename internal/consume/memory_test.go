package consume

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
)

func TestMessagesWithoutAnIDDifferByWhatTheirSenderGaveThem(t *testing.T) {
	of := func(key string, headers amqp.Table) fingerprint {
		return fingerprintOf("work", &amqp.Delivery{Body: []byte("{}"), RoutingKey: key, Headers: headers})
	}
	first := of("a", amqp.Table{"tenant": "x"})
	assert.NotEqual(t, first, of("b", amqp.Table{"tenant": "x"}))
	assert.NotEqual(t, first, of("a", amqp.Table{"tenant": "y"}))
	assert.Equal(t, first, of("a", amqp.Table{"tenant": "x", "x-delivery-count": int64(2)}))
	assert.Equal(t, of("a", nil), of("a", amqp.Table{"x-acquired-count": int64(1)}))
}
