package wire

import (
	"cmp"
	"errors"
)

// ReplyRoute takes a reply through the meanings of a reply-to, until one reaches a queue.
type ReplyRoute struct {
	addresses []Address
	familiar  bool
	first     error
}

// NewReplyRoute returns a route that is at the likeliest meaning.
func NewReplyRoute(replyTo string) *ReplyRoute {
	addresses, familiar := ReplyAddresses(replyTo)
	return &ReplyRoute{addresses: addresses, familiar: familiar}
}

// Address returns where to send the reply next.
func (r *ReplyRoute) Address() Address { return r.addresses[0] }

// HasMore reports whether there are meanings after that one.
func (r *ReplyRoute) HasMore() bool { return len(r.addresses) > 1 }

// After takes a send's result, and says to send again or gives the reply's outcome.
// A requester that has gone is no failure.
func (r *ReplyRoute) After(err error) (again bool, outcome error) {
	if !WrongAddress(err) {
		return false, err
	}
	switch r.first = cmp.Or(r.first, err); {
	case r.HasMore():
		r.addresses = r.addresses[1:]
		return true, nil
	case r.familiar && errors.Is(r.first, ErrUnroutable):
		return false, nil
	}
	return false, r.first
}

// WrongAddress reports whether a send failed because of where it went.
func WrongAddress(err error) bool {
	return errors.Is(err, ErrUnroutable) || errors.Is(err, ErrNoExchange) || errors.Is(err, ErrRefused)
}
