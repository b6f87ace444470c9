package faults_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// aFew is what a listener may hold beside one slow call.
const aFew = 8

// onEveryKindOfConsumer runs a case for each way of consuming that could stand in the way of a resize.
func onEveryKindOfConsumer(t *testing.T, run func(s *scenario, settings string, opts ...listener.Option)) {
	for name, c := range map[string]struct {
		settings string
		options  []listener.Option
	}{
		"classic":                         {settings: classic},
		"quorum":                          {settings: quorum},
		"ordered, classic":                {classic, []listener.Option{oneKey()}},
		"ordered, quorum":                 {quorum, []listener.Option{oneKey()}},
		"exclusive":                       {settings: classic + "listener.simple.exclusive: true"},
		"single active consumer, classic": {settings: singleActive("classic")},
		"single active consumer, quorum":  {settings: singleActive("quorum")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newScenario(t), c.settings, c.options...)
		})
	}
}

func TestSlowHandlerHoldsFewMessages(t *testing.T) {
	t.Parallel()
	onEveryKindOfConsumer(t, func(s *scenario, settings string, opts ...listener.Option) {
		var over atomic.Bool
		defer over.Store(true)
		s.Start(settings, s.worker(func(context.Context, *number) error {
			for end := time.Now().Add(sized(time.Second, 10*time.Second)); time.Now().Before(end) && !over.Load(); {
				time.Sleep(50 * time.Millisecond)
			}
			return nil
		}, opts...))
		s.fill(100)
		for handled := range 3 {
			s.awaitHandled(handled)
			assert.LessOrEqual(s.t, s.held(), aFew, "after %d calls", handled)
		}
	})
}

func TestWindowGrowsForAFastHandler(t *testing.T) {
	t.Parallel()
	onEveryKindOfConsumer(t, func(s *scenario, settings string, opts ...listener.Option) {
		const fast, backlog = 1500, 2000
		s.stop(s.Start(settings))
		s.fill(backlog)
		s.proxy.SetLatency(5 * time.Millisecond) // which a window of a few could not keep up with
		var order record[int]
		gate := make(chan struct{})
		app := s.Start(settings, s.worker(func(ctx context.Context, m *number) error {
			if order.add(m.Body) > fast {
				return hold(ctx, gate)
			}
			return nil
		}, opts...))
		// The window shrinks again once the handler blocks, which may be before a busy broker has counted it.
		testapp.Until(s.t, func() bool { return status(app).Held > 3*aFew }, "the listener to hold more than a few")
		s.awaitHandled(fast)
		close(gate)
		assert.Zero(s.t, s.awaitAllHandled().duplicates)
		assertInOrder(s.t, order.all())
	})
}

func TestNumericPrefetchIsExact(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s, permits := newScenario(t), make(chan struct{})
		defer close(permits)
		s.Start(work+"listener.simple.prefetch: 7", s.worker(func(ctx context.Context, _ *number) error { return hold(ctx, permits) }))
		s.fill(300)
		s.awaitQueue("work", 293, 7)
		permit(t, permits, 200)
		s.awaitQueue("work", 93, 7)
	})
}
