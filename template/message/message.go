// Package message holds what senders and listeners have in common: a message's
// properties, and the converters between Go values and its body.
package message

import (
	"errors"
	"time"

	"github.com/springhare/springhare/internal/wire"
)

// ErrUndecodable marks a body that cannot become the type that was asked for.
var ErrUndecodable = errors.New("cannot decode the body")

// Message is a message as it travels: its address, properties and bytes.
type Message struct {
	// Exchange and RoutingKey are where the sender sent it, also after a retry.
	Exchange   string
	RoutingKey string
	// OrderKey is shared by messages that must keep their order, or else empty.
	OrderKey string

	// Headers may hold text, bytes, numbers, booleans, times, and slices and
	// maps of those. Received integers keep the width that the sender gave them.
	Headers     map[string]any
	ContentType string
	// ContentEncoding names the compression, the charset or both: "gzip, UTF-8".
	ContentEncoding string
	MessageID       string
	CorrelationID   string
	ReplyTo         string
	Type            string
	UserID          string
	AppID           string
	Timestamp       time.Time
	// Expiration is how long the message may wait in a queue; 0 is for ever.
	Expiration time.Duration
	Priority   uint8
	Persistent bool

	// Raw is the encoded body. Do not write to its bytes.
	Raw []byte
}

// HeaderText returns a header that holds text, or "".
func (m *Message) HeaderText(name string) string {
	text, _ := wire.Text(m.Headers[name])
	return text
}

// HeaderInt returns a header that holds an integer of any width.
func (m *Message) HeaderInt(name string) (int64, bool) { return wire.Int(m.Headers[name]) }
