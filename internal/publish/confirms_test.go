package publish_test

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/wire"
)

func TestConfirmsInAnyOrderFindTheirSends(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.On(scripted.Publish, scripted.Withhold)
	sends, calls := make([]*publish.Send, 60), make([]*scripted.Call, 60)
	for i := range sends {
		sends[i], calls[i] = f.publish(message("shop", strconv.Itoa(i))), f.Next(scripted.Publish)
	}
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(sends)) {
		[]func(){calls[i].Agree, calls[i].Nack, calls[i].Return}[i%3]()
		require.ErrorIs(t, sends[i].Wait(f.ctx), []error{nil, wire.ErrNacked, wire.ErrUnroutable}[i%3])
	}
}

func TestSendsThatHaveEndedFreeTheirRoom(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{}, func(o *link.Options) { o.Config.Template.MaxInFlight = 4 })
	f.punish(scripted.Withhold)
	for range 20 {
		s := f.publish(message("shop", "bad"))
		f.Next(scripted.Publish)
		require.ErrorIs(t, s.Wait(ended()), wire.ErrUnconfirmed)
	}
	require.NoError(t, f.send("shop", "good"))

	f.block()
	for range 20 {
		require.ErrorIs(t, f.publish(message("shop", "unsent")).Wait(ended()), wire.ErrNotSent)
	}
	f.conn.Unblock()
	require.NoError(t, f.send("shop", "good"))
	assert.NotContains(t, f.bodies(22), "unsent")
}

func TestTheReturnOfASendThatWasGivenUpHarmsNoOther(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.On(scripted.Publish, scripted.Withhold)
	first, second := message("sorter", "same"), message("sorter", "same")
	second.Message.Headers = amqp.Table{"wanted": true}
	f.publish(first)
	f.publish(second)
	unroutable, routed := f.Next(scripted.Publish), f.Next(scripted.Publish)
	require.ErrorIs(t, first.Wait(ended()), wire.ErrUnconfirmed)
	unroutable.Return()
	routed.Agree()
	assert.NoError(t, second.Wait(f.ctx))
}

func TestASendThatWasGivenUpTakesNoOthersReturn(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.On(scripted.Publish, scripted.Withhold)
	first, second := f.publish(message("shop", "routed")), f.publish(message("shop", "after the binding went"))
	_, unroutable := f.Next(scripted.Publish), f.Next(scripted.Publish)
	require.ErrorIs(t, first.Wait(ended()), wire.ErrUnconfirmed)
	unroutable.Return()
	assert.ErrorIs(t, second.Wait(f.ctx), wire.ErrUnroutable)
}

func TestTheReturnOfABodyPastTheInboundLimit(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{}, func(o *link.Options) { o.Config.MaxInboundMessageBodySize = 1000 })
	f.On(scripted.Publish, (*scripted.Call).Return)
	assert.ErrorIs(t, f.send("shop", strings.Repeat("x", 300_000)), wire.ErrUnroutable)
}

func TestAChannelWhoseConfirmsStopIsReplaced(t *testing.T) {
	t.Parallel()
	for name, closing := range map[string]func(*scripted.Call){"it closes": nil, "it does not even close": scripted.Withhold} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, scripted.Options{}, func(o *link.Options) { o.Config.Template.SendTimeout = time.Second })
			f.On(scripted.ChannelClose, closing)
			f.On(scripted.Publish, func(c *scripted.Call) {
				if c.Channel.ID > 1 {
					c.Agree()
				}
			})
			first, second := f.publish(message("shop", "1")), f.publish(message("shop", "2"))
			f.bodies(2)
			require.NoError(t, first.Wait(f.ctx))
			require.NoError(t, second.Wait(f.ctx))
			assert.Equal(t, []string{"1", "2", "1", "2"}, f.bodies(4))

			if closing != nil {
				f.Next(scripted.Publish).Return() // late, on the old channel
			}
			require.NoError(t, f.send("shop", "3"))
			status := f.link.Status()
			assert.Equal(t, []int{1, 1}, []int{status.Stalls, status.Connects})
			assert.ErrorContains(t, status.Err, `no confirm came from exchange "shop"`)
		})
	}
}

func TestAnAlarmIsNoStall(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{}, func(o *link.Options) { o.Config.Template.SendTimeout = time.Second })
	f.On(scripted.Publish, func(c *scripted.Call) { c.Conn.Block() })
	patient, timer := f.publish(message("shop", "1")), message("shop", "2")
	held := f.Next(scripted.Publish)
	f.block()
	timer.Timeout = 2500 * time.Millisecond
	require.ErrorIs(t, f.publish(timer).Wait(f.ctx), wire.ErrNotSent)
	held.Agree()
	require.NoError(t, patient.Wait(f.ctx))
	assert.Zero(t, f.link.Status().Stalls)
}

