package link

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errPassed = &amqp.Error{
	Code: amqp.NotAllowed, Server: true, Reason: "NOT_ALLOWED - number of channels opened for user 'a' has reached the maximum allowed user limit of (6)",
}

// member joins b with that many open channels.
func member(b *Budget, open int) *slots {
	s := &slots{most: 100, counts: counts{taken: open, opened: open}, consumers: map[string]int{}}
	b.join(s)
	return s
}

// fill takes the slots that s can have.
func fill(s *slots) (n int) {
	for s.take() {
		n++
	}
	return n
}

func TestConnectionsShareTheLimitThatOneHasFound(t *testing.T) {
	for name, c := range map[string]struct {
		open  int
		cause error
		want  int
	}{
		"another process has the rest": {3, errPassed, 0},
		"a burst got past it":          {9, errPassed, 1},
		"lost for another reason":      {3, amqp.ErrClosed, 100},
	} {
		b := NewBudget()
		member(b, 2)
		b.leave(member(b, c.open), c.cause)
		assert.Equal(t, c.want, fill(member(b, 0)), name)
	}
}

func TestAConnectionTriesForItsFirstChannelIfNoOtherCanBeGivenUp(t *testing.T) {
	b := NewBudget()
	listening := member(b, 1)
	b.leave(member(b, 0), errPassed)
	listening.add(5, 5)
	for i := range 6 {
		assert.Zero(t, fill(member(b, 0)))
		require.NoError(t, listening.addConsumer(strconv.Itoa(i), 1))
	}
	assert.Equal(t, 1, fill(member(b, 0)))
}

func TestConsumersAndTwoSpareChannelsFitHoweverFewWereOpenAtTheLimit(t *testing.T) {
	b := NewBudget()
	b.leave(member(b, 1), errPassed)
	s := member(b, 0)
	for _, name := range []string{"a", "b", "c"} {
		require.NoError(t, s.addConsumer(name, 1))
	}
	assert.False(t, s.addLasting(1))
	assert.Equal(t, 5, fill(s))
}

func TestEarlierHoldersLeaveAChannelForTheirReplies(t *testing.T) {
	b := NewBudget()
	sending := member(b, 2)
	sending.held = 2
	b.leave(member(b, 1), errPassed)
	assert.False(t, sending.addHeld(1))
	assert.Equal(t, 1, fill(sending))
}

func TestResizesLeaveAChannelForTheirHandlersSends(t *testing.T) {
	b := NewBudget()
	b.leave(member(b, 1), errPassed)
	s := member(b, 0)
	for _, name := range []string{"a", "b", "a"} {
		require.NoError(t, s.addConsumer(name, 1))
	}
	require.ErrorIs(t, s.addConsumer("b", 1), amqp.ErrChannelMax)
	require.True(t, s.addHeld(1))
	assert.False(t, s.addLasting(1))
	assert.Equal(t, 5, fill(s))
	require.NoError(t, s.addConsumer("a", -1))
	require.NoError(t, s.addConsumer("b", 1))
}

func TestHoldersLeaveHalfOfTheSharedLimit(t *testing.T) {
	b := NewBudget()
	b.leave(member(b, 8), &amqp.Error{Code: amqp.NotAllowed, Server: true, Reason: "too many channels"})
	listening, sending := member(b, 0), member(b, 0)
	require.NoError(t, listening.addConsumer("work", 1))
	assert.Equal(t, []bool{true, true, false}, []bool{listening.addHeld(1), sending.addHeld(1), sending.addHeld(1)})
}

func TestAFoundLimitIsTriedAgainOnlyAfterALongLackAndLaterEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget()
		for _, want := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute} {
			b.leave(member(b, 2), errPassed)
			s := member(b, 2)
			time.Sleep(time.Hour) // with no lack
			began := time.Now()
			for !s.take() && time.Since(began) < time.Hour {
				s.add(-1, 0) // one gives way to the other
				assert.True(t, s.take())
				time.Sleep(time.Second)
			}
			assert.Equal(t, want+2*time.Second, time.Since(began))
			b.leave(s, amqp.ErrClosed)
		}
	})
}
