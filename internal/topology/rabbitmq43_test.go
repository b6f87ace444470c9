package topology_test

import (
	"slices"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/testapp"
)

func script(t *testing.T, version string) (*scripted.Server, *testapp.Broker) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{Version: version})
	return server, testapp.At(t, server.URL())
}

// hangUpOver closes the connection that declares one of the queues that match.
func hangUpOver(server *scripted.Server, match func(*scripted.Call) bool) {
	server.On(scripted.QueueDeclare, func(c *scripted.Call) {
		if !c.Passive && match(c) {
			c.Conn.Close(amqp.InternalError, "INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated.")
		} else {
			c.Agree()
		}
	})
}

func declared(server *scripted.Server) (queues []string) {
	for _, c := range server.Calls(scripted.QueueDeclare) {
		if !c.Passive {
			queues = append(queues, c.Queue)
		}
	}
	return queues
}

func transientAndShared(c *scripted.Call) bool { return !c.Durable && !c.Exclusive }

func TestATransientQueueRefusesTheStartOn43(t *testing.T) {
	for _, failFast := range []string{"true", "false"} {
		t.Run("fail-fast "+failFast, func(t *testing.T) {
			server, b := script(t, "4.3.5")
			hangUpOver(server, transientAndShared)
			err := startError(t, b, "topology.queues: [{name: cache, durable: false}, {name: work}]\nfail-fast: "+failFast)
			assert.ErrorContains(t, err, `declare queue "cache": from RabbitMQ 4.3 a queue must be durable or exclusive`)
			testapp.Until(t, func() bool { return slices.Contains(declared(server), "work") }, "the rest to be declared")
			assert.Zero(t, b.Log.Count("connection lost"))
		})
	}
}

func TestATransientQueueIsDeclaredOn43IfTheOperatorAllowsIt(t *testing.T) {
	server, b := script(t, "4.3.5")
	b.Start("topology.queues: [{name: cache, durable: false}]")
	testapp.Until(t, func() bool { return slices.Contains(declared(server), "cache") }, "the declaration")
}

func TestADeclarationAtRunTimeCostsNoConnectionOn43(t *testing.T) {
	server, b := script(t, "4.3.5")
	hangUpOver(server, transientAndShared)
	app := b.Start("")
	err := app.Template().Admin().Declare(t.Context(), config.Topology{Queues: []config.Queue{{Name: "cache", Transient: true}}})
	require.ErrorContains(t, err, `"cache"`)
	require.NoError(t, app.Template().Send(t.Context(), "", "work", 1))
	assert.Zero(t, b.Log.Count("connection lost"))
}

func TestAnUnforeseenHangUpCostsOneConnection(t *testing.T) {
	const settings = "topology.queues: [{name: odd}, {name: work}]"
	t.Run("and is reported by name", func(t *testing.T) {
		server, b := script(t, "4.2.5")
		hangUpOver(server, func(c *scripted.Call) bool { return c.Queue == "odd" })
		assert.ErrorContains(t, startError(t, b, settings), `declare queue "odd"`)
		assert.Equal(t, 1, b.Log.Count("connection lost"))
	})
	t.Run("and may pass", func(t *testing.T) {
		server, b := script(t, "4.2.5")
		var happened atomic.Bool
		hangUpOver(server, func(*scripted.Call) bool { return !happened.Swap(true) })
		b.Start(settings)
	})
}

// RabbitMQ 4.3.0 answers a passive declaration only for a user who may configure, and later ones for one with any permission.
func TestForbiddenQuestionsDoNotStopAStartOn43(t *testing.T) {
	server, b := script(t, "4.3.0")
	refuse := func(c *scripted.Call) {
		c.Channel.Close(amqp.AccessRefused, "ACCESS_REFUSED - configure access refused")
	}
	server.On(scripted.QueueDeclare, refuse)
	server.On(scripted.ExchangeDeclare, refuse)
	server.On(scripted.Consume, func(c *scripted.Call) {
		c.Channel.Close(amqp.PreconditionFailed, "PRECONDITION_FAILED - invalid arg 'x-stream-offset' of queue type rabbit_quorum_queue")
	})
	traits, _, err := prepare(t, b, "topology.queues: [{name: work, arguments: {x-dead-letter-exchange: dlx}}]")
	require.NoError(t, err)
	assert.True(t, traits.OwnDeadLetters)
	_, _, err = prepare(t, b, "topology.queues: [{name: work, type: quorum}]\nlistener.simple.retry.delays: [5s]")
	assert.NoError(t, err)
}
