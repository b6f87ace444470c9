package consume

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/config"
)

func listenerWith(workers int) *listener {
	l := &listener{settings: config.Default().Listener, log: slog.New(slog.DiscardHandler)}
	l.settings.Concurrency = workers
	return l
}

func TestTheSizerFollowsPaceDistanceAndSize(t *testing.T) {
	settle := func(z *sizer, pace time.Duration, size int64) int {
		at := z.since
		for range 40 {
			at += time.Second
			z.sawWork([]*job{{entry: ackEntry{size: size}}}, at-pace, at)
		}
		return z.advise(1, 0).window
	}
	near := newSizer(listenerWith(4), func() {})
	near.sawRoundTrip(200 * time.Microsecond)
	assert.Equal(t, 4, near.advise(1, 0).window, "at the start")
	assert.Equal(t, 4, settle(near, time.Second, 100), "slow handlers")
	assert.Greater(t, near.advise(1, 3).window, 4+3, "room beside messages in a pause")
	assert.Equal(t, largestWindow, settle(near, time.Microsecond, 100), "fast handlers")
	assert.Equal(t, largestWindow/16, near.advise(16, 0).window, "shared among queues")
	assert.Equal(t, 32, settle(near, time.Microsecond, 1<<20), "large bodies")
	assert.Equal(t, 1, settle(near, time.Microsecond, 60<<20), "bytes before workers")
	assert.Equal(t, 4, settle(near, time.Second, 100), "slow again")

	far := newSizer(listenerWith(1), func() {})
	far.sawRoundTrip(time.Second)
	assert.Greater(t, settle(far, 10*time.Millisecond, 100), 100, "a round trip's worth")
}

func TestThePacerTellsBadMessagesFromAnOutage(t *testing.T) {
	p := newPacer(listenerWith(1))
	var elapsed time.Duration
	failed := 0
	fail := func() {
		elapsed += time.Duration(p.interval.Load())
		for attempt := 1; attempt <= 3; attempt++ {
			p.record(attempt, errBoom)
		}
		failed++
	}
	for failed < 250 {
		fail()
	}
	assert.Less(t, elapsed, 2*time.Second)
	for elapsed < 10*time.Minute {
		fail()
	}
	assert.Less(t, failed, 1200)

	for range 3 {
		p.record(1, nil)
	}
	assert.False(t, p.slowed())
	for range 1000 {
		p.record(1, Reject(errBoom))
	}
	assert.False(t, p.slowed(), "a rejection is the message's own fault")
}

func TestThePacerLetsMessagesFailOnceIfTheirRetriesSucceed(t *testing.T) {
	p := newPacer(listenerWith(1))
	record := func(times, attempt int, err error) {
		for range times {
			p.record(attempt, err)
		}
	}
	record(300, 1, errBoom)
	assert.True(t, p.slowed())
	record(100, 2, nil)
	record(5000, 1, errBoom)
	assert.False(t, p.slowed())

	record(1, 1, nil)
	record(300, 1, errBoom)
	assert.True(t, p.slowed(), "once first attempts work, failures are news again")
}
