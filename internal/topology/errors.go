package topology

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/wire"
)

// ErrUnavailable is the error of a queue that exists but does not answer, as when its node is down.
var ErrUnavailable = errors.New("the queue is unavailable")

// Missing marks the broker's "not found" as [wire.ErrNoQueue], [wire.ErrNoExchange]
// or [ErrUnavailable], which share its code.
func Missing(err error) error {
	if wire.Code(err) != amqp.NotFound {
		return err
	}
	kind := wire.ErrNoQueue
	if text, explained := strings.CutPrefix(reason(err), "NOT_FOUND - "); strings.HasPrefix(text, "no exchange ") {
		kind = wire.ErrNoExchange
	} else if explained && !strings.HasPrefix(text, "no ") {
		kind = ErrUnavailable
	}
	if errors.Is(err, kind) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// Pending reports whether all that is wrong is that queues or exchanges are not
// there yet, so that another team's deploy or a node's return may put it right.
func Pending(err error) bool {
	if several, ok := errors.AsType[failures](err); ok {
		return !slices.ContainsFunc(several, func(err error) bool { return !Pending(err) })
	}
	return isAbsent(err) || errors.Is(err, ErrUnavailable)
}

// Advise adds the way out to the error of a plan that the user was not permitted to declare.
func Advise(err error) error {
	if several, _ := errors.AsType[failures](err); !slices.ContainsFunc(several, forbidden) {
		return err
	}
	return fmt.Errorf("%w\nthe broker's operator can import the result of `springhare topology export`; then set dynamic: false", err)
}

// failures are independent errors.
type failures []error

func (f failures) Error() string   { return errors.Join(f...).Error() }
func (f failures) Unwrap() []error { return f }

// add keeps an error, and reports whether there was none.
func (f *failures) add(err error) bool {
	if err != nil {
		*f = append(*f, err)
	}
	return err == nil
}

func (f failures) orNil() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

// reason returns the broker's own words.
func reason(err error) string {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e.Reason
	}
	return ""
}

func forbidden(err error) bool { return wire.Code(err) == amqp.AccessRefused }

func describe(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}
