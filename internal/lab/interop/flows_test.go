//go:build interop

package interop_test

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func (s *services) TestRequestsToJava() {
	for _, compression := range []string{"plain", "gzip"} {
		t, ctx := s.sender(compression), s.ctx()
		var requests sync.WaitGroup
		for i := range 50 {
			requests.Go(func() {
				o := newOrder(i)
				reply, err := template.Request[refund](ctx, t, "", "cancel.java", o)
				s.NoError(err)
				s.Equal(refund{OrderID: o.ID, Reason: "cancelled in Java for Zoë"}, reply)
			})
		}
		requests.Wait()
	}
}

func (s *services) TestRequestsToGo() {
	for _, compression := range []string{"", "gzip"} {
		profile := cmp.Or(compression, "plain")
		s.Run(profile, func() {
			s.start(s.load(profile), listener.Reply("cancel.go", func(_ context.Context, m *listener.Message[order]) (refund, error) {
				return refund{OrderID: m.Body.ID, Reason: "cancelled in Go for " + m.Body.Customer}, nil
			}))
			for i := range 10 {
				o := newOrder(i)
				reply := s.java.do(s.T(), command{Verb: "request", Key: "cancel.go", Bodies: bodies(o), ContentType: message.JSON, Compression: compression})
				s.Equal(bodyOf(refund{OrderID: o.ID, Reason: "cancelled in Go for Zoë"}), reply)
			}
		})
	}
}

func (s *services) TestJavaRepliesToAnAddressWithTheMessageID() {
	t := s.sender()
	s.Require().NoError(t.Send(s.ctx(), "", "cancel.java", newOrder(1), template.ReplyTo("shop/go.reply"), template.MessageID("m-1")))
	found, err := template.Receive(s.ctx(), t, "to.go", func(_ context.Context, m *template.Received[refund]) error {
		s.Equal("m-1", m.CorrelationID)
		s.Equal(newOrder(1).ID, m.Body.OrderID)
		return nil
	}, template.WaitUpTo(-1))
	s.Require().NoError(err)
	s.True(found)
}

// checkParked checks the headers that both sides put on a message that they give up on.
func (s *services) checkParked(seen observation, key string) {
	s.Equal(bodyOf(newOrder(1)), seen.Body)
	s.Contains(seen.Headers["x-exception-message"], "no stock for Zoë")
	s.Contains(seen.Headers["x-exception-stacktrace"], "no stock for Zoë")
	s.Equal("shop", seen.Headers["x-original-exchange"])
	s.Equal(key, seen.Headers["x-original-routingKey"])
}

func (s *services) TestGoReadsWhatJavaParked() {
	t := s.start(s.load(), listener.Handle("failing.java.dlq", note[order](s))).Template()
	s.Require().NoError(t.Send(s.ctx(), "shop", "failing.java.eu", newOrder(1)))
	s.checkParked(s.inGo(), "failing.java.eu")
}

func (s *services) TestJavaReadsWhatGoParked() {
	s.start(s.load(), listener.Handle("failing.go", func(_ context.Context, m *listener.Message[order]) error {
		return errors.New("no stock for " + m.Body.Customer)
	}))
	s.java.do(s.T(), command{Verb: "send", Exchange: "shop", Key: "failing.go.eu", Bodies: bodies(newOrder(1)), ContentType: message.JSON})
	seen := s.inJava()
	s.checkParked(seen, "failing.go.eu")
	s.Equal("3", seen.Headers["x-springhare-parked-attempts"], "max-retries: 2 means three calls")
}

func (s *services) TestBodiesThatGoCannotReadAreParkedWithTheReason() {
	s.start(s.load(), listener.Handle("to.go", note[order](s)))
	for reason, c := range map[string]command{
		"Java-serialized": {},
		`"zip`:            {ContentType: message.JSON, Compression: "zip"},
	} {
		c.Verb, c.Key, c.Bodies = "send", "to.go", bodies(newOrder(1))
		s.java.do(s.T(), c)
		s.Contains(s.broker().Take("to.go.dlq", 1)[0].Headers["x-exception-message"], reason)
	}
}

func (s *services) TestDelayedSendReachesJavaWithItsAddress() {
	const delay = 625 * time.Millisecond // two stages
	t := s.sender()
	for exchange, key := range map[string]string{"shop": "java.order.unpaid", "": "to.java"} {
		sent := time.Now()
		s.Require().NoError(t.Send(s.ctx(), exchange, key, newOrder(1), template.Delay(delay), template.Header("tenant", "north")))
		seen := s.inJava()
		s.GreaterOrEqual(time.Since(sent), delay)
		s.Equal(bodyOf(newOrder(1)), seen.Body)
		s.Equal(exchange, seen.Exchange)
		s.Equal(key, seen.Key)
		s.Equal("north", seen.Headers["tenant"])
	}
}

// Spring would discard it if it still had the x-death header from its wait.
func (s *services) TestSpringDeadLettersADelayedMessageThatItCannotConvert() {
	t, r := s.sender(), s.broker()
	s.Require().NoError(t.Send(s.ctx(), "", "rejecting", "{delayed", template.ContentType(message.JSON), template.Delay(time.Millisecond)))
	s.Equal("{delayed", string(r.Take("dead", 1)[0].Body))
	s.Zero(r.Ready("dead"))
}
