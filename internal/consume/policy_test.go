package consume

import (
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/springhare/springhare/config"
)

var errBoom = errors.New("boom")

func TestDefaultRequeuesDoubleWithJitterAndEndInParking(t *testing.T) {
	settings := config.Default().Listener
	for attempt, want := range map[int]time.Duration{1: 200 * time.Millisecond, 2: 400 * time.Millisecond, 8: 25600 * time.Millisecond, 14: 30 * time.Second} {
		waits := map[time.Duration]bool{}
		for range 20 {
			next := (&history{attempts: attempt - 1}).fail(&settings, errBoom)
			assert.Equal(t, Requeued, next.outcome)
			assert.InDelta(t, float64(want)*(1+jitter/2), float64(next.wait), float64(want)*jitter/2, "attempt %d", attempt)
			waits[next.wait] = true
		}
		assert.Greater(t, len(waits), 1)
	}
	assert.Equal(t, Parked, (&history{attempts: 14}).fail(&settings, errBoom).outcome)

	settings.MaxDeliveries = config.Unlimited
	next := (&history{attempts: 1_000_000}).fail(&settings, errBoom)
	assert.Equal(t, Requeued, next.outcome)
	assert.LessOrEqual(t, next.wait, 36*time.Second)
}

func TestRequeuesUseNoneOfTheRetries(t *testing.T) {
	settings := config.Default().Listener
	settings.Retry.Delays = []time.Duration{time.Second, time.Minute}
	var h history
	for range 3 {
		assert.Equal(t, Requeued, h.fail(&settings, Requeue(errBoom)).outcome)
	}
	assert.Equal(t, []step{{Delayed, time.Second}, {Delayed, time.Minute}, {Parked, 0}},
		[]step{h.fail(&settings, errBoom), h.fail(&settings, errBoom), h.fail(&settings, errBoom)})
	assert.Equal(t, 6, h.attempts)
}

func TestRetryAfterSetsOneWaitAndCountsAsAnyFailure(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*config.Listener)
		outcome Outcome
	}{
		"requeues":    {func(l *config.Listener) { l.MaxDeliveries = 2 }, Delayed},
		"no requeues": {func(l *config.Listener) { l.MaxDeliveries, l.DefaultRequeueRejected = 2, false }, Delayed},
		"in place":    {func(l *config.Listener) { l.Retry.Enabled, l.Retry.MaxAttempts = true, 2 }, Retried},
		"delays":      {func(l *config.Listener) { l.Retry.Delays = []time.Duration{time.Second} }, Delayed},
	} {
		settings, h := config.Default().Listener, history{}
		c.change(&settings)
		assert.Equal(t, step{c.outcome, time.Hour}, h.fail(&settings, RetryAfter(errBoom, time.Hour)), name)
		assert.Equal(t, Parked, h.fail(&settings, RetryAfter(errBoom, time.Hour)).outcome, name)
	}
}

func TestALongPauseIsSpentInTiers(t *testing.T) {
	for left, want := range map[time.Duration]time.Duration{
		-time.Second: 0, 400 * time.Millisecond: 0, 800 * time.Millisecond: time.Second, 9 * time.Second: time.Second,
		25 * time.Second: 10 * time.Second, 48 * time.Hour: 5 * time.Minute,
	} {
		assert.Equal(t, want, tier(left), left)
	}
}

func TestTheMemoryIsBoundedAndKeepsEqualMessagesApart(t *testing.T) {
	var m memory
	const n = 2*memorySize + 10
	for i := range fingerprint(n) {
		m.put(i, record{history: history{attempts: 3}})
	}
	assert.LessOrEqual(t, len(m.young)+len(m.old), 2*memorySize)
	for id, want := range map[fingerprint]bool{0: false, n - memorySize: true, n - 1: true} {
		_, known := m.take(id)
		assert.Equal(t, want, known)
	}

	twin := fingerprintOf("q", &amqp.Delivery{Body: []byte("same")})
	m.put(twin, record{history: history{attempts: 1}})
	m.put(twin, record{history: history{attempts: 2}})
	var attempts []int
	for range 3 {
		r, _ := m.take(twin)
		attempts = append(attempts, r.attempts)
	}
	assert.Equal(t, []int{1, 2, 0}, attempts)
}
