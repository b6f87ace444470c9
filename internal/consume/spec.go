// Package consume runs listeners: it subscribes, calls handlers and settles messages.
//
// A [Container] holds each listener's desired state. A run is one listener from
// a start to a stop, and a message passes through its parts in this order:
//
//	source, subscription  keep a consumer on one queue, with the window that sizer chooses
//	admission             unpacks producer batches, and sets aside what must not start
//	backlog               holds the jobs that wait, and lets out one for each key
//	pool                  calls the handler, at the rate that pacer allows
//	settler, parker       do what the policy says after a failure
//	acker                 tells the broker
//
// The window is a subscription's prefetch count, and the deliveries that fill it. A note is
// a small message in <queue>.crashes, by which one process tells the next of a crash, of
// messages that it left in order, or of their attempts.
package consume

import (
	"context"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/deps"
)

// Spec describes a listener. Its functions may panic.
type Spec struct {
	// Name defaults to the first of Queues, which may hold placeholders.
	Name     string
	Queues   []string
	Declares []config.Queue
	Settings []func(*config.Listener)
	// Batch lets Handle have more than one call at a time.
	Batch  bool
	Handle func(ctx context.Context, calls []*Call) error

	// The rest is optional. Key asks for order among the messages with one key.
	Key func(*Call) string
	// ByOrderKey asks for the same by the sender's key, as a partitioned queue does.
	ByOrderKey bool
	// Recover takes the place of parking, unless it returns a [Reject].
	Recover func(ctx context.Context, c *Call, cause error) error
	// GaveUp is told of a message that will not be tried again.
	GaveUp func(ctx context.Context, c *Call, cause error) error
	OnIdle func(ctx context.Context, listener string, idle time.Duration)
}

// Event is what became of a message after one attempt.
type Event struct {
	Call    *Call
	Outcome Outcome
	Cause   error
	// Delay is how long the broker holds a message whose outcome is [Delayed].
	Delay time.Duration
}

// Environment is what the listeners of one application run in.
type Environment struct {
	deps.Shared
	// Observers hear of each event just before the broker does. They must not block.
	Observers []func(Event)
	// Until is the clock of every pause that the settings ask for, and is normally [time.Until].
	Until func(time.Time) time.Duration
}
