package consume

import (
	"sync/atomic"
	"time"
)

var epoch = time.Now()

// now reads the monotonic clock alone, which is cheaper than [time.Now] and fits in an atomic.
func now() time.Duration { return time.Since(epoch) }

// job is a message from its arrival until it is settled or given back. It has
// one owner at a time: admission, the backlog, a worker, the settler, or a
// manual handler that holds it.
type job struct {
	message
	sub      *subscription
	received time.Duration
	entry    ackEntry // unused in a part
	// place is its delivery's turn in the subscription: the delivery tag, unless that was out of order.
	place uint64
	mark  mark // set only where there is a [returned]
	// batch and index say where a part is from. unpacked is the batch that a delivery has become.
	batch    *producerBatch
	index    int
	unpacked atomic.Pointer[producerBatch]

	first Call // saves an allocation
	// open is the call whose handler is running, or has returned and holds the message.
	open atomic.Pointer[Call]
	// failed is the latest failure, while the settler is acting on it.
	failed *failure
	// keptAt, unless zero, is when it was last kept in the process: the broker did
	// not take its copy, or its retry is to show whether failures have passed.
	keptAt time.Time
	// calls counts the calls made with this very delivery.
	calls int
	// suspect is true if it may have ended the process before.
	suspect bool
	// dropped is true once it is known to be going back to the broker.
	dropped atomic.Bool

	// These belong to the backlog.
	key string
	// users counts what keeps the key: being unsettled, and a running call.
	users  int
	queued time.Time
}

// failure is a failed call that is yet to be acted on.
type failure struct {
	step
	call  *Call
	cause error
	// declined is true once the application's recoverer has refused the message.
	declined bool
	// storeErr is why the message could not be parked, after storeTries tries.
	storeErr   error
	storeTries int
}

// newCall returns the next attempt at the job.
func (j *job) newCall() *Call {
	c := &j.first
	if j.calls > 0 {
		c = new(Call)
	}
	c.job, c.Attempt = j, j.attempts+1
	return c
}

// closeCall ends the open call, if there is one.
func (j *job) closeCall() {
	if c := j.open.Swap(nil); c != nil && c.release != nil {
		c.release()
	}
}

// redeliveryRecord returns what a redelivery of the job must start from.
func (j *job) redeliveryRecord() record {
	r := j.record
	if f := j.failed; f != nil && f.outcome == Parked { // it is to be parked without another call
		r.attempts, r.uncounted = r.attempts-1, Reject(f.cause)
	}
	return r
}

// refuse readies the job for parking without a call.
func (j *job) refuse(cause error) {
	j.failed = &failure{step: step{outcome: Parked}, call: j.newCall(), cause: cause}
	j.attempts++
}

func (j *job) markDropped() {
	j.dropped.Store(true)
	j.sub.hasDropped.Store(true)
}

// isRetry reports whether the job's next attempt is one of the first few that this process times.
func (j *job) isRetry() bool {
	return j.attempts > 0 && j.attempts <= maxRequeues && (j.calls > 0 || j.raw.Redelivered)
}

// wanted reports whether the job may still start.
func (j *job) wanted() bool { return j.sub.wants(j.place) }

// openCalls appends the open calls of a delivery, or of its parts.
func (j *job) openCalls(calls []*Call) []*Call {
	if c := j.open.Load(); c != nil {
		return append(calls, c)
	}
	if b := j.unpacked.Load(); b != nil {
		for i := range b.parts {
			if part := b.parts[i].Load(); part != nil {
				calls = part.openCalls(calls)
			}
		}
	}
	return calls
}
