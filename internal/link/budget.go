package link

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// A limit that was found by passing it is tried again once channels have been
// lacking for firstPatience. Passing it costs a connection, so each find doubles that.
const (
	firstPatience   = 30 * time.Second
	longestPatience = time.Hour
)

// Budget keeps the channels of a service's connections, together, within the limit for their
// user or node. A broker does not announce that: it closes the connection that passes it.
type Budget struct {
	wanted chan struct{} // unbuffered; see [Session.ChannelWanted]
	freed  chan struct{} // signalled when a channel closes or falls idle

	mu           sync.Mutex // also guards the counts of each member
	members      []*slots
	limit        int // 0 while none is known
	patience     time.Duration
	lackingSince time.Time // when the limit first refused a channel, or zero
}

// NewBudget returns a budget that knows of no limit.
func NewBudget() *Budget { return &Budget{wanted: make(chan struct{}), freed: make(chan struct{}, 1)} }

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
		b.limit, b.lackingSince = max(b.total().opened, 1), time.Time{}
		// The broker counts channels with a delay, so a burst may have got past the limit that it names.
		if named := namedLimit.FindStringSubmatch(cause.Error()); named != nil {
			n, _ := strconv.Atoi(named[1])
			b.limit = min(b.limit, max(n, 1))
		}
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
		sum = counts{sum.taken + s.taken, sum.opened + s.opened, sum.lasting + s.lasting, sum.consuming + s.consuming, sum.held + s.held}
	}
	return sum
}

// allows reports whether s may have one more channel. The caller has the lock.
func (b *Budget) allows(s *slots) bool {
	all := b.total()
	// A connection with no channel has nothing to lose, so it tries if no other can give one up.
	if b.limit == 0 || all.taken < b.limit || (s.taken == 0 && all.taken <= all.kept()-s.kept()) {
		return true
	}
	if b.lackingSince.IsZero() {
		b.lackingSince = time.Now()
	}
	if time.Since(b.lackingSince) > b.patience {
		b.limit = 0
	}
	return b.limit == 0
}

// spent reports whether all the channels that the limit allows are taken.
func (b *Budget) spent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit > 0 && b.total().taken >= b.limit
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
