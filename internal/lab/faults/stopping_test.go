package faults_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx" //nolint:depguard // these cases are about services that fx runs

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// patientStop keeps a stop waiting for its handlers for longer than any test waits.
const patientStop = "listener.simple.shutdown-timeout: 10m\n"

// startHeld starts an application whose handler holds one message until the returned gate is closed.
func (s *scenario) startHeld(settings string) (*framework.App, chan struct{}) {
	gate := make(chan struct{})
	app := s.Start(settings, s.heldWorker(gate))
	s.fill(1)
	s.awaitBusy(app, 1)
	return app, gate
}

// heldWorker also gives up when the test ends, so that a failed case does not wait for patientStop.
func (s *scenario) heldWorker(gate <-chan struct{}) listener.Listener {
	return s.worker(func(ctx context.Context, _ *number) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.t.Context(), cancel)()
		return hold(ctx, gate)
	})
}

func inBackground(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}

func requireStillWaiting(t *testing.T, result <-chan error) {
	t.Helper()
	select {
	case err := <-result:
		require.FailNow(t, "it returned while a handler was running", "with %v", err)
	case <-time.After(300 * time.Millisecond):
	}
}

func TestStopWaitsForAPauseThatIsDraining(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app, gate := s.startHeld(classic + patientStop)
	paused := inBackground(func() error { return app.Pause(t.Context(), "work") })
	requireStillWaiting(t, paused)
	stopped := inBackground(func() error { return app.Stop(t.Context()) })
	requireStillWaiting(t, stopped)

	close(gate)
	require.NoError(t, testapp.Next(t, paused))
	require.NoError(t, testapp.Next(t, stopped))
	assert.Equal(t, 1, s.totals().handled)
	s.awaitQueue("work", 0, 0)
}

func TestSecondStopKeepsItsOwnDeadline(t *testing.T) {
	parallelUnlessTimed(t)
	s := newScenario(t)
	app, gate := s.startHeld(classic + patientStop)
	first := inBackground(func() error { return app.Stop(t.Context()) })
	requireStillWaiting(t, first)
	s.within(time.Second, func() { t.Log("the second returned", byDeadline(t, 200*time.Millisecond, app.Stop)) })
	close(gate)
	t.Log("the first returned", testapp.Next(t, first))
}

func TestHandlerPausesAndResumesItsListener(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Build(s.Config(classic))
	s.Run(app, s.worker(func(ctx context.Context, m *number) error {
		if m.Body == 0 {
			assert.NoError(t, app.Pause(ctx, "work"))
			assert.NoError(t, app.Resume(ctx, "work"))
		}
		return nil
	}))
	s.fill(1)
	s.awaitHandled(1)
	s.fill(300)
	assert.Zero(t, s.awaitAllHandled().duplicates)
	s.awaitListener(app, listener.Running)
}

func TestHandlerStopsItsApplication(t *testing.T) {
	t.Parallel()
	s, returned := newScenario(t), make(chan error, 1)
	app := s.Build(s.Config(classic + "listener.simple.shutdown-timeout: 30s"))
	s.Run(app, s.worker(func(ctx context.Context, _ *number) error {
		began := time.Now()
		returned <- app.Stop(ctx)
		assert.Less(t, time.Since(began), 20*time.Second, "Stop waited for its own caller")
		return ctx.Err()
	}))
	s.fill(1)
	require.NoError(t, testapp.Next(t, returned))
	testapp.Until(t, func() bool { return !app.Health().Live && len(s.connections()) == 0 }, "the stop to end")
	assert.Equal(t, 1, s.totals().handled)
	s.awaitQueue("work", 0, 0)
}

func TestStoppingServiceIsLiveAndNotReady(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app, gate := s.startHeld(classic + patientStop)
	stopped := inBackground(func() error { return app.Stop(t.Context()) })
	testapp.Until(t, func() bool { return !app.Health().Ready }, "readiness to end")
	requireStillWaiting(t, stopped)
	assert.True(t, app.Health().Live)
	close(gate)
	require.NoError(t, testapp.Next(t, stopped))
	assert.False(t, app.Health().Live)
}

// startUnderFx is startHeld for a service that fx runs.
func (s *scenario) startUnderFx(settings string, more ...fx.Option) (service *fx.App, app *framework.App, gate chan struct{}) {
	gate = make(chan struct{})
	service = fx.New(fx.NopLogger, fx.Supply(s.Log.Logger()), framework.Module(s.Source(settings)),
		framework.Listeners(func() listener.Listener { return s.heldWorker(gate) }), fx.Populate(&app), fx.Options(more...))
	require.NoError(s.t, service.Start(testapp.Context(s.t)))
	s.t.Cleanup(func() { _ = service.Stop(context.Background()) })
	s.fill(1)
	s.awaitBusy(app, 1)
	return service, app, gate
}

// It runs alone, since it signals the whole process.
func TestProbesFromTheSignalUnderFx(t *testing.T) {
	s, draining, drained := newScenario(t), make(chan struct{}), make(chan struct{})
	httpServer := fx.Invoke(func(lc fx.Lifecycle, _ *framework.App) { // which fx stops before the listeners
		lc.Append(fx.StopHook(func() {
			close(draining)
			_ = hold(t.Context(), drained)
		}))
	})
	service, app, gate := s.startUnderFx(classic+patientStop, httpServer)
	signalled := service.Wait()
	require.True(t, app.Health().Ready)

	self, err := os.FindProcess(os.Getpid())
	require.NoError(t, err)
	require.NoError(t, self.Signal(syscall.SIGTERM))
	testapp.Next(t, signalled)
	stopped := inBackground(func() error { return service.Stop(t.Context()) })
	testapp.Next(t, draining)
	testapp.Until(t, func() bool { return !app.Health().Ready }, "readiness to end while HTTP drains")
	assert.True(t, app.Health().Live, "while HTTP drains")

	close(drained)
	requireStillWaiting(t, stopped)
	assert.True(t, app.Health().Live, "while a handler finishes")
	assert.False(t, app.Health().Ready, "while a handler finishes")
	close(gate)
	require.NoError(t, testapp.Next(t, stopped))
	s.awaitQueue("work", 0, 0)
}

func TestShutdownTimeoutThatFxCutsShortIsLogged(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	service, _, gate := s.startUnderFx(classic + "listener.simple.shutdown-timeout: 25s")
	ctx, cancel := context.WithTimeout(t.Context(), service.StopTimeout()) // as fx's Run does
	defer cancel()
	stopped := inBackground(func() error { return service.Stop(ctx) })
	testapp.Until(t, func() bool { return s.Log.Count("shutdown-timeout") > 0 }, "the log to name the setting")
	close(gate)
	t.Log("Stop returned", testapp.Next(t, stopped))
}
