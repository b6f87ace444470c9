package haretest

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/listener"
)

// routing is the state of a kit that routes. The kit's lock guards it.
type routing struct {
	registry *topology.Registry
	// now is the kit's clock, which only Run and RunFor move.
	now    time.Duration
	timers []timer // by time, and then as they were set
	// queued are the messages that are in a queue or with a listener, oldest first.
	queued  []*tracked
	replies map[string]*amqp.Delivery // by the address of each open request
	parking map[string]bool           // the parking queues that have had a message
}

// timer is something that the broker would do later. It runs under the kit's lock.
type timer struct {
	at time.Duration
	do func()
}

func (r *routing) after(wait time.Duration, do func()) {
	i := len(r.timers)
	for i > 0 && r.timers[i-1].at > r.now+wait {
		i--
	}
	r.timers = slices.Insert(r.timers, i, timer{r.now + wait, do})
}

// advance moves the clock to the next timer, unless that is past end, and runs it with the others of that time.
func (r *routing) advance(end time.Duration) bool {
	if len(r.timers) == 0 || r.timers[0].at > end {
		return false
	}
	r.now = r.timers[0].at
	due := slices.IndexFunc(append(r.timers, timer{at: math.MaxInt64}), func(t timer) bool { return t.at > r.now })
	timers := slices.Clone(r.timers[:due])
	r.timers = r.timers[due:]
	for _, t := range timers {
		t.do()
	}
	return true
}

func (k *Kit) router() router {
	r := router{Topology: k.routing.registry.Listed(), unlisted: slices.Collect(maps.Keys(k.routing.parking))}
	for _, s := range k.subscriptions {
		r.unlisted = append(r.unlisted, s.queue)
	}
	return r
}

// routeSend does what the broker would with a send that is not a request.
func (k *Kit) routeSend(send *publish.Send) error {
	d := asDelivery(send.Exchange, send.Key, send.Message)
	if d.Exchange == "" && strings.HasPrefix(d.RoutingKey, wire.DirectReplyTo) {
		if reply, open := k.routing.replies[d.RoutingKey]; open && reply == nil {
			k.routing.replies[d.RoutingKey] = &d
		}
		return nil
	}
	if send.Delay == 0 {
		return k.enqueue(d)
	}
	// A binding may still come in time, but a queue that is named must exist now.
	if _, err := k.router().route(&d); err != nil && (!errors.Is(err, wire.ErrUnroutable) || d.Exchange == "" && send.Mandatory) {
		return err
	}
	k.routing.after(send.Delay, func() {
		if err := k.enqueue(d); err != nil && send.Mandatory {
			k.t.Errorf("haretest: the delayed message to exchange %q with key %q is due: %v", d.Exchange, d.RoutingKey, err)
		}
	})
	return nil
}

func (k *Kit) enqueue(d amqp.Delivery) error {
	copies, err := k.copiesOf(d)
	k.routing.queued = append(k.routing.queued, copies...)
	return err
}

// copiesOf returns the message once for each queue that it reaches, and sets the time at which each expires.
func (k *Kit) copiesOf(d amqp.Delivery) (copies []*tracked, err error) {
	r := k.router()
	queues, err := r.route(&d)
	for _, name := range queues {
		own := d
		own.Headers = maps.Clone(d.Headers)
		delete(own.Headers, "BCC")
		m := &tracked{kit: k, queue: name, next: &own, routed: true, arrived: k.routing.now}
		copies = append(copies, m)

		q, _ := r.queue(name)
		ms, expires := wire.Int(topology.Arguments(q, false)["x-message-ttl"])
		if own, err := strconv.ParseInt(d.Expiration, 10, 64); err == nil && (!expires || own < ms) {
			ms, expires = own, true
		}
		if expires {
			k.routing.after(time.Duration(ms)*time.Millisecond, func() {
				if m.next == &own { // It has not been delivered.
					m.next = nil
					k.deadLetter(name, own, "expired")
				}
			})
		}
	}
	return copies, err
}

// deadLetter passes a message to its queue's dead-letter exchange, and drops it if that leads nowhere.
func (k *Kit) deadLetter(queue string, d amqp.Delivery, reason string) {
	q, _ := k.router().queue(queue)
	arguments := topology.Arguments(q, false)
	exchange, ok := arguments["x-dead-letter-exchange"].(string)
	if !ok {
		return
	}
	death := amqp.Table{"queue": queue, "reason": reason, "count": int64(1), "exchange": d.Exchange, "routing-keys": []any{d.RoutingKey}}
	deaths := []any{death}
	earlier, _ := d.Headers["x-death"].([]any)
	for _, entry := range earlier {
		if old, _ := entry.(amqp.Table); old["queue"] == queue && old["reason"] == reason {
			count, _ := wire.Int(old["count"])
			death["count"] = count + 1
		} else {
			deaths = append(deaths, entry)
		}
	}
	headers := amqp.Table{}
	maps.Copy(headers, d.Headers)
	headers["x-death"] = deaths
	if key, ok := arguments["x-dead-letter-routing-key"].(string); ok {
		d.RoutingKey = key
		delete(headers, "CC")
	}
	d.Exchange, d.Headers, d.Expiration, d.Redelivered = exchange, headers, "", false
	_ = k.enqueue(d)
}

// afterAttempt does what the broker would once a listener has delayed or rejected a message.
func (k *Kit) afterAttempt(m *tracked, a Attempt) {
	switch {
	case a.Outcome == listener.Rejected:
		k.deadLetter(m.queue, m.present, "rejected")
	case a.Delay < m.awaited:
		m.awaited -= a.Delay
	case a.Delay > 0 && m.routed:
		m.delayed = true
		k.routing.after(a.Delay, func() { m.delayed = false })
	}
}

// takeQueued removes the oldest routed message of a queue, for template.Receive.
func (k *Kit) takeQueued(queue string) (d *amqp.Delivery) {
	if i := slices.IndexFunc(k.routing.queued, func(m *tracked) bool { return m.queue == queue && m.deliverable() }); i >= 0 {
		d, k.routing.queued[i].next = k.routing.queued[i].next, nil
	}
	return d
}
