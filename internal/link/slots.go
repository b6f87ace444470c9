package link

import (
	"cmp"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// counts are numbers of channels.
type counts struct {
	taken, opened int // taken includes those that are still opening
	// These are not given up when another wants a channel. A consumer counts once.
	lasting, consuming, held int
	// further counts the channels that consumers have besides their first, as while a window is resized.
	further int
}

func (c counts) kept() int { return c.lasting + c.consuming + c.held }

// slots counts the channels of a session, and keeps them within its own limit and its budget.
type slots struct {
	budget *Budget
	idle   chan *Channel
	counts
	consumers    map[string]int // how many channels each has
	most         int
	mostOrdinary int // of those that are not lasting, unless 0
}

// take takes a slot if there is one.
func (s *slots) take() bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	if s.taken >= s.most || s.taken-s.lasting >= cmp.Or(s.mostOrdinary, s.most) || !s.budget.allows(s) {
		return false
	}
	s.taken++
	return true
}

// add changes the counts.
func (s *slots) add(taken, opened int) {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.taken += taken
	s.opened += opened
}

// addLasting changes the count of channels that take no turns, unless that would
// pass half of the slots, take the last, or take more than the budget has for them.
func (s *slots) addLasting(n int) bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	if n > 0 && (s.lasting >= s.most/2 || s.lasting+s.consuming >= s.most-1) {
		return false
	}
	if n > 0 && s.budget.total().lasting >= s.budget.mostLasting() {
		s.budget.lacks()
		return false
	}
	s.lasting += n
	return true
}

// addConsumer changes the count of a consumer's channels, unless a new consumer would take the session's last slot.
// Further channels get half of the spare ones, since the handlers that keep them open may need to send.
func (s *slots) addConsumer(name string, n int) error {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	if s.consumers[name] == 0 && s.lasting+s.consuming >= s.most-1 {
		return fmt.Errorf("a connection may have %d channels, and needs one for each queue or partition and one to spare; "+
			"raise the broker's channel_max or requested-channel-max: %w", s.most, amqp.ErrChannelMax)
	}
	if n > 0 && s.consumers[name] > 0 && s.budget.spare > 0 && s.budget.total().further >= s.budget.spare/2 {
		return errNoChannel
	}
	if s.consumers[name] += n; s.consumers[name] == 0 {
		delete(s.consumers, name)
	}
	s.further += n - (len(s.consumers) - s.consuming)
	s.consuming = len(s.consumers)
	return nil
}

// addHeld changes the count of channels whose holders may need another, unless that would pass
// half of the slots that can be had. One is always allowed.
func (s *slots) addHeld(n int) bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	reached := func(c counts, limit int) bool { return c.held >= max((limit-c.lasting-c.consuming-c.further)/2, 1) }
	if n > 0 && (reached(s.counts, s.most) || reached(s.budget.total(), s.budget.limit())) {
		return false
	}
	s.held += n
	return true
}
