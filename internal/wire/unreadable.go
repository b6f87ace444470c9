package wire

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Headers of a message whose own headers could not all be read.
const (
	// HeaderUnreadable says what was wrong. Parking moves it into the reason.
	HeaderUnreadable = "x-springhare-unreadable"
	// HeaderRemoved holds the start of the headers that were taken out, as AMQP
	// encodes them, or their names if a copy had no room for them.
	HeaderRemoved = "x-springhare-removed-headers"
)

// Unreadable returns why a delivery must be parked without being handled, or nil.
func Unreadable(d *amqp.Delivery) error {
	if IsStandIn(d.Body) {
		return fmt.Errorf("the body holds %d bytes, which is past max-inbound-message-body-size", BodySize(d.Body))
	}
	if why, ok := Text(d.Headers[HeaderUnreadable]); ok {
		return fmt.Errorf("the message cannot be read: %s", why)
	}
	return nil
}

// A stand-in takes the place of a received body that the client has not read.
// Publishing one publishes that body. It starts with a mark that never leaves
// the process, so that no real body is taken for one.
var standInMark = []byte(rand.Text())

// StandIn is what follows the mark.
type StandIn struct {
	// Serial tells it from all others.
	Serial, Size uint64
	// Digest is the SHA-256 of a body that is past the inbound limit.
	Digest [sha256.Size]byte
}

// StandInSize is the length of every stand-in.
var StandInSize = len(standInMark) + 16 + sha256.Size

// Bytes returns the stand-in as a body.
func (s StandIn) Bytes() []byte {
	body := append(make([]byte, 0, StandInSize), standInMark...)
	return append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(body, s.Serial), s.Size), s.Digest[:]...)
}

// AsStandIn reads a body that is a stand-in.
func AsStandIn(body []byte) (StandIn, bool) {
	if !IsStandIn(body) {
		return StandIn{}, false
	}
	rest := body[len(standInMark):]
	return StandIn{binary.BigEndian.Uint64(rest), binary.BigEndian.Uint64(rest[8:]), [sha256.Size]byte(rest[16:])}, true
}

// IsStandIn reports whether body is a stand-in.
func IsStandIn(body []byte) bool {
	return len(body) == StandInSize && bytes.HasPrefix(body, standInMark)
}

// BodySize returns the size of body, or of the body that it stands in for.
func BodySize(body []byte) int {
	if s, ok := AsStandIn(body); ok {
		return int(s.Size)
	}
	return len(body)
}

// BodyDigest returns the SHA-256 of body, or of the body that it stands in for.
func BodyDigest(body []byte) [sha256.Size]byte {
	if s, ok := AsStandIn(body); ok {
		return s.Digest
	}
	return sha256.Sum256(body)
}
