package property

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Segment is one step of a key: a name, or an index into a list.
type Segment struct {
	Name    string
	Index   int32
	Indexed bool
	// Joined says that a dot, and not nesting, set the name off from the one before.
	Joined bool
}

// Path is a key as it was typed.
type Path []Segment

// ParsePath splits a key such as a.b[0].c. A name in brackets keeps its dots.
func ParsePath(key string) Path {
	path := make(Path, 0, 1+strings.Count(key, ".")+strings.Count(key, "["))
	for joined := false; ; {
		end := strings.IndexAny(key, ".[")
		if end >= 0 && key[end] == '[' {
			if inside, rest, closed := strings.Cut(key[end+1:], "]"); closed {
				if end > 0 {
					path = append(path, Segment{Name: key[:end], Joined: joined})
				}
				path = append(path, ParseSegment(inside))
				if key, joined = strings.TrimPrefix(rest, "."), false; key == "" {
					return path
				}
				continue
			}
			end = -1
		}
		if end < 0 {
			return append(path, Segment{Name: key, Joined: joined})
		}
		path = append(path, Segment{Name: key[:end], Joined: joined})
		key, joined = key[end+1:], true
	}
}

// ParseSegment reads a name, or a number as an index.
func ParseSegment(text string) Segment {
	if n, err := strconv.ParseUint(text, 10, 31); err == nil {
		return Segment{Index: int32(n), Indexed: true}
	}
	return Segment{Name: text}
}

// String writes the key with dots and indexes.
func (p Path) String() string { return p.join(func(name string) string { return name }) }

// Canonical writes the key so that its relaxed spellings are equal.
func (p Path) Canonical() string { return p.join(Fold) }

func (p Path) join(spell func(string) string) string {
	var b strings.Builder
	b.Grow(8 * len(p))
	for i, s := range p {
		if s.Indexed {
			b.WriteString("[" + strconv.Itoa(int(s.Index)) + "]")
			continue
		}
		if i > 0 {
			b.WriteByte('.')
		}
		b.WriteString(spell(s.Name))
	}
	return b.String()
}

// Head is the path up to its first index: the key of the whole list.
func (p Path) Head() Path {
	if i := slices.IndexFunc(p, func(s Segment) bool { return s.Indexed }); i >= 0 {
		return p[:i]
	}
	return p
}

// Fold keeps only the letters and digits of a name, in lower case, so that
// virtual-host, virtualHost and VIRTUAL_HOST are equal.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}
