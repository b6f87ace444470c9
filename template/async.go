package template

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
)

// Pending is a send whose outcome is still to come.
type Pending struct {
	done    chan struct{}
	err     error
	ctx     context.Context // of a send that has failed, for its log line
	refused bool            // the send was never accepted
	// waiters counts the calls of Wait that have got the outcome or still may.
	waiters atomic.Int32
}

// SendAsync is [Template.Send] without waiting for the confirm. It encodes body
// before it returns, and blocks while template.max-in-flight sends are open.
// One goroutine's sends to one exchange keep their order.
//
// The context bounds only this call. An accepted send goes on until
// template.send-timeout, and a failure that nobody waits for is logged.
func (t *Template) SendAsync(ctx context.Context, exchange, key string, body any, opts ...Option) *Pending {
	p := &Pending{done: make(chan struct{})}
	composed, err := t.compose(exchange, key, body, opts)
	out := &composed
	finish := func(ctx context.Context, err error) {
		if p.err = failed("send", out, err); err != nil {
			p.ctx = context.WithoutCancel(ctx)
			t.unclaimed.add(p)
		}
		close(p.done)
	}
	switch {
	case err != nil:
	case len(t.middleware) == 0:
		caller := ctx
		_, err = t.publish(ctx, out, func(err error) { finish(caller, err) })
	case len(t.middleware) == 1 && t.telemetry != nil:
		ctx, err = t.sendObserved(ctx, out, finish)
	default:
		err = t.sendThroughMiddleware(ctx, out, finish)
	}
	if err != nil {
		finish(ctx, err)
		p.refused = true
		t.unclaimed.reportIfClosed()
	}
	return p
}

// sendThroughMiddleware runs the middleware on a goroutine, where it can await
// the outcome. It returns once the message is accepted, which keeps the order.
func (t *Template) sendThroughMiddleware(caller context.Context, out *Outgoing, finish func(context.Context, error)) error {
	if out.borrowed { // middleware may use it after SendAsync has returned
		out.Raw, out.borrowed = bytes.Clone(out.Raw), false
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	unlink := context.AfterFunc(caller, cancel)
	if caller.Err() != nil {
		cancel()
	}
	verdict := make(chan error, 1)
	accepted := false
	send := t.wrap(func(ctx context.Context, out *Outgoing) error {
		s, err := t.publish(ctx, out, nil)
		if err != nil {
			return err
		}
		if !accepted {
			accepted = true
			unlink()
			verdict <- nil
		}
		return s.Wait(ctx)
	})
	started := t.chains.Go(func() {
		defer cancel()
		defer unlink()
		err := recovering(ctx, send, out)
		if accepted || err == nil {
			finish(ctx, err)
		}
		if !accepted {
			verdict <- err
		}
	})
	if !started {
		unlink()
		cancel()
		return fmt.Errorf("%w: %w", ErrNotSent, ErrClosed)
	}
	return <-verdict
}

// recovering turns a panic in middleware into an error, since no caller is there to catch it.
func recovering(ctx context.Context, send Sender, out *Outgoing) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic in send middleware: %v", value)
		}
	}()
	return send(ctx, out)
}

// Wait returns what [Template.Send] would have. If the context ends first it
// returns an [ErrUnconfirmed]; the send goes on, and Wait may be called again.
func (p *Pending) Wait(ctx context.Context) error {
	p.waiters.Add(1)
	select {
	case <-p.done:
		return p.err
	default:
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.waiters.Add(-1)
		return fmt.Errorf("%w: %w", ErrUnconfirmed, ctx.Err())
	}
}
