package parked

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// A walk takes messages a window at a time. The window grows from firstWindow
// to maxWindow messages, or as many of the largest so far as fill windowBytes.
const (
	firstWindow = 8
	maxWindow   = 1000
	windowBytes = 16 << 20
)

// walker is the state of one [Walk].
type walker struct {
	Walk
	Counts
	reader reader
	id     string
	// exchanges has the result of [topology.ExchangeTo] for each queue that has had a replay.
	exchanges map[string]string

	taken, passed, window, largest int
	// countsReturns is true of a queue that may delete a message that is given back.
	countsReturns bool
	// renewed is true from the first renewal on.
	renewed bool
	// refusal is why a replay failed, and unrenewed why a renewal did.
	refusal, unrenewed error
}

// batch is one window of messages, with what has been begun for each.
type batch struct {
	channel    *readerChannel
	deliveries []amqp.Delivery
	steps      []step
}

// step is what becomes of one message. With the zero step it is held and given back.
type step struct {
	// copy, if set, must be confirmed before the message is acked.
	copy *publish.Send
	// leaves is true if the message is replayed or deleted.
	leaves bool
}

// run sends the copies of one window while those of the last await their confirms.
func (w *walker) run(ctx, interrupt context.Context) error {
	var waiting, sent batch
	if w.Parked == 0 && w.countsReturns { // which is also the count of a quorum queue that is slow or has no leader
		var err error
		if waiting.channel, waiting.deliveries, w.Parked, err = w.reader.takeFirst(ctx); err != nil {
			return err
		}
		w.taken = len(waiting.deliveries)
	}
	for {
		var next batch
		// A walk that renews stays a window ahead, so that a full queue has room for the copies.
		if n := w.wanted(); n > 0 && interrupt.Err() == nil && (waiting.channel == nil || w.readsAll()) {
			var err error
			if next, err = w.take(ctx, n); err != nil {
				w.pass(ctx, &waiting)
				_, _ = w.settle(ctx, sent), w.settle(ctx, waiting) // the first failure says more
				return err
			}
		}
		if next.channel == nil && waiting.channel == nil && sent.channel == nil {
			return w.reader.commit(ctx)
		}
		if w.readsAll() || waiting.channel != nil {
			next, waiting = waiting, next
		}
		w.pass(ctx, &next)
		if err := w.settle(ctx, sent); err != nil {
			return err
		}
		sent = next
	}
}

func (w *walker) take(ctx context.Context, n int) (b batch, err error) {
	b.channel, b.deliveries, err = w.reader.take(ctx, n)
	for i := range b.deliveries {
		w.largest = max(w.largest, wire.BodySize(b.deliveries[i].Body))
		if !w.ownCopy(&b.deliveries[i]) {
			w.taken++
		}
	}
	if len(b.deliveries) < n {
		w.taken = w.Parked // someone else has had the rest
	}
	w.window = max(1, min(4*w.window, maxWindow, windowBytes/max(w.largest, 1)))
	return b, err
}

// ownCopy reports whether a message is a renewed one that its priority has brought round early.
func (w *walker) ownCopy(d *amqp.Delivery) bool { return d.Headers[headerRenewed] == w.id }

// selecting is false once enough messages are selected, or the one queue that they go to has refused one.
func (w *walker) selecting() bool {
	return (w.refusal == nil || w.Target() == "") && (w.Limit == 0 || w.Selected < w.Limit)
}

// readsAll reports whether the walk renews messages, and so must go all the way round to keep their order.
func (w *walker) readsAll() bool {
	return w.renewed || (w.countsReturns && (w.Filtered() || w.Action == Look || w.Action == TryReplay))
}

// wanted returns how many messages to take next.
func (w *walker) wanted() int {
	n := min(w.window, w.Parked-w.taken)
	switch {
	case w.unrenewed != nil:
		return 0
	case w.readsAll():
		return n
	case !w.selecting():
		return 0
	case w.Limit > 0 && !w.Filtered():
		return min(n, w.Limit-w.Selected)
	}
	return n
}

// pass begins a step for each message.
func (w *walker) pass(ctx context.Context, b *batch) {
	b.steps = make([]step, len(b.deliveries))
	for i := range b.deliveries {
		if d := &b.deliveries[i]; !w.ownCopy(d) {
			w.passed++
			b.steps[i] = w.begin(ctx, d)
		}
	}
	total := w.Parked
	if w.Limit > 0 && !w.Filtered() && !w.readsAll() {
		total = min(total, max(w.Limit, w.passed))
	}
	if w.Progress != nil && len(b.steps) > 0 {
		w.Progress(w.passed, total)
	}
}

