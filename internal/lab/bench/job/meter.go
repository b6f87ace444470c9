package job

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Measure runs work, and returns what it cost this process.
func Measure(j Job, work func() error) (Result, error) {
	runtime.GC()
	if j.Profile != "" {
		file, err := os.Create(j.Profile)
		if err != nil {
			return Result{}, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return Result{}, err
		}
		defer pprof.StopCPUProfile()
	}
	peakHeap := watchHeap()
	allocs, cpu, start := allocations(), cpuTime(), time.Now()
	err := work()
	return Result{
		Elapsed:  time.Since(start),
		CPU:      cpuTime() - cpu,
		Allocs:   allocations() - allocs,
		PeakHeap: peakHeap(),
		Resident: peakResident(),
	}, err
}

// watchHeap samples the heap until the function that it returns is called for the peak.
func watchHeap() func() uint64 {
	var (
		peak    uint64
		sampler sync.WaitGroup
		stop    = make(chan struct{})
		samples = []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	)
	sample := func() {
		metrics.Read(samples)
		peak = max(peak, samples[0].Value.Uint64())
	}
	sampler.Go(func() {
		for ticks := time.Tick(10 * time.Millisecond); ; sample() {
			select {
			case <-ticks:
			case <-stop:
				return
			}
		}
	})
	return func() uint64 {
		close(stop)
		sampler.Wait()
		sample()
		return peak
	}
}

func allocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// peakResident is 0 outside Linux. Getrusage will not do: a child inherits its parent's peak.
func peakResident() uint64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib uint64
	_, _ = fmt.Sscan(rest, &kib)
	return kib << 10
}
