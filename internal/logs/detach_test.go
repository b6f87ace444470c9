package logs_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/logs"
)

// gatedHandler writes no line until its gate is closed.
type gatedHandler struct {
	slog.Handler
	gate chan struct{}
}

func (h gatedHandler) Handle(ctx context.Context, r slog.Record) error {
	<-h.gate
	return h.Handler.Handle(ctx, r)
}

func TestADetachedLoggerWritesInOrderBeforeItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log, wait := logs.Detach(slog.New(slog.NewTextHandler(&out, nil)))
		log.With("a", 1).WithGroup("g").Info("first", "b", 2)
		log.Debug("hidden")
		log.Info("second")
		assert.Regexp(t, `^.*msg=first a=1 g.b=2\n.*msg=second\n$`, out.String())
		require.NoError(t, wait(t.Context()))
	})
}

func TestAWriterThatBlocksCostsOneShortWaitAndBoundedLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		gate := make(chan struct{})
		open := sync.OnceFunc(func() { close(gate) })
		defer open()
		log, wait := logs.Detach(slog.New(gatedHandler{slog.NewTextHandler(&out, nil), gate}))
		began := time.Now()
		for range 1007 {
			log.Info("line")
		}
		assert.Equal(t, 100*time.Millisecond, time.Since(began))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, wait(ctx), context.DeadlineExceeded)

		open()
		require.NoError(t, wait(t.Context()))
		assert.Equal(t, 1000, strings.Count(out.String(), "msg=line"))
		assert.Contains(t, out.String(), "omitted=7")
	})
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("closed") }

func TestAWriterThatPanicsLosesOnlyItsLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, wait := logs.Detach(slog.New(slog.NewTextHandler(panickingWriter{}, nil)))
		began := time.Now()
		log.Info("first")
		log.Info("second")
		require.NoError(t, wait(t.Context()))
		assert.Zero(t, time.Since(began))
	})
}
