package relay

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// Hint says why the sender should look for rows. Hints combine as bits. They
// only shorten the wait: a row whose hint is lost is found by the next poll.
type Hint uint8

// The hints.
const (
	// Committed is for rows that can be read now.
	Committed Hint = 1 << iota
	// Inserted is for rows of a transaction whose commit nobody will tell of.
	Inserted
)

// hintInterval is the least time between two hints through the broker.
const hintInterval = time.Millisecond

// hints collects hints for one reader.
type hints struct {
	bits   atomic.Uint32
	signal chan struct{}
}

func (h *hints) add(hint Hint) {
	if old := h.bits.Or(uint32(hint)); old&uint32(hint) != uint32(hint) {
		task.Signal(h.signal)
	}
}

func (h *hints) take() Hint { return Hint(h.bits.Swap(0)) }

// forwardHints passes this replica's hints to the one that holds the lease.
func (r *Relay) forwardHints() {
	var refusedBy string
	for task.Sleep(r.running, hintInterval) {
		select {
		case <-r.remote.signal:
		case <-r.running.Done():
			return
		}
		hint, queue := r.remote.take(), r.leaderQueue.Load()
		if queue == nil || *queue == "" || *queue == refusedBy {
			continue
		}
		if err := r.sendHint(*queue, hint); errors.Is(err, wire.ErrRefused) {
			refusedBy = *queue
			r.Log.Info("this user may not wake the relaying replica, which finds new rows by polling", "error", err)
		}
	}
}

func (r *Relay) sendHint(queue string, hint Hint) error {
	m := &wire.Envelope{Key: queue, Publishing: amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte{byte(hint)}}}
	send, err := r.Publish(r.running, m, nil)
	if err != nil {
		return err
	}
	return send.Wait(r.running)
}

// listenForHints takes other replicas' hints from a queue, whose name it gives
// to announce. It gives up if the broker will not have that queue.
func (r *Relay) listenForHints(ctx context.Context, holder string, announce func(queue string)) {
	for pause := time.Duration(0); task.Sleep(ctx, pause); pause = time.Second {
		switch err := r.consumeHints(ctx, wire.WakeQueuePrefix+holder, announce); {
		case errors.Is(err, errors.ErrUnsupported): // the test kit
			return
		case wire.Code(err) == amqp.AccessRefused:
			r.Log.Info("this user may not have a wake queue, so other replicas' rows are found by polling", "error", err)
			return
		}
	}
}

func (r *Relay) consumeHints(ctx context.Context, queue string, announce func(queue string)) error {
	session, err := r.Transport.Session(ctx)
	if err != nil {
		return err
	}
	channel, err := session.OpenFor(ctx, queue)
	if err != nil {
		return err
	}
	defer func() {
		farewell, cancel := context.WithTimeout(r.life, time.Second/2)
		defer cancel()
		channel.Close(farewell)
	}()
	var deliveries <-chan amqp.Delivery
	err = channel.Call(ctx, func(ch *amqp.Channel) (err error) {
		if _, err = ch.QueueDeclare(queue, false, true, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic}); err == nil {
			deliveries, err = ch.Consume(queue, "outbox", true, true, false, false, nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	announce(queue)
	for {
		select {
		case d, open := <-deliveries:
			if !open {
				return wire.ErrDisconnected
			}
			if len(d.Body) > 0 {
				r.local.add(Hint(d.Body[0]))
			}
		case <-ctx.Done():
			return nil
		}
	}
}
