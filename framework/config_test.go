package framework_test

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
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
