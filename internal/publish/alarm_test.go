package publish_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

func TestAFirstSendUnderAnAlarmOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.block()
	first := f.publish(message("shop", "first"))
	require.ErrorIs(t, f.publish(message("shop", "given up")).Wait(ended()), wire.ErrNotSent)
	f.conn.Drop()
	require.NoError(t, first.Wait(f.ctx))
	assert.Equal(t, []string{"first"}, f.bodies(1))
}

func TestAlarmsThatComeAndGoDuringWrites(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.On(scripted.Publish, func(c *scripted.Call) {
		c.Agree()
		c.Conn.Block()
		c.Conn.Unblock()
	})
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 300 {
				assert.NoError(t, f.send("shop", "m"))
			}
		})
	}
	senders.Wait()
	assert.Len(t, f.Calls(scripted.ChannelOpen), 1)
}

func TestFailFast(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	try := func() error {
		s := message("", "copy")
		s.FailFast = true
		return f.publisher.Publish(f.ctx, s)
	}
	f.block()
	assert.ErrorIs(t, try(), wire.ErrNotSent)
	assert.ErrorContains(t, try(), "memory")

	f.On(scripted.ConnectionOpen, func(c *scripted.Call) { c.Conn.Drop() })
	f.conn.Drop()
	f.eventually(func() bool { return f.link.Outage() != nil })
	assert.ErrorIs(t, try(), wire.ErrNotSent)
	assert.ErrorIs(t, try(), wire.ErrDisconnected)

	f.On(scripted.ConnectionOpen, nil)
	require.NoError(t, f.send("", "later"))
	assert.Equal(t, []string{"later"}, f.bodies(1))
}

// stuckLog holds each warning until its context ends.
type stuckLog struct {
	slog.Handler
	until context.Context
}

func (stuckLog) Enabled(_ context.Context, level slog.Level) bool { return level == slog.LevelWarn }
func (h stuckLog) WithAttrs([]slog.Attr) slog.Handler             { return h }

func (h stuckLog) Handle(context.Context, slog.Record) error {
	<-h.until.Done()
	return nil
}

func TestAStuckLogHoldsUpNoAlarm(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{}, func(o *link.Options) { o.Log = slog.New(stuckLog{until: t.Context()}) })
	for range 20 {
		f.block()
		f.conn.Unblock()
		require.NoError(t, f.send("shop", "m"))
	}
}
