package link

import (
	"cmp"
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

// limit is what a link has learnt of a limit that the broker does not announce.
type limit struct {
	found    int // 0 for none
	patience time.Duration
}

// at returns the limit once it has been found anew.
func (l limit) at(found int) limit {
	return limit{max(found, 1), min(max(2*l.patience, firstPatience), longestPatience)}
}

// slots counts the channels of a session, and keeps them within its limit.
type slots struct {
	mu            sync.Mutex
	taken, opened int // taken includes those that are still opening
	lasting, held int
	consumers     map[string]int // how many channels each has
	most          int
	mostOrdinary  int // of those that are not lasting, unless 0
	limit
	lackingSince time.Time // when take first failed under the found limit, or zero
}

// take takes a slot if there is one.
func (s *slots) take() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.found > 0 && s.taken >= s.found {
		if s.lackingSince.IsZero() {
			s.lackingSince = time.Now()
		}
		if time.Since(s.lackingSince) <= s.patience {
			return false
		}
		s.found = 0
	}
	if s.taken >= s.most || s.taken-s.lasting >= cmp.Or(s.mostOrdinary, s.most) {
		return false
	}
	s.taken++
	return true
}

// addLasting changes the count of channels that are never given up for others,
// unless that would pass half of the slots or take the last.
func (s *slots) addLasting(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > 0 && (s.lasting+n > cmp.Or(s.found, s.most)/2 || s.lastIsLeft()) {
		return false
	}
	s.lasting += n
	return true
}

// addConsumer changes the count of a consumer's channels, unless a new consumer would take the last slot.
func (s *slots) addConsumer(name string, n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.consumers[name] == 0 && s.lastIsLeft() {
		return false
	}
	if s.consumers[name] += n; s.consumers[name] == 0 {
		delete(s.consumers, name)
	}
	return true
}

// addHeld changes the count of channels whose holders may need another, unless a second one would take the last slot.
func (s *slots) addHeld(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > 0 && s.held > 0 && s.lasting+len(s.consumers)+s.held >= cmp.Or(s.found, s.most)-1 {
		return false
	}
	s.held += n
	return true
}

func (s *slots) lastIsLeft() bool { return s.lasting+len(s.consumers) >= s.most-1 }

// halve lowers the limit to half of the open channels, or as near as the lasting
// ones allow. It returns by how many those pass it.
func (s *slots) halve() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit, s.lackingSince = s.at(max(s.opened/2, s.lasting+1)), time.Time{}
	return max(s.opened-s.found, 0)
}

// exceeded reports whether more slots are taken than the found limit allows.
func (s *slots) exceeded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.found > 0 && s.taken > s.found
}

// add changes the counts.
func (s *slots) add(taken, opened int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken += taken
	s.opened += opened
}

// limitAfter returns the found limit for the session that follows this one,
// which cause has ended. A broker does not announce its limits for a user or a
// node: it closes the connection that passes one. In that case makeRoom, if set, adds to the limit.
func (s *slots) limitAfter(cause error, makeRoom func() int) limit {
	s.mu.Lock()
	known, opened := s.limit, s.opened
	s.mu.Unlock()
	if wire.Code(cause) != amqp.NotAllowed || !strings.Contains(cause.Error(), "channels") {
		return known
	}
	if makeRoom != nil {
		opened += makeRoom()
	}
	return known.at(opened)
}
