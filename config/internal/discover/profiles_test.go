package discover

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var active = []string{"a", "b"}

func TestMatches(t *testing.T) {
	for expression, want := range map[string]bool{"a": true, "c": false, "!c": true, "a&b&c": false, "c | b": true, "a & !(c | b)": false, "!!a": true} {
		got, err := matches(expression, active)
		require.NoError(t, err, expression)
		assert.Equal(t, want, got, expression)
	}
	for _, expression := range []string{"", "a b", "a &", "(a", "a)", "a & b | c", "a | b & c", strings.Repeat("!", maxExpression) + "a"} {
		_, err := matches(expression, active)
		require.Error(t, err, expression)
	}
}

func FuzzMatches(f *testing.F) {
	f.Add("a & !(c | b)")
	f.Fuzz(func(t *testing.T, expression string) {
		if got, err := matches(expression, active); err == nil && len(expression) < maxExpression-3 {
			negated, err := matches("!("+expression+")", active)
			require.NoError(t, err)
			require.Equal(t, !got, negated)
		}
	})
}
