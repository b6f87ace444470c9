package publish_test

import (
	"context"
	"strconv"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/wire"
)

func (f *fixture) sendToExchanges(exchanges, each int) {
	var senders sync.WaitGroup
	for i := range exchanges {
		senders.Go(func() {
			for range each {
				assert.NoError(f.t, f.send("x"+strconv.Itoa(i), "m"))
			}
		})
	}
	senders.Wait()
}

func TestLanesTakeTurnsWithFewChannels(t *testing.T) {
	t.Parallel()
	for _, channels := range []int{1, 3} {
		f := start(t, scripted.Options{ChannelMax: channels})
		f.sendToExchanges(12, 15)
		assert.Len(t, f.bodies(180), 180, "a hand-over repeats nothing")
	}
}

func TestABusyLaneSharesTheOnlyChannel(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{ChannelMax: 1})
	busy, stop := context.WithCancel(f.ctx)
	var senders sync.WaitGroup
	defer senders.Wait()
	defer stop()
	for range 4 {
		senders.Go(func() {
			for busy.Err() == nil {
				assert.NoError(t, f.send("busy", "m"))
			}
		})
	}
	f.bodies(100)
	require.NoError(t, f.send("quiet", "m"))
	session, err := f.link.Session(f.ctx)
	require.NoError(t, err)
	require.NoError(t, session.Call(f.ctx, func(ch *amqp.Channel) error { return ch.Qos(1, 0, false) }))
}

func TestALimitThatTheBrokerDoesNotAnnounce(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	var mu sync.Mutex
	open := map[*scripted.Conn]int{}
	count := func(change int) func(*scripted.Call) {
		return func(c *scripted.Call) {
			mu.Lock()
			defer mu.Unlock()
			if open[c.Conn] += change; open[c.Conn] > 3 {
				c.Conn.Close(amqp.NotAllowed, "NOT_ALLOWED - number of channels opened for user 'guest' has reached the maximum allowed user limit of (3)")
			} else {
				c.Agree()
			}
		}
	}
	f.On(scripted.ChannelOpen, count(1))
	f.On(scripted.ChannelClose, count(-1))
	f.sendToExchanges(10, 10)
	assert.Equal(t, 2, f.link.Status().Connects)
}

func (f *fixture) ask(id string) (*publish.Send, *scripted.Call) {
	s := message("", "question")
	s.Request, s.Message.CorrelationId = true, id
	return f.publish(s), f.Next(scripted.Publish)
}

// reply answers a request on the channel that it came on, as direct reply-to does.
func (f *fixture) reply(request *scripted.Call, body string) {
	for _, consumer := range f.Calls(scripted.Consume) {
		if consumer.Channel == request.Channel {
			consumer.Deliver(scripted.Message{Publishing: amqp.Publishing{CorrelationId: request.Message.CorrelationId, Body: []byte(body)}})
		}
	}
}

func TestAReplyNeverAnswersAnotherRequest(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	timedOut, first := f.ask("same")
	require.Error(t, timedOut.Wait(ended()))
	a, second := f.ask("same")
	b, third := f.ask("same")
	assert.Equal(t, "same", third.Message.CorrelationId)

	f.reply(first, "late")
	f.reply(third, "third")
	require.NoError(t, b.Wait(f.ctx))
	f.reply(third, "third again")
	f.reply(second, "second")
	require.NoError(t, a.Wait(f.ctx))
	assert.Equal(t, []string{"second", "third"}, []string{string(a.Reply.Body), string(b.Reply.Body)})
	f.eventually(func() bool { return len(f.Calls(scripted.ChannelClose)) == 2 })
}

func TestAfterARefusedRequestTheNextHarmsNoOther(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	refuse := func(id string) {
		f.On(scripted.Publish, func(c *scripted.Call) {
			c.Channel.Close(amqp.AccessRefused, "ACCESS_REFUSED - write access to topic refused")
		})
		s, _ := f.ask(id)
		require.ErrorIs(t, s.Wait(f.ctx), wire.ErrRefused)
		f.On(scripted.Publish, nil)
	}
	refuse("first")
	healthy, call := f.ask("healthy")
	refuse("second")
	f.reply(call, "answer")
	require.NoError(t, healthy.Wait(f.ctx))
}

func TestARequestOutlivesThousandsOfLaterOnes(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	slow, call := f.ask("slow")
	for i := range 9000 {
		s := message("", "question")
		s.Request, s.Message.CorrelationId = true, strconv.Itoa(i)
		require.Error(t, f.publish(s).Wait(ended()))
	}
	_, _ = f.ask("last")
	f.eventually(func() bool { return len(f.Calls(scripted.Consume)) >= 2 })
	f.reply(call, "at last")
	require.NoError(t, slow.Wait(f.ctx))
	f.eventually(func() bool { return len(f.Calls(scripted.ChannelClose)) >= 1 })
}
