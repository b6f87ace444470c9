package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

func TestTargetsCompareMediansWithTheBestPeerOfEachMetric(t *testing.T) {
	series := func(name string, role Role, cpu time.Duration, rates ...int) Series {
		s := Series{Name: name, Role: role}
		for _, rate := range rates {
			s.Runs = append(s.Runs, job.Result{Count: rate, Elapsed: time.Second, CPU: cpu * time.Duration(rate)})
		}
		return s
	}
	rows := []Row{{
		Name: "work",
		Series: []Series{
			series("own", Subject, 7*time.Microsecond, 9000, 1800, 1000),
			series("quick", GoPeer, 20*time.Microsecond, 1000),
			series("frugal", GoPeer, 10*time.Microsecond, 500),
		},
		Targets: []Target{{Rate, GoPeer, 1.7, 2}, {CPU, GoPeer, 0.6, 0.5}, {Rate, Spring, 1, 0}},
	}}
	table := Targets(rows, GoPeer)
	assert.Contains(t, table, "| msg/s | quick | reached | 1,800 | 1,000 | 1.80x |")
	assert.Contains(t, table, "| CPU µs/msg | frugal | **missed** | 7 | 10 | 0.70x |")
	assert.Empty(t, Targets(rows, Spring), "Spring did not run")
}
