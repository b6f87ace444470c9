package property

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParsePath(t *testing.T) {
	for key, want := range map[string]struct {
		written, head, parent string
		depth                 int
	}{
		"a.b[0].c":   {"a.b[0].c", "a.b", "a.b[0]", 4},
		"a[x.y][07]": {"a.x.y[7]", "a.x.y", "a.x.y", 3},
		"a.b[0":      {"a.b[0", "a.b[0", "a", 2},
		"[1].a":      {"[1].a", "", "[1]", 2},
		".a":         {".a", ".a", "", 2},
		"a\xffb":     {"a\uFFFDb", "a\uFFFDb", "", 1},
	} {
		path := ParsePath(key)
		assert.Equal(t, want.written, path.String(), key)
		assert.Equal(t, want.head, path.Head().String(), key)
		assert.Equal(t, want.parent, path.Parent().String(), key)
		assert.Equal(t, want.depth, Builder(path).Depth(), key)
	}
}

func TestHashAndPrefixAgreeWithCanonical(t *testing.T) {
	paths := []Path{ParsePath("a").Join("virtual_host"), Path(Builder{}.Join("a").Item(0))}
	for _, key := range []string{"a", "A.virtualHost", "a.virtual-host", "a.virtual.host", "a[virtual.host]", "a[0]", "a[00]", "a.0", "a0", "a.", "a[0].b", "b.a", "a.b"} {
		paths = append(paths, ParsePath(key))
	}
	for _, a := range paths {
		for _, b := range paths {
			same := a.Canonical() == b.Canonical()
			rest, ok := a.CutPrefix(b)
			assert.Equal(t, same, a.Hash() == b.Hash(), "%s and %s", a, b)
			assert.Equal(t, same, ok && rest == "", "%s and %s", a, b)
		}
	}
}
