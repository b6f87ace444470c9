package property

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
)

// Path is a key as it was typed: a row of segments, each a marker and then a
// name or an index. Paths are joined with + and sliced between segments, and
// being one string, a path takes no more memory than its text.
type Path string

// The markers are bytes that UTF-8 never uses.
const (
	nested    = "\xfd" // a name that nesting or brackets set off from the one before
	dotted    = "\xfe" // a name after a dot
	indexed   = "\xff" // an index into a list
	endOfPath = "\xfc" // in a Page
)

// ParsePath splits a key such as a.b[0].c. A name in brackets keeps its dots.
func ParsePath(key string) Path { return Path("").Join(key) }

// Join returns the path of key, nested below p.
func (p Path) Join(key string) Path { return Path(append(make(Builder, 0, 256), p...).Join(key)) }

// Builder is a path that grows in place, as a slice does.
type Builder []byte

// Join appends the segments of key.
func (b Builder) Join(key string) Builder {
	for key, marker := strings.ToValidUTF8(key, "\uFFFD"), nested; ; {
		end := strings.IndexAny(key, ".[")
		if end >= 0 && key[end] == '.' {
			b, key, marker = append(append(b, marker...), key[:end]...), key[end+1:], dotted
			continue
		}
		inside, rest, closed := strings.Cut(key[end+1:], "]")
		if end < 0 || !closed {
			return append(append(b, marker...), key...)
		}
		if end > 0 {
			b = append(append(b, marker...), key[:end]...)
		}
		b = append(b, Segment(inside)...)
		if key, marker = strings.TrimPrefix(rest, "."), nested; key == "" {
			return b
		}
	}
}

// Segment returns the path of one name, or of a number as an index.
func Segment(text string) Path {
	if n, err := strconv.ParseUint(text, 10, 31); err == nil {
		return Path(indexed + strconv.Itoa(int(n)))
	}
	return Path(nested + strings.ToValidUTF8(text, "\uFFFD"))
}

// Depth counts the segments.
func (b Builder) Depth() int {
	return bytes.Count(b, []byte(nested)) + bytes.Count(b, []byte(dotted)) + bytes.Count(b, []byte(indexed))
}

// Item appends an index.
func (b Builder) Item(i int) Builder { return strconv.AppendInt(append(b, indexed...), int64(i), 10) }

// First is the first segment of p.
func (p Path) First() Path {
	for i := 1; i < len(p); i++ {
		if p[i] >= nested[0] {
			return p[:i]
		}
	}
	return p
}

// Tail is p without its first segment.
func (p Path) Tail() Path { return p[len(p.First()):] }

// Parent is p without its last segment.
func (p Path) Parent() Path {
	return p[:max(0, strings.LastIndex(string(p), nested), strings.LastIndex(string(p), dotted), strings.LastIndex(string(p), indexed))]
}

// Head is the path up to its first index: the key of the whole list.
func (p Path) Head() Path {
	head, _, _ := strings.Cut(string(p), indexed)
	return Path(head)
}

// Name is the name or the digits of the first segment, which p must have.
func (p Path) Name() string { return string(p.First()[1:]) }

// Indexed reports whether p starts with an index.
func (p Path) Indexed() bool { return strings.HasPrefix(string(p), indexed) }

// Dotted reports whether a dot, and not nesting, set the first name off from the one before.
func (p Path) Dotted() bool { return strings.HasPrefix(string(p), dotted) }

// CutPrefix returns what follows prefix, if p starts with any spelling of it.
func (p Path) CutPrefix(prefix Path) (Path, bool) {
	for ; prefix != ""; p, prefix = p.Tail(), prefix.Tail() {
		if p.First().Hash() != prefix.First().Hash() {
			return "", false
		}
	}
	return p, true
}

// Hash is the FNV-1a hash of the canonical path. It stands for [Path.Canonical] without allocating.
func (p Path) Hash() uint64 {
	const offset, prime = 14695981039346656037, 1099511628211
	hash := uint64(offset)
	for ; p != ""; p = p.Tail() {
		hash = (hash ^ uint64(max(p[0], dotted[0]))<<21) * prime // above any rune, and the same for nested and dotted
		for _, r := range p.Name() {
			if r = foldRune(r); r >= 0 {
				hash = (hash ^ uint64(r)) * prime
			}
		}
	}
	return hash
}

// String writes the key with dots and indexes.
func (p Path) String() string { return p.write(func(name string) string { return name }) }

// Canonical writes the key so that its relaxed spellings are equal.
func (p Path) Canonical() string { return p.write(Fold) }

func (p Path) write(spell func(string) string) string {
	var b strings.Builder
	b.Grow(len(p))
	for rest := p; rest != ""; rest = rest.Tail() {
		if rest.Indexed() {
			b.WriteString("[" + rest.Name() + "]")
		} else {
			b.WriteString("." + spell(rest.Name()))
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// Fold keeps only the letters and digits of a name, in lower case, so that
// virtual-host, virtualHost and VIRTUAL_HOST are equal.
func Fold(name string) string { return strings.Map(foldRune, name) }

func foldRune(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return unicode.ToLower(r)
	}
	return -1
}
