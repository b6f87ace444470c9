package template

import (
	"context"
	"time"

	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// Outgoing is a message about to be sent, as options and middleware see it.
type Outgoing struct {
	message.Message
	// Mandatory makes a message that reaches no queue an [ErrUnroutable].
	Mandatory bool
	// Delay is how long the broker holds the message before routing it.
	Delay time.Duration

	ownID    string // the message id, if the template made it
	answers  string // the correlation id that a reply must keep, if any
	request  bool
	batching bool
	borrowed bool // Raw is the caller's own []byte
}

// batchable reports whether the message may share a producer batch, which it
// then does with neighbours that have the same key, properties and headers.
func (o *Outgoing) batchable() bool {
	if !o.batching || o.request || o.MessageID != o.ownID || len(o.Raw) > publish.BatchBytes/2 {
		return false
	}
	compression, _ := wire.SplitEncoding(o.ContentEncoding)
	return compression == ""
}

// Sender sends a message and returns its outcome.
type Sender func(ctx context.Context, out *Outgoing) error

// Middleware wraps every send and request. It sees the encoded message, may
// change it before calling next, and gets the outcome.
type Middleware func(next Sender) Sender

// Option changes one message, before its body is encoded.
type Option func(*Outgoing)

// Header sets a header. See [message.Message] for the values it may have.
func Header(name string, value any) Option {
	return func(o *Outgoing) {
		if o.Headers == nil {
			o.Headers = map[string]any{}
		}
		o.Headers[name] = value
	}
}

// OrderKey gives the message a key of up to 255 bytes. Messages with one key keep
// their order through the outbox, and share a partition.
func OrderKey(key string) Option { return func(o *Outgoing) { o.OrderKey = key } }

// ContentType sets the content type, which also chooses the converter.
func ContentType(contentType string) Option { return func(o *Outgoing) { o.ContentType = contentType } }

// ContentEncoding names the charset to write text in, or how a []byte body is encoded already.
func ContentEncoding(encoding string) Option {
	return func(o *Outgoing) { o.ContentEncoding = encoding }
}

// MessageID sets the message id, in place of a random one.
func MessageID(id string) Option { return func(o *Outgoing) { o.MessageID = id } }

// CorrelationID sets the correlation id. A reply to a [Request] keeps that of the request.
func CorrelationID(id string) Option { return func(o *Outgoing) { o.CorrelationID = id } }

// ReplyTo sets the reply address: a queue, or "exchange/key". [Request] sets its own.
func ReplyTo(address string) Option { return func(o *Outgoing) { o.ReplyTo = address } }

// Type sets the type property.
func Type(name string) Option { return func(o *Outgoing) { o.Type = name } }

// UserID sets the user id, which the broker checks against the login.
func UserID(user string) Option { return func(o *Outgoing) { o.UserID = user } }

// AppID sets the app id.
func AppID(app string) Option { return func(o *Outgoing) { o.AppID = app } }

// Timestamp sets the timestamp, of which AMQP keeps whole seconds.
func Timestamp(at time.Time) Option { return func(o *Outgoing) { o.Timestamp = at } }

// Priority sets the priority, which counts in a queue that has a max-priority.
func Priority(priority uint8) Option { return func(o *Outgoing) { o.Priority = priority } }

// Expiration lets the message expire after waiting d in a queue, and a millisecond at least.
func Expiration(d time.Duration) Option {
	return func(o *Outgoing) { o.Expiration = max(d, time.Millisecond) }
}

// Persistent says whether this message should survive a restart of the broker.
func Persistent(on bool) Option { return func(o *Outgoing) { o.Persistent = on } }

// Mandatory says whether it is an error for this message to reach no queue.
func Mandatory(on bool) Option { return func(o *Outgoing) { o.Mandatory = on } }

// Delay has the broker hold the message for d, which is at most 48 days, before
// it is routed. It needs no plugin.
func Delay(d time.Duration) Option { return func(o *Outgoing) { o.Delay = d } }
