package topology_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

func TestAnAnnouncementIsSeenByAllAndEndsWhileTheyAsk(t *testing.T) {
	b, ctx := newBroker(t), testapp.Context(t)
	announcer, asker := connect(t, b), connect(t, b)
	announced := func() bool {
		yes, err := topology.Announced(ctx, asker)
		require.NoError(t, err)
		return yes
	}
	assert.False(t, announced())
	testapp.Until(t, func() bool { // again if this machine is too slow for one
		topology.Announce(ctx, announcer)
		first := announced()
		return first && announced()
	}, "an announcement that outlasts a question")
	testapp.Until(t, func() bool { return !announced() }, "its end")
}

func TestAnAnnouncementThatIsRefusedSpoilsNoLaterCall(t *testing.T) {
	b, ctx := newBroker(t), testapp.Context(t)
	b.Declare("work", nil)
	mute := connect(t, b.As(".*", "^$", ".*"))
	topology.Announce(ctx, mute)
	_, err := topology.Inspect(ctx, mute, "work")
	require.NoError(t, err)

	_, err = topology.Announced(ctx, connect(t, b.As("^$", ".*", ".*")))
	assert.True(t, wire.Refusal(err), err)
}
