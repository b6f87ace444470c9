//go:build interop

package interop_test

import (
	"context"
	"strconv"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// elsewhere points the test's applications at an empty vhost.
func (s *services) elsewhere() *testapp.Broker {
	r := testapp.New(s.T())
	s.T().Setenv(envAddresses, r.URL)
	return r
}

func (s *services) TestBothDeclareTheSameTopology() {
	inJava := func(r *testapp.Broker) { s.java.do(s.T(), command{Verb: "declare", URL: r.URL}) }
	inGo := func(r *testapp.Broker) { r.Run(r.Build(s.load())) }
	for name, steps := range map[string][]func(*testapp.Broker){"Java first": {inJava, inGo}, "Go first": {inGo, inJava}} {
		s.Run(name, func() {
			r := s.elsewhere()
			for _, declare := range steps {
				declare(r)
				for _, q := range s.load().Topology.Queues {
					s.Zero(r.Ready(q.Name), q.Name)
				}
			}
		})
	}
}

func (s *services) TestQuorumQueueThatSpringDeclaredPlainly() {
	r := s.elsewhere()
	s.java.do(s.T(), command{Verb: "declare-plain-quorum", URL: r.URL, Key: "to.go"})

	app := r.Run(r.Build(s.load()), listener.Handle("to.go", note[string](s)))
	s.Require().NoError(app.Template().Send(s.ctx(), "", "to.go", "hello"))
	s.Equal(bodyOf("hello"), s.inGo().Body)
}

// window is concurrency × prefetch in application.yml.
const window = 2 * 3

func (s *services) sendJobs(t *template.Template, from, to int) (sent []body) {
	for i := from; i < to; i++ {
		s.Require().NoError(t.Send(s.ctx(), "", "work", strconv.Itoa(i)))
		sent = append(sent, bodyOf(strconv.Itoa(i)))
	}
	return sent
}

// awaitWorkers waits for Java's two consumers and Go's one.
func (s *services) awaitWorkers(t *template.Template) {
	testapp.Until(s.T(), func() bool {
		q, err := t.Admin().Inspect(s.ctx(), "work")
		return err == nil && q.Consumers == 3
	}, "the workers")
}

// checkShares sends jobs while one side is stuck, and checks that this side
// keeps exactly its window and that the other does all the rest.
func (s *services) checkShares(t *template.Template, stuck, free func() observation, release func()) {
	s.awaitWorkers(t)
	sent := s.sendJobs(t, 0, 100)
	var done []body
	for range len(sent) - window {
		done = append(done, free().Body)
	}
	release()
	for range window {
		done = append(done, stuck().Body)
	}
	s.ElementsMatch(sent, done)
}

func (s *services) TestJavaTakesOverFromBusyGoWorkers() {
	gate, handle := make(chan struct{}), note[string](s)
	app := s.start(s.load(), listener.Handle("work", func(ctx context.Context, m *listener.Message[string]) error {
		select {
		case <-gate:
			return handle(ctx, m)
		case <-ctx.Done():
			return ctx.Err()
		}
	}))
	s.checkShares(app.Template(), s.inGo, s.inJava, func() { close(gate) })
}

func (s *services) TestGoTakesOverFromBusyJavaWorkers() {
	app := s.start(s.load(), listener.Handle("work", note[string](s)))
	s.java.do(s.T(), command{Verb: "hold"})
	s.checkShares(app.Template(), s.inJava, s.inGo, func() { s.java.do(s.T(), command{Verb: "release"}) })
}

// The broker deals to idle consumers in turn. Spring has one for each thread,
// and Springhare one for all of a listener's workers.
func (s *services) TestIdleWorkersTakeTurnsByConsumer() {
	t := s.start(s.load(), listener.Handle("work", note[string](s))).Template()
	s.awaitWorkers(t)
	const jobs = 90
	for i := range jobs {
		s.sendJobs(t, i, i+1)
		testapp.Until(s.T(), func() bool { return len(s.seen)+len(s.java.seen) > i }, "job %d", i)
	}
	s.InDelta(jobs/3, len(drain(s.seen)), 3)
	s.InDelta(2*jobs/3, len(drain(s.java.seen)), 3)
}
