package wire

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// DirectReplyTo is the broker's pseudo-queue for replies, and the start of the
// addresses that it hands to responders.
const DirectReplyTo = "amq.rabbitmq.reply-to"

// ParkingSuffix ends the name of every parking queue.
const ParkingSuffix = ".dlq"

// ParkingQueue returns the queue in which queue's messages are parked.
func ParkingQueue(queue string) string { return derive(queue, ParkingSuffix) }

// RetryQueue returns the queue in which queue's messages wait for delay.
func RetryQueue(queue string, delay time.Duration) string {
	return derive(queue, ".retry."+Span(delay))
}

// PauseTiers are the delays of the retry queues in which a message spends a pause
// that is not one of retry.delays. A longer pause takes several trips.
var PauseTiers = [...]time.Duration{time.Second, 10 * time.Second, 5 * time.Minute}

// CrashQueue returns the queue of the notes that count how often one of queue's
// messages has ended the process that handled it.
func CrashQueue(queue string) string { return derive(queue, ".crashes") }

// DelayStage returns the name of the exchange and queue for one stage of the
// delayed sends to exchange.
func DelayStage(exchange, stage string) string { return derive(DelayName(exchange), "."+stage) }

// Span writes a duration in the largest unit that it fills exactly.
func Span(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if d%unit.size == 0 {
			return strconv.FormatInt(int64(d/unit.size), 10) + unit.name
		}
	}
	return strconv.FormatInt(Millis(d), 10) + "ms"
}

// Millis returns d in the broker's unit, rounded up.
func Millis(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}

// derive appends a suffix, shortening a name that leaves no room for it.
func derive(name, suffix string) string {
	if len(name)+len(suffix) <= maxName {
		return name + suffix
	}
	sum := sha256.Sum256([]byte(name))
	suffix = fmt.Sprintf("~%x%s", sum[:8], suffix)
	return strings.ToValidUTF8(name[:maxName-len(suffix)], "") + suffix
}
