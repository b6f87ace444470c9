package frames

import (
	"errors"
	"fmt"
	"math"
)

// A content header is a class, a weight, the body's size, a flag for each
// property that is present, and those properties. The third is the table of headers.
const (
	bodySizeOffset = 4
	flagsOffset    = 12
	headersFlag    = 0x2000
)

// propertySizes has the size of each property after the headers, or 0 for a short string.
var propertySizes = [...]uint64{1, 1, 0, 0, 0, 0, 8, 0, 0, 0, 0}

// What amqp091 reads of a table.
const (
	maxDepth    = 32
	maxElements = 8192
)

var (
	errTooDeep   = fmt.Errorf("is nested more than %d deep", maxDepth)
	errTooMany   = fmt.Errorf("has more than %d elements", maxElements)
	errNotFinite = errors.New("holds a number that is not finite") // a copy of it would close a connection
	errMalformed = errors.New("is malformed")
)

// contentHeader is the payload of a header frame, cut around its table of headers.
type contentHeader struct {
	start         []byte // up to the flags
	flags         uint16
	before, after []byte
	table         []byte
	// complete is false if the payload ends before its last property does.
	complete bool
}

func split(payload []byte) contentHeader {
	c := cursor{rest: payload}
	h := contentHeader{start: c.take(flagsOffset), flags: uint16(c.number(2))}
	from := c.rest
	for flag := uint16(0x8000); flag > headersFlag; flag >>= 1 {
		if h.flags&flag != 0 {
			c.short()
		}
	}
	if h.before = c.since(from); h.flags&headersFlag != 0 {
		h.table = c.long()
	}
	from = c.rest
	for i, size := range propertySizes {
		switch {
		case h.flags&(headersFlag>>(i+1)) == 0:
		case size == 0:
			c.short()
		default:
			c.take(size)
		}
	}
	h.after, h.complete = c.since(from), !c.overrun
	return h
}

// readable reports whether the client can read a content header, and publish it again.
func readable(payload []byte) bool {
	h := split(payload)
	return h.complete && checkItems(h.table, true, 0) == nil
}

// checkItems checks the entries of a table, which are named, or the elements of an array.
func checkItems(items []byte, named bool, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	c := cursor{rest: items}
	for count := 0; len(c.rest) > 0; count++ {
		if count == maxElements {
			return errTooMany
		}
		if named {
			c.short()
		}
		if err := checkValue(&c, depth); err != nil {
			return err
		}
	}
	return nil
}

// checkValue moves past one value, or to the end if it cannot tell where that is.
// It gives a signed 64-bit integer the one of its two type bytes that the client knows.
func checkValue(c *cursor, depth int) (err error) {
	code := c.take(1)
	if c.overrun {
		return errMalformed
	}
	var number float64
	switch code[0] {
	case 'V':
	case 't', 'b', 'B':
		c.take(1)
	case 's', 'u':
		c.take(2)
	case 'I', 'i':
		c.take(4)
	case 'D':
		c.take(5)
	case 'L':
		code[0] = 'l'
		c.take(8)
	case 'l', 'T':
		c.take(8)
	case 'f':
		number = float64(math.Float32frombits(uint32(c.number(4))))
	case 'd':
		number = math.Float64frombits(c.number(8))
	case 'S', 'x':
		c.long()
	case 'A', 'F':
		err = checkItems(c.long(), code[0] == 'F', depth+1)
	default:
		c.take(math.MaxUint64)
	}
	switch {
	case c.overrun:
		return errMalformed
	case math.IsNaN(number) || math.IsInf(number, 0):
		return errNotFinite
	}
	return err
}
