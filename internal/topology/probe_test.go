package topology_test

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

func TestTypeOfTakesNoMessage(t *testing.T) {
	b := newBroker(t)
	s := connect(t, b.As("", "", ".*"))
	for _, kind := range []config.QueueType{config.Classic, config.Quorum, topology.Stream} {
		name := string(kind)
		b.Declare(name, amqp.Table{"x-queue-type": name})
		b.Fill(name, 1)
		got, err := topology.TypeOf(t.Context(), s, name)
		require.NoError(t, err)
		assert.Equal(t, kind, got)
		if kind != topology.Stream {
			assert.False(t, b.Take(name, 1)[0].Redelivered)
		}
	}
	_, err := topology.TypeOf(t.Context(), s, "absent")
	assert.ErrorIs(t, err, wire.ErrNoQueue)
}

func TestMayWrite(t *testing.T) {
	b := newBroker(t)
	for pattern, want := range map[string]map[string]bool{
		"^amq\\.default$": {"": true, topology.DefaultExchange: true, "amq.topic": false},
		"topic":           {"": false, "amq.topic": true, "absent.topic": true},
	} {
		s := connect(t, b.As("", pattern, ""))
		for exchange, allowed := range want {
			got, err := topology.MayWrite(t.Context(), s, exchange)
			require.NoError(t, err)
			assert.Equal(t, allowed, got, "%q with %s", exchange, pattern)
		}
	}
}

func TestNotFoundIsToldApart(t *testing.T) {
	for text, want := range map[string]error{
		"no queue 'a' in vhost '/'":    wire.ErrNoQueue,
		"no exchange 'a' in vhost '/'": wire.ErrNoExchange,
		"home node 'rabbit@b' of durable queue 'a' in vhost '/' is down or inaccessible": topology.ErrUnavailable,
		"queue 'a' in vhost '/' process is stopped by supervisor":                        topology.ErrUnavailable,
	} {
		err := topology.Missing(&amqp.Error{Code: amqp.NotFound, Reason: "NOT_FOUND - " + text, Server: true, Recover: true})
		for _, kind := range []error{wire.ErrNoQueue, wire.ErrNoExchange, topology.ErrUnavailable} {
			assert.Equal(t, errors.Is(want, kind), errors.Is(err, kind), text)
		}
		assert.True(t, topology.Pending(err))
	}
}
