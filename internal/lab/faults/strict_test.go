package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// TestStrictNode shares one node among the cases that need TLS, tokens or low limits.
func TestStrictNode(t *testing.T) {
	ca := newAuthority(t)
	node := brokertest.Node(t, slices.Concat(tlsOptions(ca), tokenOptions(),
		[]broker.Option{broker.Conf("max_message_size = 65536", "channel_max = 12", "frame_max = 8192")})...)
	t.Parallel()
	for name, run := range map[string]func(*scenario){
		"max_message_size":       lowMessageSize,
		"frame_max":              lowFrameSize,
		"frame_max when parking": lowFrameSizeWhenParking,
		"channel_max":            lowChannelMax,
		"token renewal":          tokenRenewal,
		"TLS":                    func(s *scenario) { trustedTLS(s, node, ca) },
		"TLS refusals":           func(s *scenario) { refusedTLS(s, node, ca) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(scenarioOn(t, node))
		})
	}
}

func lowMessageSize(s *scenario) {
	tooLarge := mistake{key: "work", body: make([]byte, 100_000), want: template.ErrRefused}
	s.requireHarmless(s.Start(classic, s.worker(nil)), map[string]mistake{"once": tooLarge, "again": tooLarge})
}

func lowFrameSize(s *scenario) {
	app := s.Start(classic, s.worker(nil))
	require.ErrorIs(s.t, app.Template().Send(s.t.Context(), "", "work", 0, header(10_000)...), template.ErrInvalid, "as the first send")
	s.requireHarmless(app, map[string]mistake{"later": {key: "work", opts: header(10_000), want: template.ErrInvalid}})
}

// The service has sent nothing before it has to fit a long error into a frame.
func lowFrameSizeWhenParking(s *scenario) {
	s.Start(classic, s.worker(func(context.Context, *number) error {
		return listener.Reject(errors.New(strings.Repeat("why ", 10_000)))
	}))
	s.fill(1)
	assert.Equal(s.t, 1, s.awaitNoneLost().parked)
	assert.Zero(s.t, s.Log.Count("cannot be put away"))
}

func lowChannelMax(s *scenario) {
	app := s.Start(classic, s.worker(nil))
	s.sendToExchanges(app, 60)

	// Channels that were left idle must give way to those that are needed.
	var callers sync.WaitGroup
	for range 30 {
		callers.Go(func() {
			_, err := app.Template().Admin().Inspect(s.t.Context(), "work")
			assert.NoError(s.t, err)
		})
	}
	callers.Wait()
	for i := range 3 {
		require.NoError(s.t, app.Listen(s.worker(nil, listener.Name(fmt.Sprint("late", i)))))
	}
	s.send(app, 10, template.Delay(1))
	s.awaitAllHandled()
}
