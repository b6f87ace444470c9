package topology_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestALongQueueNameWorksOrIsRefusedWithItsCause(t *testing.T) {
	const (
		classic = "topology.queues: [{name: %s}]\nlistener.simple.retry.delays: [1ms]"
		quorum  = "topology.queues: [{name: %s, type: quorum}]"
		foreign = "dynamic: true # %s"
		typed   = "dynamic: false\ntopology.queues: [{name: %s, type: classic}]"
	)
	for _, c := range []struct {
		letter, settings string
		bytes            int // with the virtual host
		refusal          string
	}{
		{"я", foreign, 135, ""}, {"я", foreign, 136, "give its type"}, {"q", foreign, 200, "give its type"},
		{"я", typed, 200, ""}, {"я", classic, 200, ""}, {"я", quorum, 200, ""},
		{"я", classic, 201, "200 bytes"}, {"я", quorum, 255, "200 bytes"},
	} {
		t.Run(fmt.Sprint(c.letter, c.bytes), func(t *testing.T) {
			b := newBroker(t)
			size := c.bytes - len(b.Vhost())
			queue := strings.Repeat(c.letter, size/len(c.letter)) + strings.Repeat("x", size%len(c.letter))
			if c.settings == foreign || c.settings == typed {
				b.Declare(queue, nil)
			}
			app := b.Build(b.Config(fmt.Sprintf(c.settings, queue)))
			require.NoError(t, app.Listen(listener.Handle(queue, func(context.Context, *listener.Message[int]) error { return errors.New("no") })))
			if err := app.Start(testapp.Context(t)); c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
			} else {
				require.NoError(t, err)
			}
			if c.settings == classic && c.refusal == "" { // which lacks all the queues that Springhare adds
				b.Fill(queue, 1)
				b.Take(queue+".dlq", 1)
			}
			assert.Zero(t, b.Log.Count("connection lost"))
		})
	}
}

func TestAQuorumQueueOfFormat1IsUsedWhateverItsName(t *testing.T) {
	t.Parallel()
	for _, bytes := range []int{30, 100, 130} { // with the virtual host
		b := testapp.New(t)
		size := bytes - len(b.Vhost())
		queue := strings.Repeat("я", size/2) + strings.Repeat("x", size%2)
		b.Declare(queue, amqp.Table{
			"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue + ".dlq",
			"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		})
		b.Start(fmt.Sprintf("topology.queues: [{name: %s, type: quorum}]", queue))
		assert.Zero(t, b.Log.Count("connection lost"))
	}
}
