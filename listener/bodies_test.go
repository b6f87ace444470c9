package listener_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework/haretest"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

type (
	placed   struct{ Customer string }
	refunded struct{ Payer string }
)

func listenOnKit(t *testing.T, l listener.Listener) *haretest.Kit {
	kit := haretest.New(t)
	require.NoError(t, haretest.Start(t, config.Default(), kit.Option()).Listen(l))
	return kit
}

func echoPlaced(_ context.Context, m *listener.Message[placed]) (placed, error) { return m.Body, nil }

func TestAListenerNamesTheContentTypeOfUntypedBodies(t *testing.T) {
	kit := listenOnKit(t, listener.Reply("in", echoPlaced, listener.ContentType("application/xml")))
	for contentType, body := range map[string]string{
		"application/octet-stream":   "<placed><Customer>Jörg</Customer></placed>",
		"text/plain; charset=latin1": "<placed><Customer>J\xf6rg</Customer></placed>",
		"application/json":           `{"Customer":"Jörg"}`,
	} {
		reply, result := haretest.Ask[placed](kit, "in", []byte(body), template.ContentType(contentType))
		require.NoError(t, result.Err)
		assert.Equal(t, "Jörg", reply.Body.Customer)
	}
}

func TestAReplyHasItsRequestsContentType(t *testing.T) {
	kit := listenOnKit(t, listener.Reply("in", echoPlaced))
	for given, want := range map[string]string{"text/xml": "text/xml", "text/plain": "application/json", "": "application/json"} {
		reply, _ := haretest.Ask[placed](kit, "in", placed{"a"}, template.ContentType(given))
		assert.Equal(t, want, reply.ContentType)
	}
}

func TestASwitchGoesByRoutingKeyAndOrdersByTypedKeys(t *testing.T) {
	var (
		mu      sync.Mutex
		handled []string
	)
	note := func(what string, attempt int) error {
		mu.Lock()
		defer mu.Unlock()
		if what == "placed a" && attempt == 1 {
			return assert.AnError
		}
		handled = append(handled, what)
		return nil
	}
	keys := make(chan string, 10)
	kit := listenOnKit(t, listener.Switch("in", listener.ByRoutingKey, listener.Cases{
		"placed": listener.On(func(_ context.Context, m *listener.Message[placed]) error {
			return note("placed "+m.Body.Customer, m.Attempt)
		}),
		"refunded": listener.On(func(_ context.Context, m *listener.Message[refunded]) error {
			return note("refunded "+m.Body.Payer, m.Attempt)
		}),
	},
		listener.OrderBy(func(m *listener.Message[placed]) string { keys <- m.Body.Customer; return m.Body.Customer }),
		listener.OrderBy(func(m *listener.Message[refunded]) string { keys <- m.Body.Payer; return m.Body.Payer }),
		listener.Settings(func(s *config.Listener) { s.Concurrency = 4 })))

	routes := []string{"placed", "refunded", "unknown"}
	results := kit.DeliverAll("in", []any{placed{"a"}, refunded{"a"}, placed{"b"}}, func(o *template.Outgoing) {
		o.RoutingKey, routes = routes[0], routes[1:]
	})
	assert.Equal(t, []string{"placed a", "refunded a"}, handled)
	assert.Equal(t, []string{"a", "a"}, []string{<-keys, <-keys})
	assert.Equal(t, listener.Parked, results[2].Outcome)
}

func TestAMessageBuiltByHandIsSafeToReadAndSettle(t *testing.T) {
	m := &listener.Message[placed]{Body: placed{"a"}}
	assert.Empty(t, m.MessageID+m.HeaderText("h"))
	assert.Zero(t, m.Tag())
	m.ReplyWith(template.Priority(1))
	require.NoError(t, m.Ack())
	require.ErrorIs(t, m.Ack(), listener.ErrSettled)

	for _, requeue := range []bool{true, false} {
		m = new(listener.Message[placed])
		require.NoError(t, m.Nack(requeue))
		settled, err := m.Settled()
		assert.Equal(t, []bool{true, requeue, !requeue}, []bool{settled, listener.IsRequeue(err), listener.IsReject(err)})
	}
}

func TestASwitchGoesByAHeaderThatIsNoText(t *testing.T) {
	on := listener.OnRequest(echoPlaced)
	kit := listenOnKit(t, listener.Switch("in", listener.ByHeader("version"), listener.Cases{"2": on, "true": on, "": on}))
	for _, version := range []any{"2", []byte("2"), int8(2), int64(2), 2.0, true, nil} {
		_, result := haretest.Ask[placed](kit, "in", placed{}, template.Header("version", version))
		assert.Equal(t, listener.Acked, result.Outcome, "%T", version)
	}
	assert.ErrorContains(t, kit.Deliver("in", placed{}, template.Header("version", 3)).Err, `type "3"`)
}

func TestASwitchRefusesACaseWithoutAFunction(t *testing.T) {
	app := haretest.Start(t, config.Default(), haretest.New(t).Option())
	for _, c := range []listener.Case{{}, listener.On[placed](nil), listener.OnRequest[placed, placed](nil)} {
		assert.ErrorContains(t, app.Listen(listener.Switch("in", listener.ByType, listener.Cases{"a": c})), `case "a" is nil`)
	}
}
