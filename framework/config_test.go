package framework_test

import (
	"context"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestAReplacedConfigurationReadsNoFile(t *testing.T) {
	t.Parallel()
	refused := framework.Module(config.FS(fstest.MapFS{"application.yml": {Data: []byte("spring.rabbitmq.hots: a")}}))
	require.ErrorContains(t, fx.New(fx.NopLogger, refused).Err(), "did you mean host?")

	var got *config.Config
	want := config.Default()
	require.NoError(t, fx.New(fx.NopLogger, refused, fx.Replace(want), fx.Populate(&got)).Err())
	assert.Same(t, want, got)
}

func TestAGivenUpGuaranteeIsLoggedOnce(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	r.Run(r.Build(r.Config("publisher-returns: false")))
	assert.Equal(t, 1, r.Log.Count("gives up a guarantee"))
}

func TestAGuaranteeGivenUpInCodeIsLoggedOnce(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	careless := listener.Settings(func(s *config.Listener) {
		s.AcknowledgeMode, s.MaxDeliveries = config.AcknowledgeNone, config.Unlimited
	})
	handle := func(context.Context, *listener.Message[string]) error { return nil }
	r.Declare("a", nil)
	r.Declare("b", nil)
	r.Start("listener: {simple: {max-deliveries: unlimited}, named: [{name: b, acknowledge-mode: auto}]}",
		listener.Handle("a", handle, careless), listener.Handle("b", handle, careless))
	assert.Equal(t, 1, r.Log.Count("max-deliveries: is unlimited"))
	assert.Equal(t, 1, r.Log.Count("acknowledge-mode: is none"))
}
