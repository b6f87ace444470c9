package topology

import (
	"math/bits"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// holdingQueue describes a queue that passes each message to exchange after delay.
func holdingQueue(delay time.Duration, exchange string) config.Queue {
	return config.Queue{Type: config.Quorum, MessageTTL: delay, Arguments: deadLetterTo(exchange)}
}

// Retry returns the plan for the queue that holds queue's messages for delay,
// and then gives them to that queue alone.
func Retry(queue string, delay time.Duration) Plan {
	q := holdingQueue(delay, "")
	q.Name, q.Arguments[argDeadLetterKey] = wire.RetryQueue(queue, delay), queue
	return Plan{queues: []config.Queue{q}}
}

// A delayed send passes down a ladder of holding queues, one for each bit of
// its delay. A headers exchange in front of each queue takes the messages that
// have its bit and lets the others fall to the next. So any delay is kept
// exactly, behind no longer one, with a fixed number of queues for an exchange.
const (
	delayUnit    = time.Second / 8
	ladderStages = 25
	// MaxDelay is the longest delay that the ladder can hold.
	MaxDelay = delayUnit * (1<<ladderStages - 1)
	// The last queue hands over to the destination, which may be the default
	// exchange, and keeps what the destination cannot route.
	dueStage = "due"
	// Messages that are not mandatory leave a step earlier, through a queue that drops those.
	optionalStage = "optional"
)

// Delay is the way of one delayed send down the ladder of its exchange.
type Delay struct {
	exchange string
	optional bool
	// Stages has a bit for each queue on the way.
	Stages uint32
}

// DelayOf rounds a delay above 0 and up to MaxDelay to the next eighth of a second.
func DelayOf(exchange string, delay time.Duration, mandatory bool) Delay {
	return Delay{exchange: exchange, optional: !mandatory, Stages: uint32((delay + delayUnit - 1) / delayUnit)}
}

// Steer sets the headers that guide a message, and returns the exchange to send it to.
func (d Delay) Steer(headers amqp.Table) string {
	for stage := range ladderStages {
		if d.has(stage) {
			headers[wire.DelayHeaderPrefix+stageName(stage)] = true
		}
	}
	if d.optional {
		headers[wire.DelayHeaderPrefix+optionalStage] = true
	}
	return wire.DelayStage(d.exchange, stageName(d.top()))
}

// Plan returns what must exist for the message to get through.
func (d Delay) Plan() Plan {
	next := wire.DelayStage(d.exchange, dueStage)
	due := holdingQueue(time.Millisecond, d.exchange)
	due.Name, due.Bindings = next, []config.Binding{{Exchange: next}}
	t := config.Topology{Exchanges: []config.Exchange{{Name: next, Type: amqp.ExchangeFanout}}, Queues: []config.Queue{due}}

	// climb adds the stage above next, with its queue if the message waits there.
	climb := func(stage string, waits bool, q config.Queue) {
		q.Name = wire.DelayStage(d.exchange, stage)
		t.Exchanges = append(t.Exchanges, config.Exchange{
			Name: q.Name, Type: amqp.ExchangeHeaders, Arguments: map[string]any{"alternate-exchange": next},
		})
		if waits {
			q.Bindings = []config.Binding{{Exchange: q.Name, Arguments: map[string]any{wire.DelayHeaderPrefix + stage: true}}}
			t.Queues = append(t.Queues, q)
		}
		next = q.Name
	}
	climb(optionalStage, d.optional, config.Queue{
		Type: config.Quorum, MessageTTL: time.Millisecond, Arguments: map[string]any{argDeadLetterExchange: d.exchange},
	})
	for stage := range d.top() + 1 {
		climb(stageName(stage), d.has(stage), holdingQueue(delayUnit<<stage, next))
	}
	return PlanOf(t)
}

func (d Delay) has(stage int) bool { return d.Stages&(1<<stage) != 0 }
func (d Delay) top() int           { return bits.Len32(d.Stages) - 1 }

func stageName(stage int) string { return wire.Span(delayUnit << stage) }
