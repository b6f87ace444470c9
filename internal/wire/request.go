package wire

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// HeaderDeadline on a request holds when its caller stops waiting, in milliseconds since 1970.
const HeaderDeadline = "x-springhare-deadline"

// MarkRequest adds the headers of a request whose caller waits for lifetime, or with 0 for ever.
func MarkRequest(m *amqp.Publishing, lifetime time.Duration) {
	if m.Headers == nil {
		m.Headers = amqp.Table{}
	}
	m.Headers[HeaderRequest] = true
	if lifetime > 0 {
		m.Headers[HeaderDeadline] = time.Now().Add(lifetime + time.Millisecond).UnixMilli()
	}
}

// Deadline returns when a request's caller stops waiting, if it has said so.
func Deadline(d *amqp.Delivery) (time.Time, bool) {
	if ms, ok := Int(d.Headers[HeaderDeadline]); ok {
		return time.UnixMilli(ms), true
	}
	return time.Time{}, false
}

// Lifetime returns a message's expiration, or 0 if it has none.
func Lifetime(d *amqp.Delivery) time.Duration {
	ms, _ := strconv.ParseUint(d.Expiration, 10, 32) // the broker has checked it
	return time.Duration(ms) * time.Millisecond
}

// Address is where a message is sent.
type Address struct{ Exchange, Key string }

// ReplyAddresses returns what a reply-to may mean, the likeliest first, since a
// queue's name may look like any of the other forms. If familiar is true, a reply
// that reaches none of them has only lost its requester.
func ReplyAddresses(replyTo string) (addresses []Address, familiar bool) {
	queue := Address{Key: replyTo}
	exchange, key, compound := strings.Cut(replyTo, "/")
	if !compound || strings.HasPrefix(replyTo, DirectReplyTo) { // which may hold slashes of its own
		return []Address{queue}, true
	}
	if rest, typed := strings.CutPrefix(key, "/"); typed && strings.HasSuffix(exchange, ":") { // Spring's type://exchange/key
		exchange, key, _ = strings.Cut(rest, "/")
	}
	if exchange != "" || !strings.Contains(key, "/") {
		return []Address{{exchange, key}, queue}, true
	}
	if other, ok := destination(replyTo); ok {
		addresses = append(addresses, other)
	}
	return append(addresses, queue, Address{exchange, key}), false
}

// destination reads the paths of STOMP and AMQP 1.0.
func destination(path string) (Address, bool) {
	unescape := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	for _, prefix := range [...]string{"/queue/", "/queues/", "/amq/queue/", "/reply-queue/"} {
		if name, ok := strings.CutPrefix(path, prefix); ok {
			return Address{Key: unescape(name)}, true
		}
	}
	for _, prefix := range [...]string{"/exchange/", "/exchanges/"} {
		if rest, ok := strings.CutPrefix(path, prefix); ok {
			exchange, key, _ := strings.Cut(rest, "/")
			return Address{unescape(exchange), unescape(key)}, true
		}
	}
	key, ok := strings.CutPrefix(path, "/topic/")
	return Address{"amq.topic", unescape(key)}, ok
}
