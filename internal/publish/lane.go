package publish

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// closeTime bounds the wait for a channel to close before the next one is opened.
	closeTime = 2 * time.Second
	// settleTime is what the other confirms get before a stalled channel is closed.
	settleTime = 100 * time.Millisecond
)

// lane writes the sends of one route in order, from a goroutine of its own so
// that a full socket holds no caller. It owns its channel, opens another when
// that is lost, and ends when it has neither a channel nor a send.
type lane struct {
	route
	publisher *Publisher
	queue     queue
	taken     int // how many requests; the publisher's to count
}

func (l *lane) run() {
	defer l.queue.close()
	life, pauses := l.publisher.life, task.Backoff(10*time.Millisecond, time.Second/2)
	for pause := time.Duration(0); !l.publisher.retire(l) && task.Sleep(life, pause); {
		c, err := l.open(life)
		if err != nil {
			pause = pauses.NextBackOff()
			continue
		}
		pauses.Reset()
		cause := l.use(life, c)
		if life.Err() != nil {
			return
		}
		if l.requests && wire.Refusal(cause) && wire.Code(cause) != amqp.NotFound {
			l.publisher.noteRefusal(l.route)
		}
		l.queue.lostChannel(cause)
		if pause = 0; errors.Is(cause, errSpared) {
			pause = time.Millisecond // for the one who wanted the channel to take it
		}
	}
}

// open waits for a connection, for as long as there is something to send, and opens a channel on it.
func (l *lane) open(ctx context.Context) (*channel, error) {
	needed, cancel := l.queue.until(ctx, l.queue.isEmpty)
	defer cancel()
	session, err := l.publisher.link.Session(needed)
	if err != nil {
		return nil, err
	}
	if session.AwaitUnblocked(needed); session.Blocked() {
		return nil, errBlocked
	}
	return openChannel(ctx, session, l.requests)
}

// use writes to a channel and follows its confirms. It returns why it stopped, with the channel closed or closing.
func (l *lane) use(life context.Context, c *channel) error {
	p := l.publisher
	live, cancel := task.Either(c.Watch(), life)
	defer cancel()
	writing, stopWriting := context.WithCancelCause(live)
	defer stopWriting(nil)
	listening, stopListening := context.WithCancel(c.Watch())
	var listener task.Group
	listener.Go(func() { c.listen(listening, &l.queue, p.stallTime, func() { stopWriting(errStalled) }) })

	stopWriting(l.serve(writing, c))
	cause := context.Cause(writing)
	if errors.Is(cause, errStalled) {
		p.link.NoteStall(fmt.Errorf("no confirm came from exchange %q for %s, so its channel was replaced", l.exchange, p.stallTime))
		task.Sleep(live, settleTime)
	}
	// Waiting for the close keeps what is resent behind what the broker has yet to read here.
	closing, cancel := context.WithTimeout(life, closeTime)
	defer cancel()
	c.Close(closing)
	stopListening()
	listener.Join()
	p.running.Go(c.discardReturns)
	return cause
}

// serve writes whatever becomes ready, until the context ends or the channel can be spared.
func (l *lane) serve(ctx context.Context, c *channel) error {
	q := &l.queue
	for {
		if c.Session.AwaitUnblocked(ctx); ctx.Err() != nil {
			return nil
		}
		if q.expectsMore() {
			runtime.Gosched() // let the rest of a burst join this write
		}
		mustGoAlone, err := l.writeReady(ctx, c)
		if mustGoAlone {
			err = l.writeAlone(ctx, c)
		}
		switch {
		case err != nil && c.Session.Alive() && !c.Raw.IsClosed():
			return err
		case err != nil || !c.Session.Alive():
			<-ctx.Done() // the cause is on its way
			return nil
		case mustGoAlone || c.Session.Blocked():
			continue
		case q.isSpent():
			return l.finishWritten(ctx)
		}
		select {
		case <-q.ready:
		case <-c.Session.ChannelWanted():
			return l.finishWritten(ctx)
		case <-ctx.Done():
		}
	}
}

// finishWritten waits until no send needs the channel.
func (l *lane) finishWritten(ctx context.Context) error {
	l.await(ctx, l.queue.needsNoChannel)
	return errSpared
}

func (l *lane) await(ctx context.Context, condition func() bool) {
	ctx, cancel := l.queue.until(ctx, condition)
	defer cancel()
	<-ctx.Done()
}

// writeReady publishes what is ready in one socket write, up to a transfer that must go alone.
func (l *lane) writeReady(ctx context.Context, c *channel) (mustGoAlone bool, err error) {
	c.Session.Cork()
	defer c.Session.Uncork()
	for err == nil && !c.Raw.IsClosed() && ctx.Err() == nil {
		if c.Session.Blocked() {
			task.Signal(l.queue.ready) // the alarm may be over before serve looks
			break
		}
		t, mustGoAlone := l.queue.next(&l.publisher.settings, false)
		if t == nil {
			return mustGoAlone, nil
		}
		err = l.write(c, t)
	}
	return false, err
}

// writeAlone publishes one transfer while nothing else is unconfirmed on its
// channel, and no other suspect is on its connection.
func (l *lane) writeAlone(ctx context.Context, c *channel) error {
	l.await(ctx, l.queue.isConfirmed)
	if l.publisher.suspectTurn.Acquire(ctx, 1) != nil {
		return nil
	}
	defer l.publisher.suspectTurn.Release(1)
	if !c.Session.Alive() { // the suspect before has closed it, for which this one is not to blame
		return nil
	}
	if t, _ := l.queue.next(&l.publisher.settings, true); t != nil {
		if err := l.write(c, t); err != nil {
			return err
		}
		l.await(ctx, l.queue.isConfirmed)
	}
	return nil
}

// write publishes one transfer. It returns only a failure of the channel.
func (l *lane) write(c *channel, t *transfer) (err error) {
	if t.message == nil {
		l.queue.setMessage(t, t.pack(l.publisher.settings.Compression))
	}
	m := *t.message
	if size := wire.HeaderSize(&m); size > c.Session.FrameSize() {
		l.queue.withdraw(t, fmt.Errorf("%w: its headers take %d bytes, and the broker's frames hold %d", wire.ErrInvalid, size, c.Session.FrameSize()))
		return nil
	}
	var confirm *amqp.DeferredConfirmation
	publish := func(body []byte) {
		m.Body = body
		confirm, err = c.Raw.PublishWithDeferredConfirm(l.exchange, t.key, t.mandatory, false, m)
	}
	if !wire.IsStandIn(m.Body) {
		publish(m.Body)
	} else if err := l.publisher.link.Spool.Lend(m.Body, publish); err != nil {
		l.queue.withdraw(t, fmt.Errorf("%w: %w", wire.ErrNotSent, err))
		return nil
	}
	if err == nil && l.queue.markWritten(t, confirm) {
		task.Signal(c.written)
	}
	return err
}
