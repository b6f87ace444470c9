//go:build faults

package faults_test

import (
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
)

func TestLongRandomMix(t *testing.T) {
	node := brokertest.Node(t)
	for seed, work := range []string{classic, quorum} {
		m := startMix(scenarioOn(t, node).proxied(), work, uint64(seed)+2)
		m.addNodeFaults(node)
		for range 3 {
			m.round()
		}
		m.finish()
	}
}

func TestSoak(t *testing.T) {
	setting := os.Getenv("SPRINGHARE_SOAK")
	if setting == "" {
		t.Skip("SPRINGHARE_SOAK gives no duration")
	}
	duration, err := time.ParseDuration(setting)
	require.NoError(t, err)

	node := brokertest.Node(t)
	m := startMix(scenarioOn(t, node).proxied(), quorum, 4)
	m.addNodeFaults(node)
	var heaps, goroutines []int
	for end := time.Now().Add(duration); time.Now().Before(end) || len(heaps) < 2; {
		m.round()
		if m.replica != nil { // each sample is of one application that has caught up
			m.toggleReplica()
		}
		m.awaitReady(m.app)
		testapp.Until(t, func() bool { return m.Ready("work") == 0 }, "the backlog to go")
		m.collectParked()
		heaps, goroutines = append(heaps, liveHeap()-m.size()), append(goroutines, runtime.NumGoroutine())
	}
	t.Log("heap in bytes after each round:", heaps)
	t.Log("goroutines after each round:", goroutines)
	assert.Less(t, growth(heaps), 1<<20, "the heap grew")
	assert.Less(t, growth(goroutines), 20, "the goroutines grew")
	m.finish()
}

// growth compares the lowest of the last third of the samples with the lowest
// of the first. A leak lifts that floor, and work under way does not.
func growth(samples []int) int {
	third := max(len(samples)/3, 1)
	return slices.Min(samples[len(samples)-third:]) - slices.Min(samples[:third])
}

// size returns the tracker's own share of the heap.
func (tr *tracker) size() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return cap(tr.marks)
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
