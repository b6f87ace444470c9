package wire

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync/atomic"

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

// A stand-in takes the place of a received body that is past the inbound limit.
// Publishing one publishes that body. It is a mark, the body's size and a serial
// number. The mark never leaves the process, so no real body has it.
var (
	standInMark = []byte(rand.Text())
	standIns    atomic.Uint64
)

// NewStandIn returns a new stand-in for a body of the given size.
func NewStandIn(size uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(bytes.Clone(standInMark), size), standIns.Add(1))
}

// IsStandIn reports whether body is a stand-in.
func IsStandIn(body []byte) bool {
	return len(body) == len(standInMark)+16 && bytes.HasPrefix(body, standInMark)
}

// BodySize returns the size of body, or of the body that it stands in for.
func BodySize(body []byte) int64 {
	if IsStandIn(body) {
		return int64(binary.BigEndian.Uint64(body[len(standInMark):]))
	}
	return int64(len(body))
}
