package template

import (
	"context"
	"sync"

	"github.com/springhare/springhare/internal/task"
)

// observeSends is the outermost middleware of a template with telemetry.
func (t *Template) observeSends(next Sender) Sender {
	return func(ctx context.Context, out *Outgoing) error {
		ctx, end := t.telemetry.BeginSend(ctx, &out.Message, out.batchable())
		err := task.ErrPanicked
		defer func() { end(err) }()
		err = next(ctx, out)
		return err
	}
}

// sendObserved is the asynchronous send of a template with telemetry and no other middleware.
func (t *Template) sendObserved(ctx context.Context, out *Outgoing, finish func(context.Context, error)) (context.Context, error) {
	t.outcomes.helpIfOver(t.settings.MaxInFlight)
	ctx, end := t.telemetry.BeginSend(ctx, &out.Message, out.batchable())
	_, err := t.publish(ctx, out, func(err error) {
		t.outcomes.add(&t.chains, func() {
			end(err)
			finish(ctx, err)
		})
	})
	if err != nil {
		end(err)
	}
	return ctx, err
}

// outcomeQueue takes the ends of sends off the goroutine that reads confirms,
// which a slow exporter must not hold up.
type outcomeQueue struct {
	mu       sync.Mutex
	ends     []func()
	draining bool
}

func (q *outcomeQueue) add(owner *task.Group, end func()) {
	q.mu.Lock()
	q.ends = append(q.ends, end)
	start := !q.draining
	q.draining = true
	q.mu.Unlock()
	if start && !owner.Go(q.drain) {
		q.drain() // The template has closed, so no confirm is held up.
	}
}

func (q *outcomeQueue) drain() {
	for {
		q.mu.Lock()
		ends := q.ends
		q.ends, q.draining = nil, len(ends) > 0
		q.mu.Unlock()
		if len(ends) == 0 {
			return
		}
		for _, end := range ends {
			end()
		}
	}
}

// helpIfOver bounds the queue: past limit, a sender works it off before it sends.
func (q *outcomeQueue) helpIfOver(limit int) {
	var ends []func()
	q.mu.Lock()
	if len(q.ends) > limit {
		ends, q.ends = q.ends, nil
	}
	q.mu.Unlock()
	for _, end := range ends {
		end()
	}
}
