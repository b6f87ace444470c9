package link

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAFoundLimitIsTriedAgainOnlyAfterALongLack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := slots{most: 2, limit: limit{}.at(1)}
		assert.True(t, s.take())
		time.Sleep(2 * firstPatience)
		assert.False(t, s.take())
		time.Sleep(2 * firstPatience)
		assert.True(t, s.take())
		assert.False(t, s.take())
	})
}

func TestAHalvedLimitGrowsAgainWhileChannelsTakeTurnsAndLaterEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := slots{most: 8, taken: 4, opened: 4}
		for _, want := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute} {
			s.halve()
			s.taken = 2
			began := time.Now()
			for !s.take() && time.Since(began) < time.Hour {
				s.add(-1, 0) // one gives way to the other
				assert.True(t, s.take())
				time.Sleep(time.Second)
			}
			assert.Equal(t, want+time.Second, time.Since(began))
		}
	})
}
