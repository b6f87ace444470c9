//go:build interop

package interop_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/suite"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

const (
	envAddresses = "SPRING_RABBITMQ_ADDRESSES"
	// backlog is more than any test sends.
	backlog = 1000
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func TestSpring(t *testing.T) { suite.Run(t, new(services)) }

// services shares one Spring service and one vhost between the tests, each of
// which starts Springhare applications of its own.
type services struct {
	suite.Suite
	url  string
	java *peer
	// seen has what the Go listeners were given, as java.seen has for Java's.
	seen chan observation
}

func (s *services) SetupSuite() {
	s.url = brokertest.Vhost(s.T())
	s.T().Setenv(envAddresses, s.url)
	s.java = startPeer(s.T())
}

func (s *services) SetupTest() { s.seen = make(chan observation, backlog) }

func (s *services) TearDownTest() {
	s.Empty(drain(s.seen), "Go got more than it was sent")
	s.Empty(drain(s.java.seen), "Java got more than it was sent")
}

func drain(from chan observation) (rest []observation) {
	for len(from) > 0 {
		rest = append(rest, <-from)
	}
	return rest
}

func (s *services) broker() *testapp.Broker { return testapp.At(s.T(), s.url) }

func (s *services) ctx() context.Context { return testapp.Context(s.T()) }

// load reads application.yml.
func (s *services) load(profiles ...string) *config.Config {
	cfg, err := config.Load(config.Profiles(profiles...))
	s.Require().NoError(err)
	return cfg
}

// start starts an application, which stops when the test ends.
func (s *services) start(cfg *config.Config, listeners ...listener.Listener) *framework.App {
	r := s.broker()
	return r.Run(r.Build(cfg), listeners...)
}

func (s *services) sender(profiles ...string) *template.Template {
	return s.start(s.load(profiles...)).Template()
}

func (s *services) inGo() observation   { return testapp.Next(s.T(), s.seen) }
func (s *services) inJava() observation { return testapp.Next(s.T(), s.java.seen) }

// note is a handler that passes on what it was given.
func note[T any](s *services) func(context.Context, *listener.Message[T]) error {
	seen := s.seen
	return func(_ context.Context, m *listener.Message[T]) error {
		headers := map[string]string{}
		for name, value := range m.Headers {
			headers[name] = fmt.Sprint(value)
		}
		seen <- observation{Queue: m.Queue, Exchange: m.Exchange, Key: m.RoutingKey, Headers: headers, Body: bodyOf(m.Body)}
		return nil
	}
}

type order struct {
	ID       int64     `json:"id"`
	Customer string    `json:"customer"`
	Items    []string  `json:"items"`
	Placed   time.Time `json:"placed"`
}

func (order) TypeID() string { return "order" }

type refund struct {
	OrderID int64  `json:"orderId"`
	Reason  string `json:"reason"`
}

func (refund) TypeID() string { return "springhare.interop.peer.Refund" }

// newOrder returns an order whose id a float64 could not hold.
func newOrder(n int) order {
	return order{ID: 1<<60 + int64(n), Customer: "Zoë", Items: []string{"thé", "<b>&"}, Placed: time.Date(2026, 3, 1, 9, 30, 0, 123456789, time.UTC)}
}

// body is Body.java: the one field that is set tells a payload's type.
type body struct {
	Text   *string          `json:"text"`
	Bytes  []byte           `json:"bytes"`
	Order  *order           `json:"order"`
	Refund *refund          `json:"refund"`
	List   []order          `json:"list"`
	Map    map[string]order `json:"map"`
}

func bodyOf(payload any) body {
	switch p := payload.(type) {
	case string:
		return body{Text: &p}
	case []byte:
		return body{Bytes: p}
	case order:
		return body{Order: &p}
	case refund:
		return body{Refund: &p}
	case []order:
		return body{List: p}
	default:
		return body{Map: p.(map[string]order)}
	}
}

func bodies(payloads ...any) []body {
	all := make([]body, len(payloads))
	for i, p := range payloads {
		all[i] = bodyOf(p)
	}
	return all
}
