package faults_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/observe"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// startMeasured starts an application with metrics. gauge reads one for the listener "work".
func (s *scenario) startMeasured(settings string, l listener.Listener) (app *framework.App, gauge func(name string) int) {
	reader := metric.NewManualReader()
	provider := metric.NewMeterProvider(metric.WithReader(reader))
	app = s.Run(s.Build(s.Config(settings), observe.OpenTelemetry(observe.MeterProvider(provider))), l)
	return app, func(name string) int {
		var all metricdata.ResourceMetrics
		require.NoError(s.t, reader.Collect(s.t.Context(), &all))
		for _, m := range all.ScopeMetrics[0].Metrics {
			if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == name {
				of, _ := sum.DataPoints[0].Attributes.Value("springhare.listener")
				require.Equal(s.t, "work", of.AsString())
				return int(sum.DataPoints[0].Value)
			}
		}
		require.FailNow(s.t, "there is no such metric", name)
		return 0
	}
}

func TestStallShowsInHealthAndMetrics(t *testing.T) {
	t.Parallel()
	s, gate := newScenario(t), make(chan struct{})
	app, gauge := s.startMeasured(classic+"listener.simple.stall-timeout: 200ms", s.heldWorker(gate))
	assert.Zero(t, gauge("springhare.listener.stalled"))
	s.fill(10)
	s.awaitListener(app, "stalled")
	assert.Equal(t, 1, gauge("springhare.listener.stalled"))
	assert.True(t, app.Health().Live)

	close(gate)
	s.awaitAllHandled()
	s.awaitQueue("work", 0, 0)
	s.awaitListener(app, listener.Running)
	assert.Zero(t, gauge("springhare.listener.stalled"))
}

func TestStandbyShowsInHealthAndMetrics(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"exclusive":                      classic + "listener.simple.exclusive: true",
		"single active consumer":         singleActive("classic"),
		"single active consumer, quorum": singleActive("quorum"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			active := s.Start(settings, s.worker(nil))
			s.fill(1)
			s.awaitHandled(1)
			s.awaitListener(active, "running")
			standby, gauge := s.startMeasured(settings, s.worker(nil))
			s.awaitListener(standby, "standby")
			assert.True(t, standby.Health().Ready)
			assert.Equal(t, 1, gauge("springhare.listener.standby"))

			s.stop(active)
			s.fill(1)
			s.awaitAllHandled()
			testapp.Until(t, func() bool { return status(standby).State == "running" }, "the standby to take over")
			assert.Zero(t, gauge("springhare.listener.standby"))
		})
	}
}
