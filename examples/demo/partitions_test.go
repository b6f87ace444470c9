package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// checkPartitions checks the end of the demo's output.
func checkPartitions(t *testing.T, printed string) {
	assert.Regexp(t, `A joins +(A ){8} .*\n +B joins +([AB] ){8} .*\n +C joins +([ABC] ){8} .*\n +A stops +([BC] ){8} .*\n +B stops +(C ){8} `, printed)
	require.True(t, strings.HasSuffix(printed, "40 keys: 0 repeated, 0 out of order"), printed)
}
