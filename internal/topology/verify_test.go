package topology_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/topology"
)

// prepare does for the queue work what a service with these settings does at its start.
func prepare(t *testing.T, b *testapp.Broker, settings string) (topology.Traits, []string, error) {
	cfg, s := b.Config(settings), connect(t, b)
	registry := topology.NewRegistry(cfg.Dynamic)
	require.NoError(t, registry.Add(cfg.Topology))
	require.NoError(t, registry.Shared().Declare(t.Context(), s))
	warnings, err := registry.Prepare(t.Context(), s, topology.Listening{Queue: "work", Settings: &cfg.Listener})
	return registry.Traits("work"), warnings, err
}

func TestPrepareAddsNoQueueThatCanWait(t *testing.T) {
	b := newBroker(t)
	b.Declare("work", quorum)
	traits, warnings, err := prepare(t, b, "dynamic: false")
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, topology.Traits{Quorum: true}, traits)
	assert.Equal(t, -1, b.Ready("work.dlq"))

	_, _, err = prepare(t, b, "listener.simple.retry.delays: [5s]")
	require.NoError(t, err)
	assert.Zero(t, b.Ready("work.retry.5s"))
}

func TestPrepareListsAllThatIsMissing(t *testing.T) {
	b := newBroker(t)
	b.Declare("work", nil)
	const settings = "listener.simple.retry.delays: [5s, 1m]"
	_, _, err := prepare(t, b.As("", "", "^work"), settings)
	require.EqualError(t, err, `cannot listen safely:
  - the queue "work.dlq" does not exist, and this service may not declare it
  - the user has no write permission on "amq.default"
  - the queue "work.retry.5s" does not exist, and this service may not declare it
  - the queue "work.retry.1m" does not exist, and this service may not declare it
  The broker's operator provides queues and permissions with these commands. They replace the user's
  permissions, so add --listen and --send for all else that the service does outside its topology:
    springhare topology export --listen work --retry-delay 5s --retry-delay 1m > definitions.json
    rabbitmqctl import_definitions definitions.json
  If the queue has a dead-letter exchange, set recoverer: reject instead, which needs no parking queue.`)
	assert.False(t, topology.Pending(err))

	writer := b.As("", "amq.default", "^work")
	_, _, err = prepare(t, writer, settings)
	require.ErrorContains(t, err, "springhare topology apply --listen work")
	assert.True(t, topology.Pending(err))

	for _, name := range []string{"work.dlq", "work.retry.5s", "work.retry.1m"} {
		b.Declare(name, nil)
	}
	_, _, err = prepare(t, writer, settings)
	assert.NoError(t, err)
}

func TestPrepareAsksNothingOfAListenerThatDoesNotPark(t *testing.T) {
	b := newBroker(t)
	b.Declare("work", nil)
	reader := b.As("", "", "^work$")
	for _, settings := range []string{
		"listener.simple.recoverer: reject",
		"listener.simple.acknowledge-mode: none",
		"topology.queues: [{name: work, arguments: {x-dead-letter-exchange: amq.fanout}}]",
	} {
		_, _, err := prepare(t, reader, settings)
		assert.NoError(t, err, settings)
	}
}

func TestPrepareFindsAMissingDeadLetterExchange(t *testing.T) {
	for name, arguments := range map[string]string{
		"exchange": "{x-dead-letter-exchange: absent}",
		"queue":    `{x-dead-letter-exchange: "", x-dead-letter-routing-key: absent}`,
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t)
			settings := "topology.queues: [{name: work, arguments: " + arguments + "}]\n"
			traits, warnings, err := prepare(t, b, settings)
			require.NoError(t, err)
			assert.Equal(t, topology.Traits{Declared: true, NamesDeadLetters: true}, traits)
			require.Len(t, warnings, 1)
			assert.Contains(t, warnings[0], name+` "absent" does not exist`)

			_, _, err = prepare(t, b, settings+"listener.simple.recoverer: reject")
			assert.ErrorContains(t, err, name+` "absent" does not exist`)
		})
	}
}

func TestPrepareRefusesAQueueThatCannotDoWhatIsAsked(t *testing.T) {
	for want, c := range map[string]struct{ kind, settings string }{
		"it is a stream":         {"stream", ""},
		"ignores the listener's": {"quorum", "listener.simple.exclusive: true"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			b := newBroker(t)
			b.Declare("work", amqp.Table{"x-queue-type": c.kind})
			_, _, err := prepare(t, b, c.settings)
			require.ErrorContains(t, err, want)
			assert.False(t, topology.Pending(err))
		})
	}
}
