package listener

import (
	"time"

	"github.com/springhare/springhare/internal/consume"
)

var (
	// ErrSettled is from an Ack or Nack of a message that is settled already.
	ErrSettled = consume.ErrSettled
	// ErrStale is from an Ack or Nack after the message's channel has closed.
	// The broker has taken the message back, and will deliver it again.
	ErrStale = consume.ErrStale
	// ErrUnknown is from naming a listener that the application does not have.
	ErrUnknown = consume.ErrUnknown
)

// Reject marks a handler's error as final: the message is parked with no retry.
// If an error holds several such marks, the outermost counts.
func Reject(err error) error { return consume.Reject(err) }

// Requeue marks a handler's error as passing: whatever the retry settings, the
// message goes back to its queue after a pause, up to max-deliveries times.
func Requeue(err error) error { return consume.Requeue(err) }

// RetryAfter is a failure that says when to try again, as an HTTP 429 does. The
// next attempt comes no sooner than d. It counts as any other failure, towards
// retry.max-attempts, retry.delays or else max-deliveries.
func RetryAfter(err error, d time.Duration) error { return consume.RetryAfter(err, d) }

// IsReject reports whether a handler's error would park its message at once.
func IsReject(err error) bool { return consume.IsReject(err) }

// IsRequeue reports whether a handler's error is from [Requeue].
func IsRequeue(err error) bool { return consume.IsRequeue(err) }
