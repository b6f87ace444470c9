package faults_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/template"
)

// The quick run has an eighth of the default max-prefetch-size, and of each load.
var (
	scale        = sized(8, 1)
	prefetchSize = (64 << 20) / scale
)

// requireSmall watches a service for some seconds after its first call. Its heap
// must stay within a small multiple of max-prefetch-size, and its goroutines few.
func (s *scenario) requireSmall(spec service.Spec, handle func(context.Context) service.Result) {
	s.t.Helper()
	called := make(chan struct{}, 1)
	child := s.supervise(classic+fmt.Sprintf("listener.simple.max-prefetch-size: %dB", prefetchSize), spec,
		func(ctx context.Context, _ service.Message) service.Result {
			select {
			case called <- struct{}{}:
			default:
			}
			return handle(ctx)
		})
	testapp.Next(s.t, called)
	var peak service.Usage
	for end := time.Now().Add(sized(2*time.Second, 15*time.Second)); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
		now, err := child.Usage(testapp.Context(s.t))
		require.NoError(s.t, err)
		peak = service.Usage{Heap: max(peak.Heap, now.Heap), Goroutines: max(peak.Goroutines, now.Goroutines)}
	}
	s.t.Logf("at most %d MiB of live heap and %d goroutines", peak.Heap>>20, peak.Goroutines)
	assert.Less(s.t, peak.Heap, 3*prefetchSize)
	assert.Less(s.t, peak.Goroutines, 400)
}

// sendBodies sends n messages of a size through a template with these settings.
func (s *scenario) sendBodies(settings string, n, size int) {
	s.t.Helper()
	sender := s.Start(classic + settings)
	padding, pending := strings.Repeat("x", size), make([]*template.Pending, n)
	for i := range pending {
		pending[i] = sender.Template().SendAsync(s.t.Context(), "", "work", s.encode(service.Body{ID: s.newID(), Key: fmt.Sprint(i % 1000), Padding: padding}))
	}
	for _, p := range pending {
		require.NoError(s.t, p.Wait(s.t.Context()))
	}
	s.stop(sender)
}

func slowly(ctx context.Context) service.Result {
	select {
	case <-time.After(500 * time.Millisecond):
	case <-ctx.Done():
	}
	return service.Succeed
}

func TestMemoryWithFailingProducerBatches(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.sendBodies("template.batch-size: 1000", 200_000/scale, 0)
	s.requireSmall(service.Spec{}, func(context.Context) service.Result { return service.Fail })
}

func TestMemoryWithCompressedBodiesInOrder(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.sendBodies("template: {compression: gzip, max-message-size: 32MB}", sized(20, 40), (20<<20)/scale)
	s.requireSmall(service.Spec{Ordered: true}, slowly)
}

func TestMemoryWithLargeBodies(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.URL = s.direct
	s.sendBodies("template.max-in-flight: 2", sized(25, 50), 15_000_000/scale)
	s.requireSmall(service.Spec{}, slowly)
	assert.LessOrEqual(t, s.held(), aFew)
}
