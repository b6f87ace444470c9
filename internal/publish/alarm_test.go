package publish_test

import (
	"context"
	"errors"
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

func TestObstacle(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	assert.NoError(t, f.publisher.Obstacle())
	f.block()
	assert.ErrorContains(t, f.publisher.Obstacle(), "memory")
	f.On(scripted.ConnectionOpen, func(c *scripted.Call) { c.Conn.Drop() })
	f.conn.Drop()
	f.eventually(func() bool { return errors.Is(f.publisher.Obstacle(), wire.ErrDisconnected) })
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
