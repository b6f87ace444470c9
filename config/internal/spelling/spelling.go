// Package spelling finds the word that a mistyped one was meant to be.
package spelling

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the first of the candidates that are fewest edits from word,
// if that is at most limit. Case is ignored, and two swapped letters are one edit.
func Nearest(word string, candidates []string, limit int) (nearest string, ok bool) {
	word = strings.ToLower(word)
	for _, candidate := range candidates {
		if gap := len(candidate) - len(word); gap > limit || -gap > limit {
			continue
		}
		if d := distance(word, strings.ToLower(candidate)); d <= limit {
			nearest, ok, limit = candidate, true, d-1
		}
	}
	return nearest, ok
}

func distance(a, b string) int {
	if d := levenshtein.ComputeDistance(a, b); d != 2 || !slices.Equal(letters(a), letters(b)) {
		return d
	}
	return 1
}

func letters(s string) []rune { return slices.Sorted(slices.Values([]rune(s))) }
