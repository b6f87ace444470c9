//go:build faults

package faults_test

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The outage lasts a minute. SPRINGHARE_OUTAGE=10m gives its full length.
func TestOutageOfTheHandlersDatabase(t *testing.T) {
	outage, err := time.ParseDuration(cmp.Or(os.Getenv("SPRINGHARE_OUTAGE"), "1m"))
	require.NoError(t, err)
	onEveryQueue(t, func(s *scenario, work string) {
		const backlog = 10_000
		var failures record[int]
		var over atomic.Bool
		s.fill(backlog)
		s.Start(work, s.worker(func(_ context.Context, m *number) error {
			if over.Load() {
				return nil
			}
			failures.add(m.Body)
			return errBoom
		}))
		time.Sleep(outage)
		over.Store(true)

		calls := failures.all()
		touched := len(slices.Compact(slices.Sorted(slices.Values(calls))))
		s.t.Log(len(calls), "calls failed in", outage, "on", touched, "messages")
		assert.Less(s.t, touched, backlog/10+int(outage.Seconds()), "the outage churned the backlog")
		assert.LessOrEqual(s.t, len(calls), 4*touched, "the outage used up attempts")
		s.within(5*time.Second, func() { s.awaitHandled(100) })
		assert.Zero(s.t, s.awaitAllHandled().duplicates)
	})
}

// No first attempt succeeds, so only the retries can show that this is no outage.
func TestBacklogWhoseFirstAttemptsAllFail(t *testing.T) {
	for settings, backlog := range map[string]int{"concurrency: 16": 50_000, "prefetch: 250": 20_000, "prefetch: 1": 2_000} {
		t.Run(settings, func(t *testing.T) {
			s := newScenario(t)
			s.stop(s.Start(quorum))
			s.fill(backlog)
			s.Start(quorum+"listener.simple: {retry.delays: [100ms], "+settings+"}", s.worker(func(_ context.Context, m *number) error {
				if m.Attempt == 1 {
					return errBoom
				}
				return nil
			}))
			s.awaitAllHandled()
		})
	}
}
