package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

func TestCrossSectionTouchesEveryValue(t *testing.T) {
	values := func(rows []row) map[string]bool {
		found := map[string]bool{}
		for _, r := range rows {
			for part := range strings.SplitSeq(r.name, "/") {
				found[part] = true
			}
		}
		return found
	}
	assert.Len(t, matrix(true), 2*4*2*3*2)
	assert.Equal(t, values(matrix(true)), values(matrix(false)))
}

func TestTypedBodiesHaveTheirSize(t *testing.T) {
	for _, size := range []int{64, kib, 64 * kib, mib} {
		data, err := json.Marshal(job.Bodies(job.Job{Size: size, Typed: true})(12345))
		require.NoError(t, err)
		assert.InEpsilon(t, size, len(data), 0.07)
	}
}
