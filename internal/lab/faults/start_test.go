package faults_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
)

// requireRefusedStart requires a start to fail for a cause, and not by running out of time.
func (s *scenario) requireRefusedStart(settings, cause string, opts ...framework.Option) error {
	s.t.Helper()
	app, ctx := s.Build(s.Config(settings), opts...), testapp.Context(s.t)
	require.NoError(s.t, app.Listen(s.worker(nil)))
	err := app.Start(ctx)
	require.ErrorContains(s.t, err, cause)
	require.NoError(s.t, ctx.Err(), "the start waited for its context")
	assert.False(s.t, app.Health().Live)
	return err
}

func TestMistakesFailTheStartAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ settings, cause string }{
		"password":                   {"password: hunter2", "ACCESS_REFUSED"},
		"password without fail-fast": {"password: hunter2\nfail-fast: false", "ACCESS_REFUSED"},
		"vhost":                      {"virtual-host: nowhere", "vhost"},
		"conflicting queue":          {quorum, "inequivalent arg"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.Declare("work", nil)
			err := s.requireRefusedStart(c.settings, c.cause)
			assert.NotContains(t, err.Error()+s.Log.String(), "hunter2")
			testapp.Until(t, func() bool { return s.proxy.Connections() == 0 }, "the sockets to close")
		})
	}
}

func TestStartWithoutBroker(t *testing.T) {
	t.Parallel()
	t.Run("reports the cause", func(t *testing.T) {
		s := newScenario(t)
		s.proxy.Refuse()
		var err error
		for try := 0; try < 3 && !strings.Contains(fmt.Sprint(err), s.proxy.Addr()); try++ { // a stalled machine may not dial in time
			err = byDeadline(t, time.Second, s.Build(s.Config(classic)).Start)
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		assert.ErrorContains(t, err, s.proxy.Addr())
	})
	t.Run("keeps its deadline in a black hole", func(t *testing.T) {
		s := newScenario(t)
		s.proxy.BlackHole()
		require.ErrorIs(t, byDeadline(t, 200*time.Millisecond, s.Build(s.Config(classic)).Start), context.DeadlineExceeded)
	})
	t.Run("waits for it", func(t *testing.T) {
		s, started := newScenario(t), make(chan error, 1)
		s.proxy.Refuse()
		app := s.Build(s.Config(classic))
		require.NoError(t, app.Listen(s.worker(nil)))
		go func() { started <- app.Start(testapp.Context(t)) }()
		testapp.Until(t, func() bool { return app.Health().Connections[0].LastError != "" }, "a dial to fail")
		require.Empty(t, started)
		s.restore(app)
		require.NoError(t, testapp.Next(t, started))
		s.send(app, 10)
		s.awaitAllHandled()
	})
	t.Run("goes on without fail-fast", func(t *testing.T) {
		s := newScenario(t)
		s.proxy.Refuse()
		app := s.Start(shop+"fail-fast: false", s.worker(nil))
		assert.True(t, app.Health().Live)
		assert.False(t, app.Health().Ready)
		awaitConfirms := s.sendAsync(app, "shop", "order.new", 10)
		s.restore(app)
		awaitConfirms()
		s.awaitAllHandled()
	})
}

func TestListenerAddedDuringOutage(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic)
	s.cut(app)
	require.NoError(t, app.Listen(s.worker(nil)))
	s.restore(app)
	s.send(app, 10)
	s.awaitAllHandled()
}

// The password changes, the source of passwords fails, and then it catches up.
func TestCredentialsAreAskedAtEachDial(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	before, after := s.vhost+"-before", s.vhost+"-after"
	for _, user := range []string{before, after} {
		require.NoError(t, s.admin.AddUser(t.Context(), user, "secret of "+user, s.vhost))
	}
	var user atomic.Pointer[string]
	user.Store(&before)
	app := s.Run(s.Build(s.Config(classic), framework.Credentials(func(context.Context) (framework.Login, error) {
		if name := user.Load(); name != nil {
			return framework.Login{Username: *name, Password: config.Secret("secret of " + *name)}, nil
		}
		return framework.Login{}, errors.New("the vault is sealed")
	})), s.worker(nil))

	user.Store(new("nobody"))
	s.proxy.Reset()
	s.awaitLastError(app, "ACCESS_REFUSED")
	user.Store(nil)
	s.awaitLastError(app, "the vault is sealed")
	user.Store(&after)
	s.awaitReady(app)
	s.send(app, 10)
	s.awaitAllHandled()
	testapp.Until(t, func() bool {
		all := s.connections()
		return len(all) == 2 && all[0].User == after && all[1].User == after
	}, "both connections to have the new login")
	assert.NotContains(t, s.Log.String(), "secret of")
}

func TestConnectionNames(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	app := s.Start(classic+"connection-name: billing", s.worker(nil))
	s.cut(app)
	s.restore(app)
	testapp.Until(t, func() bool { return len(s.connections()) == 2 }, "the old connections to go")
	all := s.connections()
	assert.ElementsMatch(t, []string{"billing (publishing)", "billing (consuming)"}, []string{all[0].Name, all[1].Name})
}
