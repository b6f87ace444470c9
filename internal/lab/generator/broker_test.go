package generator_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/wire"
)

// parkingQueues are where a message that was given up on may end.
var parkingQueues = []string{workQueue + ".dlq", deadQueue}

// prepareBroker does what the broker's operator and the owner of a foreign queue would.
func (r *run) prepareBroker() {
	r.vhost = fmt.Sprint("seed-", r.seed)
	r.url = r.node.URL() + r.vhost
	require.NoError(r.t, r.node.AddVhost(r.ctx, r.vhost))
	r.t.Cleanup(func() { assert.NoError(r.t, r.node.DeleteVhost(context.Background(), r.vhost)) })
	r.bare = testapp.At(r.t, r.url)

	r.applyPolicies()
	if r.foreign {
		r.bare.Declare(workQueue, r.foreignArguments())
		r.bare.Declare(deadQueue, nil)
		r.bare.Raw(func(ch *amqp.Channel) error { return ch.QueueBind(deadQueue, deadQueue, "amq.direct", false, nil) })
	}
	var url string
	r.servicePath, url = proxy.For(r.t, r.url)
	r.serviceYAML = testapp.At(r.t, url).YAML(r.listenerSettings() + r.addUser())
}

// collectParked moves the parked messages to the history.
func (r *run) collectParked() {
	conn, err := amqp.Dial(r.url)
	require.NoError(r.t, err)
	defer conn.Close()
	for _, queue := range parkingQueues {
		ch, err := conn.Channel()
		require.NoError(r.t, err)
		for {
			d, found, err := ch.Get(queue, true) // the queue need not exist
			if wire.Code(err) == amqp.InternalError {
				return // a quorum queue is still being created
			}
			require.False(r.t, conn.IsClosed(), "a message in %s cannot be read: %v", queue, err)
			if !found {
				break
			}
			r.recordParked(queue, &d)
		}
	}
}

var bodyID = regexp.MustCompile(`\{"id":(\d+)`)

// recordParked reads a parked message without the library's help. It may be compressed, and a producer batch.
func (r *run) recordParked(queue string, d *amqp.Delivery) {
	body := d.Body
	if strings.HasPrefix(d.ContentEncoding, "gzip") {
		inflated, err := gzip.NewReader(bytes.NewReader(body))
		require.NoError(r.t, err)
		body, err = io.ReadAll(inflated)
		require.NoError(r.t, err)
	}
	found := parkedCopy{queue: queue}
	if found.reason, _ = d.Headers["x-exception-message"].(string); found.reason == "" {
		found.reason = fmt.Sprint("by the broker, for ", d.Headers["x-last-death-reason"])
		found.overLimit = d.Headers["x-last-death-reason"] == "delivery_limit"
	}
	ids := bodyID.FindAllSubmatch(body, -1)
	if len(ids) == 0 || len(body) < len(ids)*r.padding {
		r.violate(5, "a message in %s has lost its body: %.100q", queue, body)
	}
	for _, match := range ids {
		id, err := strconv.Atoi(string(match[1]))
		require.NoError(r.t, err)
		r.locked(func() { r.messages[id].parked = append(r.messages[id].parked, found) })
	}
}

// leftInQueues returns the queues that hold a message which has yet to end.
func (r *run) leftInQueues() map[string]broker.Queue {
	names, err := r.node.QueueNames(r.t.Context(), r.vhost)
	require.NoError(r.t, err)
	left := map[string]broker.Queue{}
	for _, name := range names {
		if slices.Contains(parkingQueues, name) || strings.HasSuffix(name, ".crashes") || strings.Contains(name, ".member.") {
			continue
		}
		if q, err := r.node.Queue(r.t.Context(), r.vhost, name); err != nil || q.Ready+q.Unacked > 0 {
			left[name] = q
		}
	}
	return left
}
