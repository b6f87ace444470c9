package generator_test

import (
	"encoding/json"
	"log/slog"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

// startSender starts the application that sends, which also declares the topology.
func (r *run) startSender() {
	var url string
	r.senderPath, url = proxy.For(r.t, r.url)
	b := testapp.At(r.t, url)
	logger := r.log.Logger().With(slog.Bool("sender", true))
	r.sender = b.Run(b.Build(b.Config(r.topology()+r.senderSettings()), framework.Logger(logger)))
}

func (c *testCase) key(id int) string {
	return strconv.Itoa(id % max(c.keys, 1))
}

// sendWave sends the next share of the messages without waiting for their
// confirms. There is a share for the start, and one for each event.
func (r *run) sendWave() {
	waves := len(r.events) + 1
	r.waves++
	for ; r.sent < r.total*r.waves/waves; r.sent++ {
		r.send(r.sent)
	}
}

// startWave sends a wave, and returns when the handler is somewhere in the middle of it.
func (r *run) startWave() {
	first, calls := r.sent, r.callCount()
	r.sendWave()
	calls += r.random.IntN(r.sent-first) + 1
	r.await(2*time.Second, func() bool { return r.callCount() >= calls })
}

func (r *run) send(id int) {
	body, err := json.Marshal(service.Body{ID: id, Key: r.key(id), Padding: strings.Repeat("x", r.padding)})
	require.NoError(r.t, err)
	m := amqp.Publishing{Body: body, DeliveryMode: amqp.Persistent}
	if spoil := r.behaviours[id].spoil; spoil != nil {
		spoil(&m)
		r.bare.Publish(r.queues()[0], m)
		r.locked(func() { r.messages[id].confirmed = true })
		return
	}
	exchange, options := "", []template.Option(nil)
	if r.partitions > 0 {
		exchange, options = "amq.topic", append(options, template.OrderKey(r.key(id)))
	}
	pending := r.sender.Template().SendAsync(r.ctx, exchange, workQueue, m.Body, options...)
	r.sends.Go(func() {
		err := pending.Wait(r.ctx)
		r.locked(func() { r.messages[id].confirmed = err == nil })
		if err != nil && r.ctx.Err() == nil {
			r.violate(3, "the send of message %d failed: %v", id, err)
		}
	})
}

func (r *run) awaitSends() {
	overdue := time.AfterFunc(testapp.Patience, func() {
		r.violate(7, "sends are still waiting: %+v", r.sender.Health())
		r.giveUp()
	})
	defer overdue.Stop()
	r.sends.Wait()
}
