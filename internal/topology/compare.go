package topology

import (
	"context"
	"errors"
	"strings"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
)

// The errors of comparing something that exists with its description.
var (
	ErrDiffers     = errors.New("it has other settings")
	ErrNotCompared = errors.New("comparing it over AMQP needs the permission to configure it")
)

// CompareQueue declares a queue that exists, which changes nothing, to hear whether it is as described.
func CompareQueue(ctx context.Context, s *link.Session, q config.Queue) error {
	if err := QueueExists(ctx, s, q.Name); err != nil {
		return err
	}
	_, err := declareWithSafeguards(ctx, s, q)
	return compared(err)
}

// CompareExchange is [CompareQueue] for an exchange.
func CompareExchange(ctx context.Context, s *link.Session, e config.Exchange) error {
	if err := InspectExchange(ctx, s, e.Name); err != nil {
		return compared(err)
	}
	return compared(declareExchange(ctx, s, e))
}

func compared(err error) error {
	switch {
	case forbidden(err):
		return ErrNotCompared
	case differingArgument(err) != "":
		return lack{strings.TrimPrefix(reason(err), "PRECONDITION_FAILED - "), ErrDiffers}
	}
	return err
}

// Differences returns the arguments in which a queue in the broker is not as described.
// As when declaring, it may lack those that Springhare adds.
func Differences(q config.Queue, actual map[string]any, equal func(a, b any) bool) (names []string) {
	want, given := Arguments(q, true), givenArguments(q)
	for name := range want {
		if (actual[name] != nil || given[name] != nil) && !equal(want[name], actual[name]) {
			names = append(names, name)
		}
	}
	for name := range actual {
		if want[name] == nil && name != argQueueType {
			names = append(names, name)
		}
	}
	return names
}
