package frames

import "encoding/binary"

// cursor walks over encoded values. Past the end it returns zeros, and is overrun.
type cursor struct {
	rest    []byte
	overrun bool
}

// take returns the next n bytes, or as many as there are.
func (c *cursor) take(n uint64) (taken []byte) {
	if n > uint64(len(c.rest)) {
		n, c.overrun = uint64(len(c.rest)), true
	}
	taken, c.rest = c.rest[:n], c.rest[n:]
	return taken
}

// number reads an unsigned integer of the given size.
func (c *cursor) number(size uint64) (n uint64) {
	for _, b := range c.take(size) {
		n = n<<8 | uint64(b)
	}
	if c.overrun {
		return 0
	}
	return n
}

func (c *cursor) short() []byte { return c.take(c.number(1)) }
func (c *cursor) long() []byte  { return c.take(c.number(4)) }

// since returns what has been read since the rest was start.
func (c *cursor) since(start []byte) []byte { return start[:len(start)-len(c.rest)] }

func appendLong(to, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(value))), value...)
}
