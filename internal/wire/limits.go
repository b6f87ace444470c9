package wire

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	maxName            = 255
	headerStreamFilter = "x-stream-filter-value"
	// DefaultFrameSize is the broker's frame_max unless it is configured otherwise.
	DefaultFrameSize = 131072
)

// CheckName refuses a name over which the broker would close the connection, if a call gave it.
func CheckName(what, name string) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("the %s %.40q is not valid UTF-8", what, name)
	}
	return CheckLength(what, name)
}

// CheckTarget is CheckName for the queue or exchange that a call changes. The broker
// takes an empty name for the queue that was last declared on the channel.
func CheckTarget(what, name string) error {
	if name == "" {
		return fmt.Errorf("the %s is empty", what)
	}
	return CheckName(what, name)
}

// CheckLength is CheckName for the texts of a message, which may hold any bytes.
func CheckLength(what, name string) error {
	if len(name) > maxName {
		return fmt.Errorf("the %s %q is %d bytes long, and the limit is %d", what, Clip(name, 40), len(name), maxName)
	}
	return nil
}

// Check refuses an application's message that would close the channel or the
// connection for a reason other than its size.
func Check(exchange, key string, m *amqp.Publishing) error {
	for _, name := range [...]string{"CC", "BCC"} {
		if value, ok := m.Headers[name]; ok {
			if _, isList := value.([]any); !isList {
				return fmt.Errorf("the header %s must be a list of routing keys", name)
			}
		}
	}
	if value, ok := m.Headers[headerStreamFilter]; ok {
		if _, isText := value.(string); !isText {
			return fmt.Errorf("the header %s must be a string", headerStreamFilter)
		}
	}
	return CheckEncoding(exchange, key, m)
}

// CheckEncoding refuses what the client cannot write or the broker cannot read.
// It holds for any message, the copy of a received one too.
func CheckEncoding(exchange, key string, m *amqp.Publishing) error {
	for _, f := range [...]struct{ what, text string }{
		{"exchange", exchange}, {"routing key", key}, {"content type", m.ContentType},
		{"content encoding", m.ContentEncoding}, {"correlation id", m.CorrelationId}, {"reply-to", m.ReplyTo},
		{"expiration", m.Expiration}, {"message id", m.MessageId}, {"type", m.Type}, {"user id", m.UserId}, {"app id", m.AppId},
	} {
		if err := CheckLength(f.what, f.text); err != nil {
			return err
		}
	}
	if len(m.Headers) == 0 {
		return nil
	}
	return cmp.Or(m.Headers.Validate(), checkField(m.Headers))
}

func checkField(value any) error {
	switch v := value.(type) {
	case float32:
		return checkField(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Errorf("the broker cannot take the number %v", v)
		}
	case []any:
		for _, item := range v {
			if err := checkField(item); err != nil {
				return err
			}
		}
	case amqp.Table:
		for name, item := range v {
			if err := cmp.Or(CheckLength("name", name), checkField(item)); err != nil {
				return fmt.Errorf("%q: %w", Clip(name, 40), err)
			}
		}
	}
	return nil
}

// CheckArguments refuses those that leave a call no room in its frame for three names.
func CheckArguments(arguments amqp.Table, frameSize int) error {
	if size, limit := fieldSize(arguments), frameSize-4*maxName; size > limit {
		return fmt.Errorf("they take %d bytes, and the limit is %d", size, limit)
	}
	return nil
}

// HeaderSize returns the size of the frame that carries a message's properties and headers.
func HeaderSize(m *amqp.Publishing) int {
	size := 8 + 14 // the frame's envelope; the class, the body's size and the flags
	for _, text := range [...]string{
		m.ContentType, m.ContentEncoding, m.CorrelationId, m.ReplyTo, m.Expiration, m.MessageId, m.Type, m.UserId, m.AppId,
	} {
		if text != "" {
			size += 1 + len(text)
		}
	}
	size += int(min(m.DeliveryMode, 1) + min(m.Priority, 1))
	if !m.Timestamp.IsZero() {
		size += 8
	}
	if len(m.Headers) > 0 {
		size += fieldSize(m.Headers) - 1
	}
	return size
}

// HeaderLimit returns the largest HeaderSize that still leaves room in a frame
// for the headers that dead-lettering and parking add.
func HeaderLimit(frameSize int) int {
	return frameSize - min(20_000, frameSize/2)
}

// Fit removes headers from a copy until it fits a frame: first the marks of its
// origin, then the largest of its own, whose names it leaves in HeaderRemoved.
func Fit(m *amqp.Publishing, frameSize int) {
	if HeaderSize(m) <= frameSize {
		return
	}
	maps.DeleteFunc(m.Headers, func(name string, _ any) bool { return inTransit(name) })
	excess := HeaderSize(m) - frameSize
	if excess <= 0 {
		return
	}
	const longestNote = 256
	excess += len(HeaderRemoved) + 6 + longestNote
	names := slices.SortedFunc(maps.Keys(m.Headers), func(a, b string) int { return fieldSize(m.Headers[b]) - fieldSize(m.Headers[a]) })
	n := 0
	for ; n < len(names) && excess > 0; n++ {
		excess -= 1 + len(names[n]) + fieldSize(m.Headers[names[n]])
		delete(m.Headers, names[n])
	}
	m.Headers[HeaderRemoved] = Clip(strings.Join(names[:n], ", "), longestNote)
}

// fieldSize returns the size of an encoded value, with its type byte.
func fieldSize(value any) int {
	size := 5 // with a length, or a 32-bit number
	switch v := value.(type) {
	case string:
		size += len(v)
	case []byte:
		size += len(v)
	case []any:
		for _, item := range v {
			size += fieldSize(item)
		}
	case amqp.Table:
		for key, item := range v {
			size += 1 + len(key) + fieldSize(item)
		}
	case nil:
		size = 1
	case bool, int8, uint8:
		size = 2
	case int16, uint16:
		size = 3
	case amqp.Decimal:
		size = 6
	case int64, float64, time.Time:
		size = 9
	}
	return size
}

// Clip returns valid UTF-8 of at most limit bytes, marking a cut.
func Clip(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return strings.ToValidUTF8(text, "?")
	}
	if limit < len(mark) {
		return ""
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}
