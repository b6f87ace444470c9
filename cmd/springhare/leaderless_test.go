//go:build faults

package main

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
)

func TestAQuorumParkingQueueWithNoLeaderIsAnError(t *testing.T) {
	c := newTool(t, "")
	c.Declare("work.dlq", amqp.Table{"x-queue-type": "quorum"})
	c.park(3)
	member := func(verb string) {
		_, err := brokertest.Admin(t).Eval(t.Context(), fmt.Sprintf(
			`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<%q>>, queue, <<"work.dlq">>)), ok = ra:%s(quorum_queues, amqqueue:get_pid(Q))`, c.Vhost(), verb))
		require.NoError(t, err)
	}
	member("stop_server")
	r := c.run("parked", "list", "work")
	member("restart_server")
	assert.Equal(t, exitUnreachable, r.code, r.stdout)
	assert.Contains(t, r.stderr, "unavailable")
	c.AwaitReady("work.dlq", 3)
}
