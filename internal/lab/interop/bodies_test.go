//go:build interop

package interop_test

import (
	"cmp"
	"strings"

	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

// samples travel in both directions.
var samples = []struct {
	name, contentType, charset string
	payload                    any
}{
	{"text", message.Text, "", "hello"},
	{"empty text", message.Text, "", ""},
	{"text beyond ASCII", message.Text, "", "Grüße, 世界 🐇"},
	{"text in ISO-8859-1", message.Text, "ISO-8859-1", "Grüße, señor"},
	{"text in GBK", message.Text, "GBK", "订单已支付"},
	{"text in UTF-16", message.Text, "UTF-16", "Grüße, 世界 🐇"},
	{"text of many frames", message.Text, "", strings.Repeat("é0123456789", 50_000)},
	{"bytes", message.Bytes, "", []byte{0, 1, 0x7f, 0x80, 0xfe, 0xff}},
	{"JSON with an alias", message.JSON, "", newOrder(1)},
	{"JSON with a class name", message.JSON, "", refund{OrderID: 7, Reason: "破损"}},
	{"JSON in ISO-8859-1", message.JSON, "ISO-8859-1", newOrder(2)},
	{"JSON list", message.JSON, "", []order{newOrder(3), newOrder(4)}},
	{"JSON map", message.JSON, "", map[string]order{"first": newOrder(5)}},
}

// byType is the counterpart of Listeners.ByType in Java.
func (s *services) byType() listener.Listener {
	by := func(d *listener.Delivery) string { return cmp.Or(listener.ByTypeID(d), d.ContentType) }
	return listener.Switch("to.go", by, listener.Cases{
		message.Text:              listener.On(note[string](s)),
		message.Bytes:             listener.On(note[[]byte](s)),
		order{}.TypeID():          listener.On(note[order](s)),
		refund{}.TypeID():         listener.On(note[refund](s)),
		"java.util.ArrayList":     listener.On(note[[]order](s)),
		"java.util.LinkedHashMap": listener.On(note[map[string]order](s)),
	})
}

func (s *services) TestBodiesToJava() {
	for _, compression := range []string{"plain", "gzip", "deflate"} {
		t := s.sender(compression)
		for _, sample := range samples {
			s.Run(compression+"/"+sample.name, func() {
				s.Require().NoError(t.Send(s.ctx(), "shop", "java.sample", sample.payload, template.ContentEncoding(sample.charset)))
				s.Equal(bodyOf(sample.payload), s.inJava().Body)
			})
		}
	}
}

func (s *services) TestBodiesToGo() {
	s.start(s.load(), s.byType())
	for _, compression := range []string{"", "gzip", "gzip-with-colon", "deflate"} {
		for _, sample := range samples {
			s.Run(cmp.Or(compression, "plain")+"/"+sample.name, func() {
				s.java.do(s.T(), command{
					Verb: "send", Exchange: "shop", Key: "go.sample", Bodies: bodies(sample.payload),
					ContentType: sample.contentType, Charset: sample.charset, Compression: compression,
				})
				s.Equal(bodyOf(sample.payload), s.inGo().Body)
			})
		}
	}
}

func (s *services) TestCharsetInTheContentTypeReachesJava() {
	const text = "Grüße"
	s.Require().NoError(s.sender().Send(s.ctx(), "shop", "java.text", text, template.ContentType("text/plain; charset=ISO-8859-1")))
	s.Equal(bodyOf(text), s.inJava().Body)
}

func (s *services) TestStringFromSpringsJSONConverterLosesItsQuotes() {
	const text = `say "grüezi"`
	s.start(s.load(), listener.Handle("to.go", note[string](s)))
	s.java.do(s.T(), command{Verb: "send", Key: "to.go", Bodies: bodies(text), ContentType: message.JSON})
	s.Equal(bodyOf(text), s.inGo().Body)
}

func orders(n int) []any {
	all := make([]any, n)
	for i := range all {
		all[i] = newOrder(i)
	}
	return all
}

func (s *services) TestProducerBatchesToJava() {
	for _, compression := range []string{"plain", "gzip", "deflate"} {
		s.Run(compression, func() {
			t, sent := s.sender("batch", compression), orders(200)
			var pending []*template.Pending
			for _, o := range sent {
				pending = append(pending, t.SendAsync(s.ctx(), "shop", "java.batch", o))
			}
			var got []body
			var batched int
			for _, p := range pending {
				s.Require().NoError(p.Wait(s.ctx()))
				seen := s.inJava()
				got = append(got, seen.Body)
				if seen.Headers["amqp_batchSize"] != "" {
					batched++
				}
			}
			s.ElementsMatch(bodies(sent...), got)
			s.Positive(batched, "no message travelled in a batch")
		})
	}
}

func (s *services) TestProducerBatchesToGo() {
	for _, compression := range []string{"", "gzip", "deflate"} {
		s.Run(cmp.Or(compression, "plain"), func() {
			sent := bodies(orders(25)...)
			s.java.do(s.T(), command{Verb: "batch", Key: "to.go", Bodies: sent, ContentType: message.JSON, Compression: compression})
			s.broker().AwaitReady("to.go", 1)

			s.start(s.load(), s.byType())
			var got []body
			for range sent {
				got = append(got, s.inGo().Body)
			}
			s.ElementsMatch(sent, got)
		})
	}
}