func (w *walker) begin(ctx context.Context, d *amqp.Delivery) step {
	if !w.selecting() || (w.ID != "" && ID(d) != w.ID) {
		return w.keep(ctx, d)
	}
	record, failedIn := recordOf(d, w.Queue), FailedIn(d)
	fromElsewhere := w.From != "" && w.Queue != "" && failedIn != "" && !isPartOf(failedIn, w.Queue)
	if fromElsewhere || !strings.Contains(strings.ToLower(record.Reason), w.Reason) {
		return w.keep(ctx, d)
	}
	w.Selected++
	if w.Visit != nil {
		w.Visit(d, record)
	}
	switch target := cmp.Or(w.Target(), failedIn); {
	case w.Action == Delete:
		return step{leaves: true}
	case w.Action != Replay:
	case IsDelayed(w.Queue) && w.To == "":
		return step{w.replay(ctx, record.Exchange, record.Key, resent(d, record)), true}
	case target != "":
		return step{w.replay(ctx, "", target, replayed(d, record)), true}
	default:
		w.refusal = cmp.Or(w.refusal, errors.New("some messages do not say which queue they failed in; name one for them"))
	}
	return w.keep(ctx, d)
}

// keep leaves a message parked.
func (w *walker) keep(ctx context.Context, d *amqp.Delivery) step {
	if !w.countsReturns {
		return step{}
	}
	w.renewed = true
	return step{copy: w.send(ctx, "", w.reader.queue, renewed(d, w.id))}
}

// replay sends a message on. Any failure is the outcome of the result.
func (w *walker) replay(ctx context.Context, exchange, key string, m amqp.Publishing) *publish.Send {
	if exchange != "" {
		return w.send(ctx, exchange, key, m)
	}
	exchange, known := w.exchanges[key]
	if !known {
		var err error
		if exchange, err = topology.ExchangeTo(ctx, w.reader.session, key); err != nil {
			return failed(&publish.Send{Key: key}, err)
		}
		w.exchanges[key] = exchange
	}
	return w.send(ctx, exchange, key, m)
}

// send publishes a copy. Any failure is the outcome of the result.
func (w *walker) send(ctx context.Context, exchange, key string, m amqp.Publishing) *publish.Send {
	if wire.HeaderSize(&m) > w.Transport.FrameSize() {
		delete(m.Headers, headerRenewed)
		wire.Fit(&m, w.Transport.FrameSize())
	}
	s := &publish.Send{Exchange: exchange, Key: key, Mandatory: true, Message: m, Timeout: w.SendTimeout}
	if err := w.Transport.Publish(ctx, s); err != nil {
		return failed(s, err)
	}
	return s
}

func failed(s *publish.Send, err error) *publish.Send {
	s.Begin()
	s.Finish(nil, err)
	return s
}

// settle acks the messages that are deleted, or whose copies are confirmed. The others stay parked.
func (w *walker) settle(ctx context.Context, b batch) error {
	if b.channel == nil {
		return nil
	}
	// Confirms are worth nothing once the originals can no longer be acked.
	ctx, cancel := task.Either(ctx, b.channel.life)
	defer cancel()
	for i, s := range b.steps {
		if !s.leaves || s.copy == nil {
			continue
		}
		if err := s.copy.Wait(ctx); err != nil {
			w.refusal = cmp.Or(w.refusal, fmt.Errorf("replay to exchange %q with key %q: %w", s.copy.Exchange, s.copy.Key, err))
			b.steps[i] = w.keep(ctx, &b.deliveries[i])
		}
	}
	var tags []uint64
	for i, s := range b.steps {
		if s.leaves {
			w.Done++
		} else if s.copy == nil {
			continue
		} else if err := s.copy.Wait(ctx); err != nil {
			w.unrenewed = cmp.Or(w.unrenewed, fmt.Errorf(
				"renew a message in queue %q, whose delivery limit may delete it if it is looked at again: %w", w.reader.queue, err))
			continue
		}
		tags = append(tags, b.deliveries[i].DeliveryTag)
	}
	if b.channel.life.Err() != nil {
		w.refusal, w.unrenewed = nil, nil // they follow from this
		return b.channel.lost()
	}
	return w.reader.settle(b.channel, len(b.deliveries), tags)
}
