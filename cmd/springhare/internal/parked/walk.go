package parked

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
)

// grace is how long an interrupted walk has to settle what it has begun.
const grace = 5 * time.Second

// Action is what a walk does with the messages that it selects.
type Action int

// The actions.
const (
	Look Action = iota
	Replay
	// TryReplay checks what Replay would, and then looks.
	TryReplay
	Delete
)

// Walk is one pass over the messages that are parked when it starts.
//
// AMQP cannot peek, so a walk takes messages and gives them back. A quorum queue
// counts each return, and deletes a message at a limit that a policy can set to
// anything. So there a walk renews instead: a confirmed copy joins the end of the
// queue, and the original is acked. It then goes on to the last message, which
// restores the order.
type Walk struct {
	Transport   transport.Transport
	SendTimeout time.Duration
	Action      Action

	// Queue is the queue that the messages failed in. It may be "" if From is set.
	Queue string
	// From, if set, holds the messages in place of Queue's parking queue. Those
	// that it has from other queues than Queue are passed over.
	From string
	// To, if set, gets the replayed messages in place of the queue that they failed in.
	To string

	// Reason selects the messages whose reason contains it, in any case.
	Reason string
	// ID selects the messages with that [ID].
	ID string
	// Limit, unless 0, is the most messages to select.
	Limit int

	// Visit, if set, sees each selected message.
	Visit func(*amqp.Delivery, Record)
	// Progress, if set, hears how many messages have been passed, and of how many.
	Progress func(done, total int)
}

// Counts are those of a walk's messages. Done have been replayed or deleted.
type Counts struct {
	Parked, Selected, Done int
}

// Source returns the queue that holds the messages.
func (w Walk) Source() string { return cmp.Or(w.From, wire.ParkingQueue(w.Queue)) }

// Filtered reports whether the walk may pass over some messages.
func (w Walk) Filtered() bool { return w.Reason != "" || w.ID != "" || (w.From != "" && w.Queue != "") }

// Target returns the one queue that gets all replayed messages, or "" if each goes back its own way.
func (w Walk) Target() string {
	if w.To == "" && IsDelayed(w.Queue) {
		return ""
	}
	return cmp.Or(w.To, w.Queue)
}

// DelayedTo returns the exchange whose delayed sends a name stands for, if it does.
func DelayedTo(name string) (exchange string, ok bool) {
	if name == wire.DelayName("") {
		return "", true
	}
	return strings.CutPrefix(name, strings.TrimSuffix(wire.DelayName(""), topology.DefaultExchange))
}

// IsDelayed reports whether a name is one of those under which delayed sends are kept.
func IsDelayed(name string) bool {
	_, ok := DelayedTo(name)
	return ok
}

// Run walks. A missing parking queue is an empty one, as long as Queue exists.
// The counts are also good after an error.
func (w Walk) Run(ctx context.Context) (Counts, error) {
	session, err := w.Transport.Session(ctx)
	if err != nil {
		return Counts{}, err
	}
	w.Reason = strings.ToLower(w.Reason)
	if w.From != "" {
		count, err := topology.PartitionCount(ctx, session, w.From)
		if err != nil {
			return Counts{}, about(w.From, err)
		}
		if count > 0 {
			return w.throughPartitions(ctx, session, count)
		}
	}
	return w.through(ctx, session)
}

// throughPartitions walks each partition of From, whose own queue holds nothing.
func (w Walk) throughPartitions(ctx context.Context, session *link.Session, count int) (total Counts, err error) {
	for _, name := range wire.PartitionQueues(w.From, count) {
		var counts Counts
		if part := w; w.Limit == 0 || total.Selected < w.Limit {
			part.From, part.Limit = name, max(w.Limit-total.Selected, 0)
			counts, err = part.through(ctx, session)
		} else {
			var q amqp.Queue
			q, err = topology.Inspect(ctx, session, name)
			counts.Parked, err = q.Messages, about(name, err)
		}
		total = Counts{total.Parked + counts.Parked, total.Selected + counts.Selected, total.Done + counts.Done}
		if err != nil {
			break
		}
	}
	return total, err
}

// through walks one queue.
func (w Walk) through(ctx context.Context, session *link.Session) (Counts, error) {
	r := walker{Walk: w, id: wire.NewID(), window: firstWindow, reader: reader{session: session, queue: w.Source()}, exchanges: map[string]string{}}
	if exists, err := r.survey(ctx, session); err != nil || !exists {
		return r.Counts, err
	}

	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	var watchdog task.Group
	watchdog.Go(func() {
		select {
		case <-ctx.Done():
			task.Sleep(work, grace)
			cancel()
		case <-work.Done():
		}
	})
	err := about(w.Source(), r.run(work, ctx))
	r.reader.release(work)
	cancel()
	watchdog.Join()
	return r.Counts, cmp.Or(r.unrenewed, r.refusal, err, ctx.Err())
}

// survey counts the messages, and finds all that could stop the walk before one is taken.
func (w *walker) survey(ctx context.Context, s *link.Session) (exists bool, err error) {
	kind, err := topology.TypeOf(ctx, s, w.Source())
	if errors.Is(err, wire.ErrNoQueue) && w.From == "" {
		if _, err = topology.Inspect(ctx, s, w.Queue); wire.Code(err) == amqp.ResourceLocked {
			err = nil
		}
		return false, about(w.Queue, err)
	}
	var source amqp.Queue
	if err == nil {
		source, err = topology.Inspect(ctx, s, w.Source())
	}
	if err == nil && kind == topology.Stream {
		err = errors.New("it is a stream, from which nothing can be taken")
	}
	if err != nil {
		return false, about(w.Source(), err)
	}
	w.Parked, w.countsReturns = source.Messages, kind != config.Classic

	if target := w.Target(); target != "" && (w.Action == Replay || w.Action == TryReplay) {
		if _, err := topology.Inspect(ctx, s, target); err != nil && wire.Code(err) != amqp.AccessRefused {
			return false, about(target, err)
		}
	}
	if w.countsReturns && w.Parked > 0 {
		// A message that goes nowhere shows that copies are allowed, and not blocked by an alarm.
		if err := w.send(ctx, "", "springhare.probe."+w.id, amqp.Publishing{}).Wait(ctx); !errors.Is(err, wire.ErrUnroutable) && err != nil {
			return false, about(w.Source(), fmt.Errorf(
				"looking at a quorum queue is safe only while copies can be sent through amq.default: %w", err))
		}
	}
	return true, nil
}

// about says which queue an error concerns.
func about(queue string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, wire.ErrNoQueue):
		err = wire.ErrNoQueue // the broker's words add nothing
	}
	return fmt.Errorf("queue %q: %w", queue, err)
}
