package listener

import (
	"context"
	"errors"
)

// What package inbox needs of a listener.

// inboxKeyError holds the function of inbox.Key, which is a mistake on a listener unless package inbox takes it.
type inboxKeyError struct {
	key     any
	earlier error
}

func (*inboxKeyError) Error() string {
	return "inbox.Key is for a listener of package inbox, and only once"
}

// SetInboxKey gives a listener the function of inbox.Key.
func (internals) SetInboxKey(l *Listener, key any) { l.err = &inboxKeyError{key, l.err} }

// TakeInboxKey removes and returns that function, or nil.
func (internals) TakeInboxKey(l *Listener) any {
	held, ok := errors.AsType[*inboxKeyError](l.err)
	if !ok {
		return nil
	}
	l.err = held.earlier
	return held.key
}

// Refuse makes adding the listener fail with err.
func (internals) Refuse(l *Listener, err error) { l.err = err }

// DeferAck makes an Ack wait until the handler has returned nil, and forgets one that is waiting.
func (internals) DeferAck(d *Delivery) { d.attempt().DeferAck() }

// OnFail has Fail call fn before it returns.
func (internals) OnFail(d *Delivery, fn func(error)) { d.onFail = fn }

// Reply answers a request as a [Reply] listener does, but through send.
func (internals) Reply(ctx context.Context, d *Delivery, body any, send sender) error {
	return d.reply(ctx, body, send)
}

// Decode decodes a delivery's body into what body points to.
func (internals) Decode(d *Delivery, body any) error { return d.binding.Codec.Decode(&d.Message, body) }
