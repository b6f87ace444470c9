package link_test

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/link"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func newLink(t *testing.T, address string, changes ...func(*link.Options)) *link.Link {
	o := link.Options{
		Config: config.Default(), Log: slog.New(slog.DiscardHandler),
		Prepare: func(context.Context, *link.Session) error { return nil },
	}
	o.Config.Addresses = []string{address}
	for _, change := range changes {
		change(&o)
	}
	l := link.New(o)
	t.Cleanup(func() { l.Close(context.Background()) })
	return l
}

func sessionOf(t *testing.T, l *link.Link) *link.Session {
	session, err := l.Session(within(t, time.Minute))
	require.NoError(t, err)
	return session
}

func TestEveryAddressOfAHostIsTried(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{})
	_, port, _ := net.SplitHostPort(server.Addr())
	// The first address takes the socket and hangs up, and the second never answers.
	server.On(scripted.ConnectionOpen, func(c *scripted.Call) {
		switch len(server.Calls(scripted.ConnectionOpen)) {
		case 1:
			c.Conn.Drop()
		case 2:
		default:
			c.Agree()
		}
	})
	lookups := 0
	l := newLink(t, "localhost:"+port, func(o *link.Options) {
		o.LookupHost = func(context.Context, string) ([]string, error) {
			lookups++
			return []string{"127.0.0.1", "127.0.0.1", "127.0.0.1"}, nil
		}
	})
	require.NoError(t, l.Start(within(t, time.Minute)))
	assert.Equal(t, 1, lookups)
	assert.Equal(t, "localhost:"+port, l.Status().Address)
	assert.NoError(t, l.Status().Err, "the host has not failed")
}

func TestALimitOnConnectionsIsWaitedOut(t *testing.T) {
	t.Parallel()
	for text, passes := range map[string]bool{
		"NOT_ALLOWED - access to vhost '/' refused for user 'guest': connection limit (1) is reached": true,
		"NOT_ALLOWED - connection refused for user 'guest': user connection limit (1) is reached":     true,
		"NOT_ALLOWED - access to vhost '/' refused for user 'guest'":                                  false,
	} {
		server := scripted.Start(t, scripted.Options{})
		server.On(scripted.ConnectionOpen, func(c *scripted.Call) {
			if len(server.Calls(scripted.ConnectionOpen)) <= 2 {
				c.Conn.Close(amqp.NotAllowed, text)
			} else {
				c.Agree()
			}
		})
		err := newLink(t, server.Addr()).Start(within(t, time.Minute))
		assert.Equal(t, passes, err == nil, "%s: %v", text, err)
	}
}

func TestEachWaitEndsWithItsContext(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{ChannelMax: 2})
	l := newLink(t, server.Addr())
	session := sessionOf(t, l)
	const brief = 20 * time.Millisecond
	channel, err := session.Open(t.Context())
	require.NoError(t, err)

	for _, method := range []scripted.Method{scripted.Qos, scripted.ChannelOpen, scripted.ConnectionClose} {
		server.On(method, scripted.Withhold)
	}
	assert.ErrorIs(t, channel.Call(within(t, brief), func(ch *amqp.Channel) error { return ch.Qos(1, 0, false) }), context.DeadlineExceeded)
	_, err = session.Open(within(t, brief))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = session.Open(t.Context())
	assert.ErrorIs(t, err, amqp.ErrChannelMax)
	_, err = session.Take(within(t, brief))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	l.Close(within(t, brief))
	assert.False(t, session.Alive())
}

func TestAWaitForAChannelAsksForOne(t *testing.T) {
	t.Parallel()
	session := sessionOf(t, newLink(t, scripted.Start(t, scripted.Options{ChannelMax: 1}).Addr()))
	first, err := session.Open(t.Context())
	require.NoError(t, err)
	go func() {
		<-session.ChannelWanted()
		first.Release(t.Context())
	}()
	_, err = session.AwaitOpen(within(t, time.Minute))
	require.NoError(t, err)
	assert.True(t, first.Raw.IsClosed())
}

func TestLastingChannelsLeaveHalfForOthers(t *testing.T) {
	t.Parallel()
	session := sessionOf(t, newLink(t, scripted.Start(t, scripted.Options{ChannelMax: 3}).Addr()))
	first, err := session.OpenLasting(t.Context())
	require.NoError(t, err)
	_, err = session.OpenLasting(t.Context())
	require.ErrorIs(t, err, amqp.ErrChannelMax)
	first.Close(t.Context())
	require.Eventually(t, func() bool {
		_, err := session.OpenLasting(t.Context())
		return err == nil
	}, time.Minute, time.Millisecond)
}

func TestLastingChannelsDoNotCountToTheLinksOwnLimit(t *testing.T) {
	t.Parallel()
	session := sessionOf(t, newLink(t, scripted.Start(t, scripted.Options{}).Addr(), func(o *link.Options) { o.MaxChannels = 1 }))
	for range 3 {
		_, err := session.OpenLasting(t.Context())
		require.NoError(t, err)
	}
	_, err := session.Open(t.Context())
	require.NoError(t, err)
	_, err = session.Open(t.Context())
	require.ErrorIs(t, err, amqp.ErrChannelMax)
}

func TestAChannelThatBothSidesCloseAtOnceCanBeOpenedAgain(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{ChannelMax: 1})
	session, ctx := sessionOf(t, newLink(t, server.Addr())), within(t, time.Minute)
	server.On(scripted.ChannelClose, func(c *scripted.Call) { c.Channel.Close(amqp.NotFound, "NOT_FOUND") })
	first, err := session.Open(ctx)
	require.NoError(t, err)
	first.Close(ctx)

	closing := server.Next(scripted.ChannelClose)
	server.On(scripted.ChannelOpen, func(c *scripted.Call) {
		closing.Agree() // late
		c.Agree()
	})
	assert.NoError(t, session.Call(ctx, func(ch *amqp.Channel) error { return ch.Qos(1, 0, false) }))
}

func TestAnAlarmEndsWithItsConnection(t *testing.T) {
	t.Parallel()
	server := scripted.Start(t, scripted.Options{})
	l := newLink(t, server.Addr())
	session, conn := sessionOf(t, l), server.Next(scripted.ConnectionOpen).Conn
	conn.Block()
	require.Eventually(t, session.Blocked, time.Minute, time.Millisecond)
	conn.Drop()
	ctx := within(t, time.Minute)
	session.AwaitUnblocked(ctx)
	require.NoError(t, ctx.Err())
	assert.False(t, sessionOf(t, l).Blocked())
}
