package topology

import (
	"context"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// A delayed send waits in one queue for each bit of its whole seconds. A headers
// exchange in front of each such stage takes the messages that have its bit, and
// passes the others to the next. So no message waits behind a longer one.
//
// The last stage is a ready queue, from which a running service forwards the
// message when it is due. Failing that, the broker dead-letters it to an exit.
const (
	// DelayStep is the shortest stage. A forwarder waits out what is left of a delay below it.
	DelayStep   = time.Second
	delayStages = 22
	// MaxDelay is the most that the stages and a forwarder can hold.
	MaxDelay = DelayStep<<delayStages - 1
	// FallbackDelay is how long a ready queue waits for a forwarder.
	FallbackDelay = 5 * time.Second

	readyStage  = "ready"
	parkedStage = "dlq"

	headerPartitioned = wire.DelayHeaderPrefix + "partitioned"
)

// DelayRoute is the way of a delayed send to its exchange.
type DelayRoute struct {
	Exchange string
	// Steps is the delay in units of DelayStep, rounded down.
	Steps uint32
	// High is what HighPriority says of the message.
	High bool
	// Optional is true of a message that is not mandatory.
	Optional bool
	// Partitioned is true of a message for the name of a queue with partitions. A forwarder
	// sends it past the entrance, which would keep what a full partition refuses out of sight.
	Partitioned bool
}

// ReadyRoutes returns a route of no steps through each ready queue of exchange.
func ReadyRoutes(exchange string) []DelayRoute {
	return []DelayRoute{{Exchange: exchange}, {Exchange: exchange, High: true}}
}

// After returns the route for a delay, which is cut to MaxDelay.
func (r DelayRoute) After(delay time.Duration) DelayRoute {
	r.Steps = uint32(min(max(delay, 0), MaxDelay) / DelayStep)
	return r
}

// ReadyQueue returns the name of the queue in which the route ends.
func (r DelayRoute) ReadyQueue() string { return r.name(r.byPriority(readyStage)) }

// Steer sets the headers that guide a message, and returns the exchange to send it to.
func (r DelayRoute) Steer(headers amqp.Table) string {
	entry := readyStage
	headers[wire.DelayHeaderPrefix+readyStage] = r.byPriority(readyStage)
	headers[wire.DelayHeaderPrefix+exitStage] = r.exitKind()
	if r.Partitioned {
		headers[headerPartitioned] = true
	}
	for bit := range bits.Len32(r.Steps) {
		if r.waitsAt(bit) {
			entry = waitStage(bit)
			headers[wire.DelayHeaderPrefix+entry] = r.byPriority(entry)
		}
	}
	return r.name(entry)
}

// SteerToParking is Steer for a message that could not be delivered. It needs
// no permission on the default exchange.
func (r DelayRoute) SteerToParking(headers amqp.Table) string {
	headers[wire.DelayHeaderPrefix+readyStage] = parkedStage
	return r.name(readyStage)
}

// Topology returns what must exist for a message to get through, or be parked.
// Each part comes after those that it leads to.
func (r DelayRoute) Topology() config.Topology {
	next := r.name(readyStage)
	t := config.Topology{
		Exchanges: []config.Exchange{r.exchange(exitStage, ""), r.exchange(byKeyStage, r.name(exitStage)), r.exchange(readyStage, "")},
		Queues: []config.Queue{
			{Name: DelayParkingQueue(r.Exchange), Type: config.Quorum, Bindings: r.binding(readyStage, parkedStage)},
			r.sharedExit(), r.queue(readyStage, r.byPriority(readyStage), FallbackDelay, r.name(byKeyStage)),
		},
	}
	for bit := range bits.Len32(r.Steps) {
		stage := waitStage(bit)
		t.Exchanges = append(t.Exchanges, r.exchange(stage, next))
		if r.waitsAt(bit) {
			t.Queues = append(t.Queues, r.queue(stage, r.byPriority(stage), DelayStep<<bit, next))
		}
		next = r.name(stage)
	}
	return t
}

// exchange describes that of a stage, which passes what none of its queues takes to next.
func (r DelayRoute) exchange(stage, next string) config.Exchange {
	e := config.Exchange{Name: r.name(stage), Type: amqp.ExchangeHeaders}
	if next != "" {
		e.Arguments = map[string]any{"alternate-exchange": next}
	}
	return e
}

// queue describes a queue behind the exchange of stage, which passes each message to next after ttl.
func (r DelayRoute) queue(stage, queueStage string, ttl time.Duration, next string) config.Queue {
	args := deadLetterTo(next)
	// With no limit at all, a message that is handed back would lose its place.
	args[argDeliveryLimit] = math.MaxInt32
	return config.Queue{Name: r.name(queueStage), Type: config.Quorum, MessageTTL: ttl, Arguments: args, Bindings: r.binding(stage, queueStage)}
}

func (r DelayRoute) binding(stage, queueStage string) []config.Binding {
	return []config.Binding{{Exchange: r.name(stage), Arguments: map[string]any{wire.DelayHeaderPrefix + stage: queueStage}}}
}

func (r DelayRoute) byPriority(stage string) string {
	if r.High {
		return stage + "-high"
	}
	return stage
}

func (r DelayRoute) name(stage string) string { return wire.DelayStage(r.Exchange, stage) }

func (r DelayRoute) waitsAt(bit int) bool { return r.Steps&(1<<bit) != 0 }

func waitStage(bit int) string { return "wait-" + wire.Span(DelayStep<<bit) }

// DelayParkingQueue returns the queue for the delayed sends to exchange that could not be delivered.
func DelayParkingQueue(exchange string) string { return wire.DelayStage(exchange, parkedStage) }

// Notice describes an empty queue that exists for a few seconds after one
// of the route's queues is declared. It tells other processes that those
// may be too new to survive a crash of the broker.
func (r DelayRoute) Notice() config.Queue {
	return config.Queue{Name: r.name("new"), Type: config.Classic, Arguments: map[string]any{"x-expires": 3000}}
}

// WithNotice runs what declares one of the route's queues, and leaves a [DelayRoute.Notice].
// That is for other processes, so a failure to leave it is no error.
func (r DelayRoute) WithNotice(ctx context.Context, s *link.Session, declare func() error) error {
	leave := func() { _ = Plan{queues: []config.Queue{r.Notice()}}.Declare(ctx, s) }
	leave()
	defer leave() // so that its time starts again
	return declare()
}

// DelayTargets returns the exchanges that the topology names, with "" if it has
// a queue. Delayed sends to these concern the service, whoever made them.
func (r *Registry) DelayTargets() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	targets := slices.Collect(maps.Keys(r.exchanges))
	for _, q := range r.queues {
		targets = append(targets, "")
		for _, b := range q.Bindings {
			targets = append(targets, b.Exchange)
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}
