package topology_test

import (
	"context"
	"log/slog"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/testapp"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var quorum = amqp.Table{"x-queue-type": "quorum"}

func newBroker(t *testing.T) *testapp.Broker {
	t.Parallel()
	return testapp.New(t)
}

// connect returns a session that has declared nothing.
func connect(t *testing.T, b *testapp.Broker) *link.Session {
	l := link.New(link.Options{
		Config: b.Config(""), Log: slog.New(slog.DiscardHandler), Prepare: func(context.Context, *link.Session) error { return nil },
	})
	t.Cleanup(func() { l.Close(context.Background()) })
	s, err := l.Session(testapp.Context(t))
	require.NoError(t, err)
	return s
}
