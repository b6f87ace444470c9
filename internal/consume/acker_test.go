package consume

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/transport"
)

// account is the broker's side of a channel. It fails the test on any frame
// that the broker would refuse, or that settles a delivery against its verdict.
type account struct {
	t     *testing.T
	acker *acker

	mu          sync.Mutex
	last        uint64
	outstanding map[uint64]bool
	verdicts    map[uint64]transport.Verdict
	frames      int
}

func newAccount(t *testing.T, window int, starved bool) *account {
	a := &account{t: t, outstanding: map[uint64]bool{}, verdicts: map[uint64]transport.Verdict{}}
	a.acker = newAcker(window, a.receive, func() bool { return starved })
	return a
}

func (a *account) receive(frames []transport.Settlement) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, f := range frames {
		a.frames++
		assert.True(a.t, a.outstanding[f.Tag], "tag %d is unknown or settled twice", f.Tag)
		covered, verdict := []uint64{f.Tag}, f.Verdict
		if verdict == transport.AckThrough {
			verdict = transport.Ack
			covered = slices.DeleteFunc(slices.Collect(maps.Keys(a.outstanding)), func(tag uint64) bool { return tag > f.Tag })
		}
		for _, tag := range covered {
			if want, settled := a.verdicts[tag]; !settled || want != verdict {
				a.t.Errorf("frame %v covers tag %d, which is settled=%v with verdict %v", f, tag, settled, want)
			}
			delete(a.outstanding, tag)
		}
	}
}

// deliver returns nil if the window is full.
func (a *account) deliver() *ackEntry {
	a.mu.Lock()
	if len(a.outstanding) == a.acker.window {
		a.mu.Unlock()
		return nil
	}
	a.last++
	a.outstanding[a.last] = true
	a.mu.Unlock()
	e := &ackEntry{tag: a.last, size: 1}
	a.acker.enter(e)
	return e
}

func (a *account) settle(e *ackEntry, verdict transport.Verdict) {
	a.mu.Lock()
	a.verdicts[e.tag] = verdict
	a.mu.Unlock()
	a.acker.settle(e, verdict)
}

func (a *account) unacked() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.outstanding)
}

func TestAckerSettlesEachDeliveryOnceAndAsTold(t *testing.T) {
	verdicts := append(slices.Repeat([]transport.Verdict{transport.Ack}, 12), transport.Requeue, transport.HandBack, transport.Reject)
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			a := newAccount(t, 1+random.IntN(1<<random.IntN(7)), random.IntN(2) == 0)
			var open []*ackEntry
			var workers sync.WaitGroup
			for range 400 {
				switch dice := random.IntN(100); {
				case dice < 50:
					if e := a.deliver(); e != nil {
						open = append(open, e)
					}
				case dice < 98 && len(open) > 0:
					i := random.IntN(1 + random.IntN(len(open))) // mostly the older ones
					e, verdict := open[i], verdicts[random.IntN(len(verdicts))]
					open = slices.Delete(open, i, i+1)
					if seed%2 == 0 {
						a.settle(e, verdict)
					} else {
						workers.Go(func() { a.settle(e, verdict) })
					}
				default: // however slow the open ones are, no other waits longer than maxAckDelay
					time.Sleep(maxAckDelay + 1)
					synctest.Wait()
					require.Equal(t, len(open), a.unacked(), "seed %d", seed)
				}
			}
			workers.Wait()
			a.acker.close()
			require.Equal(t, len(open), a.unacked(), "seed %d", seed)
		})
	}
}

func TestAckerMergesAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAccount(t, 250, true)
		for range 10_000 {
			a.settle(a.deliver(), transport.Ack)
		}
		a.acker.close()
		assert.Zero(t, a.unacked())
		assert.LessOrEqual(t, a.frames, 10_000/125+2)
	})
}

func TestAckerAcksAtOnceWhereWaitingWouldCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quiet := newAccount(t, 250, true)
		defer quiet.acker.close()
		for range 3 {
			quiet.settle(quiet.deliver(), transport.Ack)
			assert.Zero(t, quiet.unacked(), "a listener that goes idle")
			time.Sleep(time.Second)
		}

		for _, held := range []int{0, 15} {
			narrow := newAccount(t, held+1, true)
			defer narrow.acker.close()
			for range held {
				narrow.deliver()
			}
			for range 100 {
				narrow.settle(narrow.deliver(), transport.Ack)
				require.Equal(t, held, narrow.unacked(), "the only free slot of the window")
			}
		}
	})
}

func TestAckerWithholdsUntilToldOtherwise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAccount(t, 4, true)
		defer a.acker.close()
		a.acker.withhold(true)
		for _, verdict := range []transport.Verdict{transport.Ack, transport.Requeue, transport.Ack, transport.Ack} {
			a.settle(a.deliver(), verdict)
		}
		time.Sleep(time.Minute)
		assert.Equal(t, 4, a.unacked())
		assert.Equal(t, ackState{full: true, withheld: true}, a.acker.state())

		a.acker.withhold(false)
		assert.Zero(t, a.unacked())
	})
}
