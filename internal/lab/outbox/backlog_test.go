//go:build faults

package outbox_test

import (
	"bytes"
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/proxy"
	"github.com/springhare/springhare/internal/lab/dbtest"
	"github.com/springhare/springhare/template"
)

// These cases fill the relay's memory several times over, which takes too long for make test.
func init() {
	cases["a busy key holds up no other"] = busyKey
	cases["many refused rows hold up no other"] = manyRefused
	cases["more bytes than the relay holds"] = manyBytes
}

func TestNativePgxThroughPgBouncer(t *testing.T) {
	t.Parallel()
	conform(t, dbtest.PgBouncer(t, dbtest.Postgres(t, "fsync=off"), "exec").New, native)
}

const backlog = 6000

// allow gives a case more time than most.
func (s *stage) allow(d time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	s.t.Cleanup(cancel)
	s.ctx = ctx
}

func busyKey(s *stage) {
	s.allow(5 * time.Minute)
	var link *proxy.Proxy
	link, s.URL = proxy.For(s.t, s.URL)
	quiet := s.queue + ".quiet"
	s.Declare(quiet, nil)
	r := s.start("")
	link.SetLatency(20 * time.Millisecond)
	r.commit(s.queue, "busy", upTo(backlog)...)
	r.commit(quiet, "quiet", 1)
	s.Take(quiet, 1)
	assert.Less(s.t, s.Ready(s.queue), backlog/4)

	link.SetLatency(0)
	r.flush()
	assert.Equal(s.t, upTo(backlog), s.take(s.queue, backlog))
}

func manyRefused(s *stage) {
	s.allow(5 * time.Minute)
	const keys = 1500
	missing := s.queue + ".missing"
	r := s.start("")
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		for n := range backlog {
			require.NoError(s.t, r.Send(ctx, in, "", missing, n, template.OrderKey(strconv.Itoa(n%keys))))
		}
		return nil
	}))
	r.commit(s.queue, "free", 1)
	s.Take(s.queue, 1)
	s.awaitCount("springhare_held WHERE last_error IS NOT NULL", keys)

	s.Declare(missing, nil)
	r.flush()
	last := map[int]int{}
	for _, n := range s.take(missing, backlog) {
		require.Equal(s.t, last[n%keys], n/keys, "key %d", n%keys)
		last[n%keys]++
	}
}

func manyBytes(s *stage) {
	const messages, size = 12, 4 << 20
	r := s.start("")
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		for n := range messages {
			require.NoError(s.t, r.Send(ctx, in, "", s.queue, bytes.Repeat([]byte{byte(n)}, size), template.OrderKey("k")))
		}
		return nil
	}))
	for n, d := range s.Take(s.queue, messages) {
		assert.Equal(s.t, size, bytes.Count(d.Body, []byte{byte(n)}))
	}
}