func TestEachSendEndsAtItsOwnDeadline(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.block()
	random := rand.New(rand.NewPCG(2, 2))
	var hasty, patient []*publish.Send
	for i := range 200 {
		s := message("shop", "hasty")
		if s.Timeout = time.Duration(1+random.IntN(100)) * time.Millisecond; i%3 == 0 {
			s = message("shop", "patient")
			s.Timeout = time.Duration(i%2) * time.Hour
			patient = append(patient, f.publish(s))
			continue
		}
		s.OnDone = func(error) { assert.False(t, time.Now().Before(s.Deadline())) }
		hasty = append(hasty, f.publish(s))
	}
	for _, s := range hasty {
		require.ErrorIs(t, s.Wait(f.ctx), wire.ErrNotSent)
		require.ErrorIs(t, s.Err(), context.DeadlineExceeded)
	}
	f.conn.Unblock()
	for _, s := range patient {
		require.NoError(t, s.Wait(f.ctx))
	}
	assert.NotContains(t, f.bodies(len(patient)), "hasty")
}

func TestATimeoutCountsOnce(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	s := message("shop", "m")
	s.Timeout = time.Hour
	deadline := s.Deadline()
	require.NoError(t, f.publish(s).Wait(f.ctx))
	assert.Equal(t, deadline, s.Deadline())
}

func TestWhatWouldCloseTheConnectionIsInvalid(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{FrameMax: 8192})
	for name, headers := range map[string]amqp.Table{
		"NaN":       {"n": math.NaN()},
		"infinity":  {"list": []any{amqp.Table{"n": float32(math.Inf(-1))}}},
		"long name": {"t": amqp.Table{strings.Repeat("n", 256): 1}},
		"type":      {"n": uint64(1)},
		"size":      {"text": strings.Repeat("x", 8192)},
	} {
		s := message("shop", name)
		s.Message.Headers = headers
		err := f.publisher.Publish(f.ctx, s)
		if err == nil {
			err = s.Wait(f.ctx)
		}
		assert.ErrorIs(t, err, wire.ErrInvalid, name)
	}
	require.NoError(t, f.send("shop", "good"))
	assert.Equal(t, []string{"good"}, f.bodies(1))
}

func TestASendThatKeepsClosingItsChannelOrConnectionFailsAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answer func(*scripted.Call)
		want   error
	}{
		"channel":    {func(c *scripted.Call) { c.Channel.Close(amqp.PreconditionFailed, "too large") }, wire.ErrRefused},
		"connection": {func(c *scripted.Call) { c.Conn.Close(amqp.InternalError, "INTERNAL_ERROR") }, wire.ErrRefused},
		"socket":     {func(c *scripted.Call) { c.Conn.Drop() }, wire.ErrUnconfirmed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, scripted.Options{})
			f.On(scripted.Publish, func(call *scripted.Call) {
				if string(call.Message.Body) == "bad" {
					c.answer(call)
				} else { // so that others are unconfirmed beside it
					time.AfterFunc(2*time.Millisecond, call.Agree)
				}
			})
			var good, bad []*publish.Send
			for i := range 60 {
				if good = append(good, f.publish(message("x"+strconv.Itoa(i%3), "good"))); i == 30 {
					bad = append(bad, f.publish(message("x0", "bad")), f.publish(message("x1", "bad")))
				}
			}
			for _, s := range bad {
				require.ErrorIs(t, s.Wait(f.ctx), c.want)
				assert.NoError(t, f.ctx.Err())
			}
			for _, s := range good {
				require.NoError(t, s.Wait(f.ctx))
			}
		})
	}
}

func TestABrokerThatKeepsShuttingDownFailsNoSend(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.On(scripted.Publish, func(c *scripted.Call) {
		if len(f.Calls(scripted.Publish)) <= 4 {
			c.Conn.Close(amqp.ConnectionForced, "shutdown")
		} else {
			c.Agree()
		}
	})
	assert.NoError(t, f.send("shop", "m"))
}

func TestCloseReportsWhatWasLeft(t *testing.T) {
	t.Parallel()
	f := start(t, scripted.Options{})
	f.On(scripted.Publish, scripted.Withhold)
	s := f.publish(message("shop", "m"))
	f.Next(scripted.Publish)
	require.ErrorContains(t, f.publisher.Close(ended()), "without a confirm")
	assert.ErrorIs(t, s.Wait(f.ctx), wire.ErrUnconfirmed)
	assert.ErrorIs(t, s.Err(), wire.ErrClosed)
	assert.ErrorIs(t, f.publisher.Publish(f.ctx, message("shop", "late")), wire.ErrClosed)
}
