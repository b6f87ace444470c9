package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
)

// BenchmarkReplay runs the tool as a process on parked messages of 1 KiB, of which it selects all or one in a hundred.
func BenchmarkReplay(b *testing.B) {
	for _, kind := range []string{"classic", "quorum"} {
		for _, n := range []int{10_000, 100_000} {
			for _, every := range []int{1, 100} {
				b.Run(fmt.Sprintf("%s/parked=%d/every=%d", kind, n, every), func(b *testing.B) { benchmarkReplay(b, kind, n, every) })
			}
		}
	}
}

func benchmarkReplay(b *testing.B, kind string, n, every int) {
	messages, body := make([]amqp.Publishing, n), []byte(strings.Repeat("x", 1024))
	for i := range messages {
		messages[i] = parkedNumber(min(i%every, 1))
		messages[i].Body = body
	}
	var peak float64
	for b.Loop() {
		b.StopTimer()
		c := toolOn(b, testapp.New(b), "topology.queues: [{name: work, type: "+kind+"}, {name: work.dlq, type: "+kind+"}]")
		c.ok("topology", "apply")
		c.Publish("work.dlq", messages...)
		replay := c.process("parked", "replay", "work", "--reason", "timeout")
		b.StartTimer()

		require.NoError(b, replay.Start())
		ended := make(chan error)
		go func() { ended <- replay.Wait() }()
		for running := true; running; {
			select {
			case err := <-ended:
				require.NoError(b, err)
				running = false
			case <-time.After(20 * time.Millisecond):
				peak = max(peak, peakMiB(replay.Process.Pid))
			}
		}
		require.Equal(b, []int{n / every, n - n/every}, []int{c.Ready("work"), c.Ready("work.dlq")})
	}
	b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "msg/s")
	b.ReportMetric(peak, "peak-MiB")
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakMiB returns the most memory that a process has had resident, or 0 without
// Linux's /proc. The figure that comes with its exit status includes its parent's.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if match := highWaterMark.FindSubmatch(status); match != nil {
		kib, _ := strconv.ParseFloat(string(match[1]), 64)
		return kib / 1024
	}
	return 0
}
