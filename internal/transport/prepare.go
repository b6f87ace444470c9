package transport

import (
	"context"
	"errors"
	"log/slog"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// start connects a link. Without fail-fast, what waits for someone else's queue
// or exchange is left to the link, which goes on trying to declare it.
func start(ctx context.Context, l *link.Link) error {
	err := l.Start(ctx)
	if !l.Config.FailFast && topology.Pending(err) {
		return nil
	}
	return topology.Advise(err)
}

func (r *rabbit) Prepare(ctx context.Context, l topology.Listening) error {
	if _, err := r.Session(ctx); err != nil { // the topology comes first
		return err
	}
	return retryingFewTimes(ctx, r.consuming, func(s *link.Session) error {
		warnings, err := r.topology.Prepare(ctx, s, l)
		if err == nil {
			for _, warning := range warnings {
				r.consuming.Log.Warn("check where failed messages go", "queue", l.Queue, "reason", warning)
			}
			if !r.topology.Traits(l.Queue).Temporary {
				r.forwardRetries(ctx, s, l.Queue) // those that an earlier process stored
			}
		}
		return err
	})
}

func (r *rabbit) HasDeadLetters(ctx context.Context, queue string) (bool, error) {
	ctx, cancel := task.Within(ctx, r.publishing.Config.Template.SendTimeout)
	defer cancel()
	session, err := r.consuming.Session(ctx)
	if err != nil {
		return false, err
	}
	if err = r.topology.FindDeadLetters(ctx, session, queue); errors.Is(err, wire.ErrNoExchange) {
		return false, nil
	}
	return err == nil, err
}

// steerPartitioned takes a send to a partitioned queue of the topology straight
// to its exchange. Any other sender's passes through the queue's entrance.
func (r *rabbit) steerPartitioned(s *publish.Send) {
	if s.Exchange == "" && s.Delay <= 0 {
		s.Exchange = r.topology.PartitionExchange(s.Key)
	}
}

func spareConnection(options link.Options) topology.SpareConnection {
	options.Role, options.Log = "declaring", slog.New(slog.DiscardHandler)
	options.Prepare = func(context.Context, *link.Session) error { return nil }
	return func(ctx context.Context, fn func(context.Context, *link.Session) error) error {
		l := link.New(options)
		defer l.Close(ctx)
		dial, cancel := task.Within(ctx, options.Config.ConnectionTimeout)
		defer cancel()
		session, err := l.Session(dial)
		if err != nil {
			return err
		}
		return fn(ctx, session)
	}
}
