package listener

import (
	"context"
	"log/slog"
	"time"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

func (r *run) ack(d *Delivery) { r.settle(d, transport.Ack, Acked, nil) }

// settle is the end of every delivery that the listener deals with.
func (r *run) settle(d *Delivery, verdict transport.Verdict, outcome Outcome, cause error) {
	if d.remembered && outcome != Requeued {
		r.tally.forget(d)
	}
	r.observe(d, outcome, cause)
	d.tell(verdict)
	r.backlog.settled(d)
}

func (r *run) observe(d *Delivery, outcome Outcome, cause error) {
	for _, observer := range r.parts.Observers {
		observer(d, outcome, cause)
	}
}

// fail applies the failure policy to a delivery that the caller has claimed. It
// reports whether the caller, a worker, is to call the handler again after a pause.
func (r *run) fail(d *Delivery, cause error) (pause time.Duration, again bool) {
	if r.handling.Err() != nil { // cut short by the stop, which is no fault of the message
		r.handBack(d)
		return 0, false
	}
	outcome, wait := decide(&r.settings, d.history(), cause)
	if outcome == Parked {
		r.park(d, cause)
		return 0, false
	}
	r.report(slog.LevelWarn, "the handler failed", d, cause, slog.String("outcome", string(outcome)), slog.Duration("pause", wait))
	r.tally.put(d)
	d.remembered = true

	local := wait // how long this process waits, as opposed to the broker
	if r.parts.SkipPauses {
		local = 0
	}
	switch {
	case r.order != nil: // the key is held, and the worker is not
		r.observe(d, Retried, cause)
		r.after(d, local, func() { r.retryInOrder(d) })
	case outcome == Retried:
		r.observe(d, Retried, cause)
		d.nextAttempt()
		return local, true
	case outcome == Delayed && !d.sub.feed.traits.Temporary:
		r.after(d, 0, func() { r.sendBack(d, d.history().delays+1, wait, Delayed, cause) })
	case outcome == Delayed: // a retry queue would outlive the queue
		r.after(d, local, func() { r.sendBack(d, d.history().delays+1, 0, Delayed, cause) })
	case d.whole != nil || d.worn():
		r.after(d, local, func() { r.sendBack(d, d.Attempt, 0, Requeued, cause) })
	default:
		r.after(d, local, func() { r.requeue(d, cause) })
	}
	return 0, false
}

func (d *Delivery) nextAttempt() {
	d.calls++
	d.Attempt++
	d.Redelivered = true
	d.state.Store(unsettled)
}

// after runs then once a pause is over, or cut short by the stop, holding no
// worker meanwhile. It runs nothing if the channel closes, since the broker
// then has the message back.
func (r *run) after(d *Delivery, pause time.Duration, then func()) {
	r.settlers.Go(func() {
		if pause > 0 {
			ctx, cancel := task.Either(r.accepting, d.sub.life)
			task.Sleep(ctx, pause)
			cancel()
		}
		if !d.sub.gone() {
			then()
		}
	})
}

// retryInOrder puts a copy of d back at the head of its key. It is a copy
// because a handler that called Nack may still be using d.
func (r *run) retryInOrder(d *Delivery) {
	next := newDelivery(d.sub, d.raw, d.entry)
	next.key, next.whole, next.remembered = d.key, d.whole, true
	next.calls, next.Attempt = d.calls, d.Attempt
	next.nextAttempt()
	if !r.backlog.replace(d, next) {
		r.handBack(next)
	}
}

func (r *run) requeue(d *Delivery, cause error) {
	if r.accepting.Err() == nil { // at a stop it would come straight back; it goes with the channel
		r.settle(d, transport.Requeue, Requeued, cause)
	}
}

// worn reports whether giving the delivery back would bring it near the broker's delivery limit.
func (d *Delivery) worn() bool {
	return transport.Worn(d.raw, d.sub.feed.traits, transport.RenewOnReturn)
}

// handBack lets go of a delivery at a stop. Most need nothing, since closing the
// channel gives them back. The rest of a started producer batch is renewed so
// that no part repeats, except where that would put it out of order.
func (r *run) handBack(d *Delivery) {
	if d.worn() || (d.whole != nil && d.whole.started.Load() && r.order == nil) {
		r.renew(d)
	}
}

// renew replaces a delivery by a copy at the end of its queue, and counts no attempt.
func (r *run) renew(d *Delivery) {
	r.after(d, 0, func() { r.sendBack(d, wire.OriginOf(d.raw).Attempts, 0, Requeued, nil) })
}

// sendBack stores a copy of d that joins its queue after delay, and then acks d.
func (r *run) sendBack(d *Delivery, attempts int, delay time.Duration, outcome Outcome, cause error) {
	origin := wire.OriginOf(d.raw)
	origin.Attempts = attempts
	if r.insist(d, func(ctx context.Context) error { return r.parts.Transport.Return(ctx, d.Queue, d.raw, origin, delay) }) {
		r.settle(d, transport.Ack, outcome, cause)
	}
}

// insist calls store until it succeeds. Meanwhile the message stays unacked and
// the listener is unhealthy. It gives up when the broker has the message back.
func (r *run) insist(d *Delivery, store func(context.Context) error) bool {
	err := store(r.settling)
	if err == nil {
		return true
	}
	r.stuck.Add(1)
	defer r.stuck.Add(-1)
	ctx, cancel := task.Either(r.accepting, d.sub.life)
	defer cancel()
	for pauses := task.Backoff(100*time.Millisecond, 5*time.Second); err != nil; err = store(r.settling) {
		r.stuckOn.Store(new(err))
		r.report(slog.LevelError, "a failed message cannot be put away, and stays unacked", d, err)
		if !task.Sleep(ctx, pauses.NextBackOff()) {
			return false
		}
	}
	return true
}

// report logs something about one message.
func (r *run) report(level slog.Level, msg string, d *Delivery, err error, attrs ...slog.Attr) {
	if stack := stackOf(err); stack != "" {
		attrs = append(attrs, slog.String("stack", stack))
	}
	r.throttle.Log(level, msg, err, append(attrs,
		slog.String("queue", d.Queue), slog.String("message_id", d.raw.MessageId), slog.Int("attempt", d.Attempt))...)
}
