package generator_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/lab/service"
)

// A behaviour is what is special about a message. One without is handled at its first call.
type behaviour struct {
	name string
	// percent of the cases that it suits have it, in one message or up to most.
	percent, most int
	suits         func(*testCase) bool

	// handle answers a call.
	handle func(context.Context, turn) service.Result
	// spoil, in place of handle, makes a message that cannot reach a handler. Another client sends it.
	spoil func(*amqp.Publishing)
	// disturbs is true if it costs the listener its channel or its process.
	disturbs bool
}

// turn says how many calls a message has had before this one, and which attempt the listener says it is.
type turn struct{ before, attempt int }

var behaviours = []behaviour{
	{name: "fails-once", percent: 50, most: 6, handle: once(always(service.Fail))},
	{name: "fails", percent: 50, most: 3, handle: always(service.Fail)},
	{name: "requeues", percent: 15, most: 2, handle: always(service.Requeue)},
	{name: "rejects", percent: 25, most: 3, handle: always(service.Reject)},
	{name: "panics", percent: 20, most: 2, handle: always(service.Panic)},
	{name: "slow", percent: 30, most: 2, handle: func(ctx context.Context, _ turn) service.Result { return take(ctx, 300*time.Millisecond) }},
	{name: "exits-once", percent: 10, most: 1, handle: once(always(service.Exit)), disturbs: true},
	{name: "exits", percent: 15, most: 1, suits: countsCrashes, handle: always(service.Exit), disturbs: true},
	{name: "fails-then-exits", percent: 5, most: 1, suits: countsCrashesAlone, handle: failThenExit, disturbs: true},
	{name: "hangs-once", percent: 60, most: 1, suits: timesOut, handle: once(hang), disturbs: true},
	{name: "hangs", percent: 50, most: 1, suits: timesOut, handle: hang, disturbs: true},
	{name: "not-json", percent: 20, most: 2, spoil: func(m *amqp.Publishing) { m.Body = m.Body[:len(m.Body)-1] }},
	{name: "too-large", percent: 6, most: 1, spoil: func(m *amqp.Publishing) { m.Body = append(m.Body, bytes.Repeat([]byte(" "), inboundLimit)...) }},
	{name: "long-header-list", percent: 6, most: 2, suits: parksByCopy, spoil: func(m *amqp.Publishing) { m.Headers = amqp.Table{"list": make([]any, 9000)} }},
	{name: "deep-headers", percent: 6, most: 2, suits: parksByCopy, spoil: func(m *amqp.Publishing) {
		for range 35 {
			m.Headers = amqp.Table{"inner": m.Headers}
		}
	}},
}

func behaviourDimensions() (all []dimension) {
	for _, b := range behaviours {
		all = append(all, dimension{b.name, func(r *rand.Rand, c *testCase) {
			if chance(r, b.percent) && (b.suits == nil || b.suits(c)) {
				for range 1 + r.IntN(b.most) {
					c.behaviours[r.IntN(c.total)] = b
				}
			}
		}})
	}
	return all
}

// countsCrashes is false where the service may not write the notes that count them.
func countsCrashes(c *testCase) bool { return c.permissions != readOnly }

// countsCrashesAlone is also false where each crash brings back a whole producer batch, with the parts that have been copied.
func countsCrashesAlone(c *testCase) bool { return countsCrashes(c) && c.producerBatch == 0 }

// parksByCopy is false where the broker may dead-letter a message as it is, so that the test could not read it either.
func parksByCopy(c *testCase) bool {
	return c.permissions != readOnly && !c.lowLimit() && (c.mode != "none" || c.permissions == everything)
}

func timesOut(c *testCase) bool { return c.consumerTimeout }

func always(result service.Result) func(context.Context, turn) service.Result {
	return func(context.Context, turn) service.Result { return result }
}

func once(handle func(context.Context, turn) service.Result) func(context.Context, turn) service.Result {
	return func(ctx context.Context, t turn) service.Result {
		if t.before > 0 {
			return service.Succeed
		}
		return handle(ctx, t)
	}
}

func failThenExit(_ context.Context, t turn) service.Result {
	if t.attempt == 1 {
		return service.Fail
	}
	return service.Exit
}

// hang outlasts the consumer timeout, and then heeds its context.
func hang(ctx context.Context, _ turn) service.Result { return take(ctx, time.Hour) }

// take works for d, unless the context ends first.
func take(ctx context.Context, d time.Duration) service.Result {
	select {
	case <-time.After(d):
		return service.Succeed
	case <-ctx.Done():
		return service.Fail
	}
}
