package partition

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSharesAreEvenWhateverTheOrderOfTheMembers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		count, members := 2<<random.IntN(6), make([]string, 1+random.IntN(20))
		shares := map[string]int{}
		for i := range members {
			members[i] = strconv.Itoa(random.Int())
			shares[members[i]] = 0
		}
		owners := assign(count, members)
		for _, owner := range owners {
			require.Contains(t, members, owner)
			shares[owner]++
		}
		sizes := slices.Collect(maps.Values(shares))
		require.LessOrEqual(t, slices.Max(sizes)-slices.Min(sizes), 1)

		slices.Reverse(members)
		require.Equal(t, owners, assign(count, members))
	}
}

func TestAJoinMovesFewPartitions(t *testing.T) {
	members := []string{"a", "b", "c", "d", "e", "f", "g"}
	before, after := assign(64, members), assign(64, append(members, "h"))
	moved := 0
	for i := range before {
		if before[i] != after[i] {
			moved++
		}
	}
	assert.LessOrEqual(t, moved, 2*64/8)
}

func TestTheRosterDropsTheSilentUnlessAllWereSilenced(t *testing.T) {
	r, at := roster{self: "me", heard: map[string]time.Time{}}, time.Now()
	beat := func() bool {
		at = at.Add(beatEvery)
		return r.hear("me", false, at)
	}
	assert.True(t, beat())
	assert.True(t, r.hear("other", false, at))
	assert.True(t, r.hear("leaver", false, at))
	assert.True(t, r.hear("leaver", true, at))

	at = at.Add(time.Minute) // an alarm
	assert.Equal(t, []bool{false, false, false, false, true}, []bool{beat(), beat(), beat(), beat(), beat()})
	assert.Equal(t, []string{"me"}, r.names())
}
