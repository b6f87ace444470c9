package link

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAFoundLimitIsTriedAgainOnlyAfterALongLack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := slots{most: 2, found: 1}
		assert.True(t, s.take())
		time.Sleep(2 * retryLimit)
		assert.False(t, s.take())
		time.Sleep(2 * retryLimit)
		assert.True(t, s.take())
		assert.False(t, s.take())
	})
}
