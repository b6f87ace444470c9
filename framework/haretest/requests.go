package haretest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/wire"
)

// routeRequest gives a request to its listeners at once, since its sender waits, and returns the first reply.
// The messages that are ahead of it in a queue go first.
func (k *Kit) routeRequest(ctx context.Context, send *publish.Send) (reply *amqp.Delivery, err error) {
	d := asDelivery(send.Exchange, send.Key, send.Message)
	d.ReplyTo = wire.DirectReplyTo + "." + wire.NewID()
	var copies []*tracked
	k.change(func() {
		k.routing.replies[d.ReplyTo] = nil
		copies, err = k.copiesOf(d)
	})
	deadline, _ := ctx.Deadline()
	wait := time.Until(deadline)
	for _, m := range copies {
		var ahead []*tracked
		k.change(func() { m.awaited, ahead = wait, k.dueIn(m.queue) })
		k.deliverUntil(ctx, append(ahead, m), (*tracked).idle)
	}
	var answered bool
	k.change(func() { answered = k.routing.replies[d.ReplyTo] != nil })
	if !answered {
		k.awaitOutboxes(ctx) // where an inbox puts its reply
	}
	// A listener that replies tells the requester of a failure only after it has settled the request.
	telling, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	k.await(telling, func() bool {
		return k.routing.replies[d.ReplyTo] != nil || !slices.ContainsFunc(copies, func(m *tracked) bool { return m.err != nil && m.final != "" })
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	lifetime := wire.Lifetime(&d)
	left := lifetime
	k.routing.queued = append(k.routing.queued, copies...)
	if reply = k.routing.replies[d.ReplyTo]; reply == nil && err == nil {
		err = fmt.Errorf("%w: no listener has replied, and no call of haretest.Answer matches the request", wire.ErrNoReply)
		left -= wait // which the caller would have spent
	}
	for _, m := range copies {
		if m.awaited = 0; lifetime > 0 {
			k.expireIn(m, left)
		}
	}
	delete(k.routing.replies, d.ReplyTo)
	return reply, err
}

// expireIn ends a request's life after some time on the kit's clock, unless a listener has finished with it.
func (k *Kit) expireIn(m *tracked, left time.Duration) {
	expire := func() {
		if m.next == nil {
			return
		}
		d := *m.next
		d.Headers = maps.Clone(d.Headers)
		d.Headers[wire.HeaderDeadline] = time.Now().UnixMilli() - 1 // listeners go by the real clock
		m.next = &d
		if d.Expiration != "" { // which a copy for a retry has not
			m.next = nil
			k.deadLetter(m.queue, d, "expired")
		}
	}
	if left < time.Second { // The lifetime and the caller's wait were measured a moment apart.
		expire()
	} else if m.next != nil {
		k.routing.after(left, expire)
	}
}
