package outbox_test

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/template"
)

func orderAcrossReplicas(s *stage) {
	const keys, each = 3, 20
	replicas := []*replica{s.start("").awaitRelaying(), s.start(""), s.start("")}
	var writers sync.WaitGroup
	for key := range keys {
		writers.Go(func() {
			for n := range each {
				if key == 0 && n == each/2 {
					assert.NoError(s.t, replicas[0].app.Stop(s.ctx)) // it can still store
				}
				r := replicas[(key+n)%len(replicas)]
				assert.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
					return r.Send(ctx, in, "", s.queue, key*each+n, template.OrderKey(strconv.Itoa(key)))
				}))
			}
		})
	}
	writers.Wait()
	replicas[1].flush()

	next := make([]int, keys)
	for _, n := range s.take(s.queue, s.Ready(s.queue)) {
		require.LessOrEqual(s.t, n%each, next[n/each], "key %d", n/each)
		next[n/each] = max(next[n/each], n%each+1)
	}
	assert.Equal(s.t, []int{each, each, each}, next)
}

func lateTransaction(s *stage) {
	const others = 80 // more gaps than the relay keeps apart
	s.needConcurrentWriters()
	r := s.start("").awaitRelaying()
	late, end := r.begin()
	require.NoError(s.t, r.Send(s.ctx, late, "", s.queue, -2, template.OrderKey("k")))
	for n := range others {
		require.ErrorIs(s.t, r.inTx(func(ctx context.Context, in tx) error {
			require.NoError(s.t, r.Send(ctx, in, "", s.queue, -3))
			return errBoom
		}), errBoom)
		r.commit(s.queue, "", n)
	}
	r.flush()
	assert.ElementsMatch(s.t, upTo(others), s.take(s.queue, s.Ready(s.queue)))

	end(true)
	r.commit(s.queue, "k", -1)
	assert.Equal(s.t, []int{-2, -1}, s.take(s.queue, 2))
}

func refusedRow(s *stage) {
	missing := s.queue + ".missing"
	r := s.start("")
	r.commit(missing, "held", 0)
	r.commit(s.queue, "held", 1, 2)
	r.commit(missing, "", 100)
	r.commit(s.queue, "free", 200)
	assert.Equal(s.t, []int{200}, s.take(s.queue, 1))
	s.awaitCount("springhare_held WHERE attempts >= 2 AND last_error LIKE '%.missing%no queue is bound%'", 2)
	r.awaitHealth("the refused rows", func(h framework.OutboxHealth) bool { return h.Refused == 2 && h.Backlog == 4 })
	assert.Contains(s.t, r.health().Refusal, missing)
	assert.True(s.t, r.app.Health().Ready)

	r.stop()
	r.commit(s.queue, "held", 3)
	next := s.start("")
	next.commit(s.queue, "HELD", 300)
	assert.Equal(s.t, []int{300}, s.take(s.queue, 1))
	brief, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	require.Error(s.t, next.Flush(brief))
	assert.Zero(s.t, s.Ready(s.queue), "the key is held for the next relay too")

	s.Declare(missing, nil)
	assert.ElementsMatch(s.t, []int{0, 100}, s.take(missing, 2))
	next.commit(s.queue, "held", 4)
	assert.Equal(s.t, []int{1, 2, 3, 4}, s.take(s.queue, 4))
	next.flush()
}

func damagedRow(s *stage) {
	r := s.start("")
	s.sql("INSERT INTO springhare_outbox (message, created_at) VALUES ('junk', 1), ('', 1)")
	r.commit(s.queue, "", 1)
	assert.Equal(s.t, []int{1}, s.take(s.queue, 1))
	s.awaitCount("springhare_held WHERE last_error LIKE '%stored message%'", 2)

	s.sql("DELETE FROM springhare_held")
	r.flush()
}

// rowComesBack does to the table what a restore, or a crash that loses a delete, does.
func rowComesBack(s *stage) {
	r := s.start("")
	require.NoError(s.t, r.inTx(func(ctx context.Context, in tx) error {
		require.NoError(s.t, r.Send(ctx, in, "", s.queue, 1))
		return r.Send(ctx, in, "", s.queue, 2, template.Delay(time.Hour))
	}))
	s.Take(s.queue, 1)
	r.flush()

	overriding := map[outbox.Dialect]string{outbox.Postgres: "OVERRIDING SYSTEM VALUE"}[s.database.Dialect]
	s.sql("INSERT INTO springhare_outbox (id, message, created_at) %s SELECT 1, message, 1 FROM springhare_delayed", overriding)
	assert.Equal(s.t, []int{2}, s.take(s.queue, 1))
}
