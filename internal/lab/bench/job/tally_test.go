package job

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTallyWantsEachNumberOnce(t *testing.T) {
	wait := func(ctx context.Context, numbers ...int) error {
		tally := NewTally(3)
		for _, number := range numbers {
			tally.Add(number)
		}
		return tally.Wait(ctx)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.NoError(t, wait(t.Context(), 2, 0, 1))
	assert.ErrorContains(t, wait(ended, 0, 1, 1), "2 of 3")
	assert.ErrorContains(t, wait(t.Context(), 0, 1, 1, 3, -1, 2), "3 messages were repeated or never sent")
}
