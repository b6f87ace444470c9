package proxy_test

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/springhare/springhare/internal/broker/proxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echoProxy returns a proxy to a server that repeats what it reads.
func echoProxy(t *testing.T) *proxy.Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var server sync.WaitGroup
	server.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			server.Go(func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		server.Wait()
	})
	p, url := proxy.For(t, "amqp://user:secret@"+listener.Addr().String()+"/vhost")
	require.Equal(t, "amqp://user:secret@"+p.Addr()+"/vhost", url)
	return p
}

func dial(t *testing.T, p *proxy.Proxy) net.Conn {
	conn, err := net.Dial("tcp", p.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func ping(conn net.Conn, waitLimit time.Duration) error {
	_ = conn.SetDeadline(time.Now().Add(waitLimit))
	if _, err := conn.Write([]byte{1}); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func awaitConnections(t *testing.T, p *proxy.Proxy, want int) {
	require.Eventually(t, func() bool { return p.Connections() == want }, time.Minute, time.Millisecond)
}

func TestResetAndRefuse(t *testing.T) {
	p := echoProxy(t)
	conn := dial(t, p)
	require.NoError(t, ping(conn, time.Minute))
	assert.Equal(t, 1, p.Connections())
	p.Reset()
	require.ErrorIs(t, ping(conn, time.Minute), syscall.ECONNRESET)
	awaitConnections(t, p, 0)

	p.Refuse()
	_, err := net.Dial("tcp", p.Addr())
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	require.NoError(t, p.Accept())
	require.NoError(t, ping(dial(t, p), time.Minute))
}

func TestBlackHole(t *testing.T) {
	p := echoProxy(t)
	busy, idle := dial(t, p), dial(t, p)
	require.NoError(t, ping(busy, time.Minute))
	require.NoError(t, ping(idle, time.Minute))

	p.BlackHole()
	late := dial(t, p)
	require.ErrorIs(t, ping(busy, 200*time.Millisecond), os.ErrDeadlineExceeded)
	require.ErrorIs(t, ping(late, 200*time.Millisecond), os.ErrDeadlineExceeded)
	awaitConnections(t, p, 3)
	require.NoError(t, late.Close())
	awaitConnections(t, p, 2)

	p.Heal()
	require.ErrorIs(t, ping(busy, time.Minute), syscall.ECONNRESET)
	require.NoError(t, ping(idle, time.Minute))
	require.NoError(t, ping(dial(t, p), time.Minute))
}

func TestLatencyKeepsTheStreamWhole(t *testing.T) {
	p := echoProxy(t)
	p.SetLatency(10 * time.Millisecond)
	conn := dial(t, p)
	start := time.Now()
	require.NoError(t, ping(conn, time.Minute))
	assert.GreaterOrEqual(t, time.Since(start), 20*time.Millisecond)

	sent := make([]byte, 12<<20)
	_, _ = rand.Read(sent)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		_, err := conn.Write(sent)
		assert.NoError(t, err)
		assert.NoError(t, conn.(*net.TCPConn).CloseWrite())
	})
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.True(t, string(sent) == string(got), "the echo differs")
}
