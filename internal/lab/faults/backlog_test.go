//go:build faults

package faults_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The modes take turns on one backlog, and the last run drains it.
func TestMillionMessageBacklog(t *testing.T) {
	const backlog, slowly, mostHeap = 1_000_000, 4000, 4 << 20
	s := newScenario(t)
	s.URL = s.direct
	s.Declare("work", nil)
	for range 50 {
		s.fill(backlog / 50)
	}

	for _, mode := range acknowledgeModes {
		before, handled := liveHeap(), s.totals().handled
		app := s.Start("listener.simple.acknowledge-mode: "+mode, s.worker(func(_ context.Context, m *number) error {
			time.Sleep(time.Millisecond)
			return ackIn(mode, m)
		}))
		var heaps []int
		for i := 1; i <= 10; i++ {
			s.awaitHandled(handled + i*slowly/10)
			heaps = append(heaps, liveHeap()-before)
		}
		s.stop(app)
		t.Logf("%s: the heap grew by %d to %d KiB", mode, slices.Min(heaps)>>10, slices.Max(heaps)>>10)
		assert.Less(t, slices.Max(heaps), mostHeap, mode)
		s.awaitQueue("work", backlog-s.totals().handled, 0) // the stop dropped nothing
	}

	before, most := liveHeap(), 0
	s.Start("listener.simple.acknowledge-mode: none", s.worker(nil))
	for handled := backlog / 20; handled <= backlog; handled += backlog / 20 {
		s.awaitHandled(handled)
		most = max(most, liveHeap()-before)
	}
	t.Logf("draining: the heap grew by %d KiB at most", most>>10)
	assert.Less(t, most, mostHeap)
	assert.Equal(t, totals{confirmed: backlog, handled: backlog}, s.awaitAllHandled())
}

func TestThousandsOfExchanges(t *testing.T) {
	s := newScenario(t)
	s.sendToExchanges(s.Start(classic, s.worker(nil)), 4000)
}
