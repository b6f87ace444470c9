package frames

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/springhare/springhare/internal/wire"
)

// A repaired header leaves room for what parking and then the broker add to it.
const (
	spareBytes   = 1024
	spareEntries = 32
	longestWhy   = 200
)

// entry is one header, with its name and type, as it is encoded.
type entry struct {
	name, encoded []byte
}

// repair returns a content header that the client can read. It keeps the
// properties and the headers that it can, says why in wire.HeaderUnreadable, and
// puts what fits of the others in wire.HeaderRemoved.
func repair(payload []byte, frameSize int) []byte {
	h := split(payload)
	var why string
	if !h.complete {
		why = "its properties are cut short"
		h.start, h.flags, h.before, h.after = append(slices.Clone(h.start), make([]byte, flagsOffset-len(h.start))...), 0, nil, nil
	}

	var sound []entry
	var removed []byte
	for c := (cursor{rest: h.table}); len(c.rest) > 0; {
		start := c.rest
		name := c.short()
		if err := checkValue(&c, 0); err != nil {
			why = cmp.Or(why, fmt.Sprintf("the header %q %v", wire.Clip(string(name), 40), err))
			removed = append(removed, c.since(start)...)
		} else {
			sound = append(sound, entry{name, c.since(start)})
		}
	}
	if len(sound) > maxElements {
		why = cmp.Or(why, fmt.Sprintf("it has more than %d headers", maxElements))
	}
	why = cmp.Or(why, fmt.Sprintf("its headers take %d bytes, and a frame holds %d", len(payload)+overhead, frameSize))

	table := appendEntry(nil, wire.HeaderUnreadable, 'S', []byte(wire.Clip(why, longestWhy)))
	room := frameSize - spareBytes - len(h.before) - len(h.after)
	slices.SortStableFunc(sound, keepFirst)
	for i, e := range sound {
		if i < maxElements-spareEntries && len(table)+len(e.encoded) <= room {
			table = append(table, e.encoded...)
		} else {
			removed = append(removed, e.encoded...)
		}
	}
	if n := min(len(removed), room-len(table)); n > 0 {
		table = appendEntry(table, wire.HeaderRemoved, 'x', removed[:n])
	}
	return slices.Concat(h.start, binary.BigEndian.AppendUint16(nil, h.flags|headersFlag), h.before, appendLong(nil, table), h.after)
}

// keepFirst puts small headers before large ones, so that most are kept. Among
// the small, the broker's and the library's come first, since they tell a message's past.
func keepFirst(a, b entry) int {
	rank := func(e entry) int {
		if len(e.encoded) < spareBytes && bytes.HasPrefix(e.name, []byte("x-")) {
			return 0
		}
		return len(e.encoded)
	}
	return rank(a) - rank(b)
}

func appendEntry(table []byte, name string, code byte, value []byte) []byte {
	return appendLong(append(append(append(table, byte(len(name))), name...), code), value)
}
