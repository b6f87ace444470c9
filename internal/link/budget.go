package link

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// More channels are tried once they have been lacking for firstPatience.
// Passing the limit costs a connection, so each time doubles that.
const (
	firstPatience   = 30 * time.Second
	longestPatience = time.Hour
)

// leastSpare is a channel for a request or a Receive, and one for its reply or its parking.
const leastSpare = 2

// Budget keeps the channels of a service's connections, together, within the limit for their
// user or node. A broker does not announce that: it closes the connection that passes it.
// Other processes count towards it too, so a service that has passed it does with half of its spare channels.
type Budget struct {
	wanted  chan struct{} // unbuffered; see [Session.ChannelWanted]
	surplus chan struct{} // unbuffered; see [Session.LastingWanted]
	freed   chan struct{} // signalled when a channel closes or falls idle

	mu           sync.Mutex // also guards the counts of each member
	members      []*slots
	spare        int // the channels allowed besides one for each consumer, or 0 while no limit is known
	named        int // the limit as the broker gave it, or 0
	patience     time.Duration
	lackingSince time.Time // when the limit first refused a channel, or zero
}

// NewBudget returns a budget that knows of no limit.
func NewBudget() *Budget {
	return &Budget{wanted: make(chan struct{}), surplus: make(chan struct{}), freed: make(chan struct{}, 1)}
}

func (b *Budget) join(s *slots) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.budget, b.members = b, append(b.members, s)
}

// leave forgets a connection that cause has ended, and learns the limit if it was closed over that.
func (b *Budget) leave(s *slots, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isChannelLimit(cause) {
		all := b.total()
		if named := namedLimit.FindStringSubmatch(cause.Error()); named != nil {
			b.named, _ = strconv.Atoi(named[1])
		}
		// The broker counts channels with a delay, so a burst may have got past the limit that it names.
		had := min(all.opened, cmp.Or(b.named, all.opened))
		b.spare, b.lackingSince = max((had-all.consuming)/2, leastSpare), time.Time{}
		b.patience = min(max(2*b.patience, firstPatience), longestPatience)
	}
	b.members = slices.DeleteFunc(b.members, func(other *slots) bool { return other == s })
}

var namedLimit = regexp.MustCompile(`limit of \((\d{1,9})\)`)

func isChannelLimit(cause error) bool {
	return wire.Code(cause) == amqp.NotAllowed && strings.Contains(cause.Error(), "channels")
}

// total adds up the members' counts. The caller has the lock.
func (b *Budget) total() (sum counts) {
	for _, s := range b.members {
		sum = counts{sum.taken + s.taken, sum.opened + s.opened, sum.lasting + s.lasting, sum.consuming + s.consuming, sum.held + s.held, sum.further + s.further}
	}
	return sum
}

// limit returns how many channels the members may have in all. The caller has the lock.
func (b *Budget) limit() int {
	if b.spare == 0 {
		return math.MaxInt
	}
	all := b.total() // of which those that take no turns may be waiting for one more
	return min(all.consuming+max(b.spare, all.lasting+all.held+all.further+1), cmp.Or(b.named, math.MaxInt))
}

// lacks notes that a channel is refused, and allows more if that has gone on for long. The caller has the lock.
func (b *Budget) lacks() {
	if b.lackingSince.IsZero() {
		b.lackingSince = time.Now()
	}
	if time.Since(b.lackingSince) > b.patience {
		b.spare, b.named, b.lackingSince = 2*b.spare, 0, time.Time{}
	}
}

// allows reports whether s may have one more channel. The caller has the lock.
func (b *Budget) allows(s *slots) bool {
	all := b.total()
	// A connection with no channel has nothing to lose, so it tries if no other can give one up.
	if all.taken < b.limit() || (s.taken == 0 && all.taken <= all.kept()-s.kept()) {
		return true
	}
	b.lacks()
	return false
}

// mostLasting returns how many lasting channels leave the others their turns. The caller has the lock.
func (b *Budget) mostLasting() int {
	spare := min(b.limit()-b.total().consuming, cmp.Or(b.spare, math.MaxInt))
	return max(min(spare/2, spare-leastSpare), 0)
}

// askForLasting has a lasting channel closed, if more are open than the limit has come to allow.
func (b *Budget) askForLasting() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total().lasting > b.mostLasting() {
		task.Signal(b.surplus)
	}
}

// spent reports whether all the channels that the limit allows are taken.
func (b *Budget) spent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total().taken >= b.limit()
}

// takeIdle returns an idle channel of any connection that the broker is reading, or nil.
func (b *Budget) takeIdle() *Channel {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.members {
		select {
		case c := <-s.idle:
			if !c.Session.Blocked() {
				return c
			}
			c.Session.work.Go(func() { c.Close(c.Session.life) })
		default:
		}
	}
	return nil
}

// WithinLimit runs fn on a session, and again on the next if that one was closed over a limit on channels.
func WithinLimit(ctx context.Context, session func(context.Context) (*Session, error), fn func(*Session) error) error {
	for {
		s, err := session(ctx)
		if err != nil {
			return err
		}
		if err = fn(s); err == nil || s.Alive() {
			return err
		}
		select {
		case <-s.life.Done():
		case <-ctx.Done():
		}
		if !isChannelLimit(context.Cause(s.life)) {
			return err
		}
	}
}
