//go:build faults

package faults_test

import (
	"cmp"
	"context"
	"os"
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
		var failures atomic.Int64
		var over atomic.Bool
		s.fill(backlog)
		s.Start(work, s.worker(func(context.Context, *number) error {
			if over.Load() {
				return nil
			}
			failures.Add(1)
			return errBoom
		}))
		time.Sleep(outage)
		over.Store(true)

		s.t.Log(failures.Load(), "calls failed in", outage)
		assert.Less(s.t, failures.Load(), backlog/10+3*int64(outage.Seconds()), "the outage churned the backlog")
		s.within(5*time.Second, func() { s.awaitHandled(100) })
		assert.Zero(s.t, s.awaitAllHandled().duplicates)
	})
}
