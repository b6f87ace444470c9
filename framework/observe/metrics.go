package observe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"

	"github.com/springhare/springhare/framework/internal/assembly"
	"github.com/springhare/springhare/listener"
)

const roleKey = attribute.Key("springhare.connection.role")

// buckets are those of the conventions, with finer ones below and one for the send timeout above.
var buckets = metric.WithExplicitBucketBoundaries(
	0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30)

type instruments struct {
	sent, consumed, outcomes metric.Int64Counter
	clientTime, handlerTime  metric.Float64Histogram

	sending, handling, unhealthy metric.Int64ObservableUpDownCounter
	held, stalled, standby       metric.Int64ObservableUpDownCounter
	up, blocked                  metric.Int64ObservableUpDownCounter
	reconnects                   metric.Int64ObservableCounter
}

// attach makes the instruments, before any message moves, and has the gauges read at each collection.
func (o *observer) attach(gauges assembly.Gauges) (detach func(), err error) {
	host, port, _ := net.SplitHostPort(gauges.Addresses[0]) // The configuration is valid.
	number, _ := strconv.Atoi(port)
	o.server = []attribute.KeyValue{semconv.ServerAddress(host), semconv.ServerPort(number)}

	var registration metric.Registration
	if err = o.createInstruments(o.meter); err == nil {
		registration, err = o.meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
			o.readConnections(gauges, to)
			o.readListeners(gauges, to)
			return nil
		}, o.sending, o.handling, o.held, o.unhealthy, o.stalled, o.standby, o.up, o.blocked, o.reconnects)
	}
	if err != nil {
		return nil, fmt.Errorf("observe: %w", err)
	}
	return func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}, nil
}

func (in *instruments) createInstruments(meter metric.Meter) error {
	sent, err1 := messagingconv.NewClientSentMessages(meter)
	consumed, err2 := messagingconv.NewClientConsumedMessages(meter)
	clientTime, err3 := messagingconv.NewClientOperationDuration(meter, buckets)
	handlerTime, err4 := messagingconv.NewProcessDuration(meter, buckets)
	in.sent, in.consumed, in.clientTime, in.handlerTime = sent.Inst(), consumed.Inst(), clientTime.Inst(), handlerTime.Inst()

	var err5, err6 error
	in.outcomes, err5 = meter.Int64Counter("springhare.listener.outcomes",
		metric.WithUnit("{message}"), metric.WithDescription("Attempts at messages, by what became of the message."))
	in.reconnects, err6 = meter.Int64ObservableCounter("springhare.connection.reconnects",
		metric.WithUnit("{connection}"), metric.WithDescription("Connections made after the first."))

	all := errors.Join(err1, err2, err3, err4, err5, err6)
	level := func(name, unit, description string) metric.Int64ObservableUpDownCounter {
		instrument, err := meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		all = errors.Join(all, err)
		return instrument
	}
	in.sending = level("springhare.template.in_flight", "{message}", "Sends and requests that await their outcome.")
	in.handling = level("springhare.listener.in_flight", "{message}", "Messages that are being handled.")
	in.held = level("springhare.listener.held", "{message}", "Messages that are received and not settled.")
	in.stalled = level("springhare.listener.stalled", "{listener}", "Listeners that hold messages and have finished no call for stall-timeout.")
	in.standby = level("springhare.listener.standby", "{listener}", "Listeners that wait for another consumer to go.")
	in.unhealthy = level("springhare.listener.unhealthy", "{listener}", "Listeners that cannot subscribe, or cannot park a message.")
	in.up = level("springhare.connection.up", "{connection}", "1 while the connection is open.")
	in.blocked = level("springhare.connection.blocked", "{connection}", "1 while the broker is too short of memory or disk to take sends.")
	return all
}

func (o *observer) readConnections(gauges assembly.Gauges, to metric.Observer) {
	to.ObserveInt64(o.sending, o.openSends.Load(), o.labels())
	for _, c := range gauges.Connections() {
		labels := o.labels(roleKey.String(c.Role))
		to.ObserveInt64(o.up, oneIf(c.Address != ""), labels)
		to.ObserveInt64(o.blocked, oneIf(c.Blocked), labels)
		to.ObserveInt64(o.reconnects, int64(max(c.Connects-1, 0)), labels)
	}
}

// readListeners sums the listeners that share a label.
func (o *observer) readListeners(gauges assembly.Gauges, to metric.Observer) {
	type levels struct{ handling, held, unhealthy, stalled, standby int64 }
	sums := map[attribute.KeyValue]levels{}
	for _, l := range gauges.Listeners() {
		for _, queue := range l.Queues {
			o.queues.get(queue, l.Name) // which begins the series of its parks
		}
		label := o.queues.get(l.Queues[0], l.Name).listener
		sum := sums[label]
		sum.handling += int64(l.InFlight)
		sum.held += int64(l.Held)
		sum.unhealthy += oneIf(l.Problem != "" && l.State != listener.Stalled)
		sum.stalled += oneIf(l.State == listener.Stalled)
		sum.standby += oneIf(l.State == listener.Standby)
		sums[label] = sum
	}
	for label, sum := range sums {
		labels := o.labels(label)
		to.ObserveInt64(o.handling, sum.handling, labels)
		to.ObserveInt64(o.held, sum.held, labels)
		to.ObserveInt64(o.stalled, sum.stalled, labels)
		to.ObserveInt64(o.standby, sum.standby, labels)
		to.ObserveInt64(o.unhealthy, sum.unhealthy, labels)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
