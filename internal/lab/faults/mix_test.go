package faults_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// mix strikes with faults in a seeded order. One application sends and consumes
// throughout, so that a leak in it adds up, and a replica comes and goes.
type mix struct {
	*scenario
	random       *rand.Rand
	settings     string
	app, replica *framework.App
	faults       []fault
	between      int // the messages that get through between faults
	struck       map[string]int
	stopLoad     func()
	goroutines   goleak.Option
}

type fault struct {
	name   string
	strike func()
}

// unreliable fails some messages at first, and a few for good.
func unreliable(_ context.Context, m *number) error {
	switch {
	case m.Body%211 == 0:
		panic("out of cheese")
	case m.Body%101 == 0:
		return listener.Reject(errBoom)
	case m.Body%13 == 0 && m.Attempt == 1:
		return errBoom
	}
	time.Sleep(time.Duration(m.Body%3) * time.Millisecond)
	return nil
}

func startMix(s *scenario, work string, seed uint64) *mix {
	s.t.Log("seed", seed)
	m := &mix{
		scenario: s, between: 20, random: rand.New(rand.NewPCG(seed, 0)), struck: map[string]int{}, goroutines: goleak.IgnoreCurrent(),
		settings: work + "requested-heartbeat: 1s\nlistener.simple: {concurrency: 4, requeue-delay: 1ms, max-requeue-delay: 20ms}",
	}
	m.app = s.Run(m.build(), s.worker(unreliable))
	s.t.Cleanup(func() { // for a case that fails midway
		for _, app := range []*framework.App{m.app, m.replica} {
			if app != nil {
				assert.NoError(s.t, app.Stop(context.Background()))
			}
		}
	})
	m.stopLoad = s.load(m.app, fastLoad)
	m.faults = []fault{
		{"reset", s.proxy.Reset},
		{"outage", func() {
			s.proxy.Refuse()
			m.pause(300 * time.Millisecond)
			require.NoError(s.t, s.proxy.Accept())
		}},
		{"short black hole", func() { m.blackHole(100 * time.Millisecond) }},
		{"slow link, then reset", func() {
			s.proxy.SetLatency(20 * time.Millisecond)
			m.pause(200 * time.Millisecond)
			s.proxy.Reset()
			s.proxy.SetLatency(0)
		}},
		{"replica starts or stops", m.toggleReplica},
		{"mistaken send", func() { assert.Error(s.t, m.app.Template().Send(testapp.Context(s.t), "nowhere", "", 0)) }},
		{"delayed send", func() {
			id := s.newID()
			s.sent(id, m.app.Template().Send(testapp.Context(s.t), "", "work", id, template.Delay(time.Second/4)))
		}},
	}
	return m
}

// addNodeFaults adds the faults that take seconds or need a node of the case's own, and more traffic between them.
func (m *mix) addNodeFaults(node *broker.Node) {
	m.between = 500
	m.faults = append(m.faults,
		fault{"long black hole", func() { m.blackHole(4 * time.Second) }},
		fault{"broker kill", func() { require.NoError(m.t, node.Restart(m.t.Context())) }},
		fault{"memory alarm", func() {
			require.NoError(m.t, node.SetMemoryAlarm(m.t.Context()))
			m.pause(2 * time.Second)
			require.NoError(m.t, node.ClearMemoryAlarm(m.t.Context()))
		}})
}

// build returns an application that nothing keeps in memory once it is dropped, its log included.
func (m *mix) build() *framework.App {
	app, err := framework.New(m.Config(m.settings), framework.Logger(slog.New(slog.DiscardHandler)))
	require.NoError(m.t, err)
	return app
}

func (m *mix) pause(most time.Duration) { time.Sleep(time.Duration(m.random.Int64N(int64(most)))) }

func (m *mix) blackHole(most time.Duration) {
	m.proxy.BlackHole()
	m.pause(most)
	m.proxy.Heal()
}

func (m *mix) toggleReplica() {
	if m.replica == nil {
		m.replica = m.Run(m.build(), m.worker(unreliable))
		return
	}
	m.stop(m.replica)
	m.replica = nil
}

// round strikes once with each fault. Half of them come before the last has healed.
func (m *mix) round() {
	for _, i := range m.random.Perm(len(m.faults)) {
		if m.random.IntN(2) == 0 {
			m.awaitFlow(m.between)
		}
		m.faults[i].strike()
		m.struck[m.faults[i].name]++
	}
	m.awaitFlow(m.between)
}

// finish requires that nothing is lost, stops, and requires that nothing is left over.
func (m *mix) finish() {
	m.stopLoad()
	m.t.Log("faults:", m.struck)
	m.awaitNoneLost()
	if m.replica != nil {
		m.toggleReplica()
	}
	m.awaitReady(m.app)
	testapp.Until(m.t, func() bool {
		channels, err := m.admin.Channels(m.t.Context(), m.vhost)
		return err == nil && channels <= 8
	}, "the channels of earlier faults to close")
	m.stop(m.app)
	testapp.Until(m.t, func() bool { return m.proxy.Connections() == 0 && len(m.connections()) == 0 }, "every socket to close")
	m.proxy.Refuse()
	goleak.VerifyNone(m.t, m.goroutines)
}

// It runs alone, since it counts goroutines.
func TestRandomMix(t *testing.T) {
	m := startMix(newScenario(t), quorum, 1)
	m.round()
	m.finish()
}
