package listener

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/springhare/springhare/config"
)

// Listener describes a consumer. It does nothing until an application is given it.
type Listener struct {
	access
	name        string
	queues      []string
	declares    []config.Queue
	bodyType    reflect.Type
	newDelivery func() *Delivery
	handle      Handler
	batch       bool
	replies     bool
	replyTo     *address
	contentType string
	order       *ordering
	byOrderKey  bool
	orders      []*ordering // of every OrderBy, since a Switch may have one for each type
	changes     []func(*config.Listener)
	middleware  []Middleware
	recoverer   func(context.Context, *Delivery, error) error
	onIdle      func(context.Context, Idle)
	err         error // a mistake in the description, reported when it is added
}

// Handler is a listener's function with the decoding folded in.
type Handler func(ctx context.Context, d *Delivery) error

// Middleware wraps each call of a handler, decoding included. What it returns
// settles the message.
type Middleware func(next Handler) Handler

// Option changes a listener.
type Option func(*Listener)

// Handle returns a listener that calls fn for each message of queue, whose name
// may hold ${placeholders}.
//
// T decides the decoding: a []byte takes any body as it was sent, a string takes its
// text, and anything else goes through the converter for its content type, or
// JSON if it has none.
func Handle[T any](queue string, fn func(context.Context, *Message[T]) error, opts ...Option) Listener {
	return describe[T](Listener{handle: On(fn).handle}, queue, fn == nil, opts)
}

// Batch returns a listener that calls fn with up to batch-size messages, waiting
// at most batch-timeout for them. What fn returns applies to each message on
// which it did not call [Delivery.Fail].
func Batch[T any](queue string, fn func(context.Context, []*Message[T]) error, opts ...Option) Listener {
	handle := func(ctx context.Context, d *Delivery) error { return handleBatch(ctx, d, fn) }
	return describe[T](Listener{handle: handle, batch: true}, queue, fn == nil, opts)
}

func describe[T any](l Listener, queue string, noFunc bool, opts []Option) Listener {
	l.queues, l.bodyType, l.newDelivery = []string{queue}, reflect.TypeFor[T](), newMessage[T]
	if noFunc {
		l.err = errors.New("its function is nil")
	}
	for _, opt := range opts {
		opt(&l)
	}
	return l
}

// Name sets the name by which listener.named, logs and the application know the
// listener. The default is the name of its first queue.
func Name(name string) Option { return func(l *Listener) { l.name = name } }

// AlsoFrom adds queues. They share the listener's workers, and each has a
// prefetch window of its own.
func AlsoFrom(queues ...string) Option {
	return func(l *Listener) { l.queues = append(l.queues, queues...) }
}

// Declare adds one of the listener's queues, with its bindings, to the
// application's topology. It suits a [config.AnonymousQueue].
func Declare(queue config.Queue) Option {
	return func(l *Listener) { l.declares = append(l.declares, queue) }
}

// Settings gives settings in code. They win over listener.simple, and the
// listener's entry under listener.named wins over them.
func Settings(change func(*config.Listener)) Option {
	return func(l *Listener) { l.changes = append(l.changes, change) }
}

// ContentType names the format of bodies whose sender did not: those with no
// content type, text/plain or application/octet-stream. Without it they are read as JSON.
func ContentType(contentType string) Option { return func(l *Listener) { l.contentType = contentType } }

// Use adds middleware, the first outermost, inside that of the application.
func Use(middleware ...Middleware) Option {
	return func(l *Listener) { l.middleware = append(l.middleware, middleware...) }
}

// Recover has fn take the messages that would be parked, undecodable ones too, unless their body is past the inbound limit.
// If it returns nil the message is acked, and with a [Reject] it is parked after
// all. After any other error the message stays unacked and fn is called again.
func Recover(fn func(ctx context.Context, d *Delivery, cause error) error) Option {
	return func(l *Listener) { l.recoverer = fn }
}

// Idle tells of a listener that has been receiving nothing.
type Idle struct {
	Listener string
	For      time.Duration
}

// OnIdle calls fn each idle-event-interval for as long as no message comes.
func OnIdle(fn func(context.Context, Idle)) Option { return func(l *Listener) { l.onIdle = fn } }

// ordering is the key function of OrderBy, without its type.
type ordering struct {
	bodyType reflect.Type // nil where it depends on the case
	key      func(*Delivery) string
}

// OrderBy handles the messages of one key one at a time and in order, while
// different keys go in parallel. A failure is retried in place, and holds back
// its key until it succeeds or is parked. T must be the handler's, or []byte.
// A panic in key parks the message, but key must not end its goroutine, as a test's FailNow does.
// A [Switch] takes one for each type of its cases, and the last also serves the other cases.
//
// Across replicas, order also needs partitions or a single active consumer.
func OrderBy[T any](key func(*Message[T]) string) Option {
	order := &ordering{bodyType: reflect.TypeFor[T](), key: func(d *Delivery) string {
		m, err := decode[T](d)
		if err != nil { // middleware may yet make it readable, and the key may be in a header
			return key(&Message[T]{Delivery: *d})
		}
		k := key(m)
		m.within, m.decoded = m, true
		return k
	}}
	return func(l *Listener) { l.order, l.orders = order, append(l.orders, order) }
}

// OrderByKey is [OrderBy] for the key that the sender gave with [template.OrderKey].
// Messages with no key are in no order. A listener on a partitioned queue does this by itself.
func OrderByKey() Option { return func(l *Listener) { l.byOrderKey = true } }
