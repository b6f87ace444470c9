package observe

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/springhare/springhare/framework/internal/assembly"
)

const tableKey = attribute.Key("springhare.outbox.table")

// attachOutboxes has the application's outboxes read at each collection. Every
// replica reports the same rows, so those are gauges, which nobody adds up.
func (o *observer) attachOutboxes(gauges assembly.Gauges) (detach func(), err error) {
	if len(gauges.Relays) == 0 {
		return func() {}, nil
	}
	gauge := func(name, unit, description string) metric.Float64ObservableGauge {
		instrument, failure := o.meter.Float64ObservableGauge("springhare.outbox."+name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, failure)
		return instrument
	}
	backlog := gauge("backlog", "{message}", "Messages that are due and not yet confirmed.")
	age := gauge("age", "s", "How long the oldest message of the backlog has waited.")
	refused := gauge("refused", "{message}", "Messages of the backlog that the broker would not take.")
	delayed := gauge("delayed", "{message}", "Messages that are not due yet.")
	relaying := gauge("relaying", "{replica}", "1 while this replica sends the rows.")
	failing := gauge("failing", "{replica}", "1 while this replica's statements fail.")
	sent, failure := o.meter.Int64ObservableCounter("springhare.outbox.sent",
		metric.WithUnit("{message}"), metric.WithDescription("Messages that this replica has relayed."))

	var registration metric.Registration
	if err = errors.Join(err, failure); err == nil {
		registration, err = o.meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
			for _, r := range gauges.Relays {
				status := r.Status()
				labels := o.labels(tableKey.String(status.Table))
				to.ObserveFloat64(backlog, float64(status.Backlog), labels)
				to.ObserveFloat64(age, status.Age.Seconds(), labels)
				to.ObserveFloat64(refused, float64(status.Refused), labels)
				to.ObserveFloat64(delayed, float64(status.Delayed), labels)
				to.ObserveFloat64(relaying, float64(oneIf(status.Relaying)), labels)
				to.ObserveFloat64(failing, float64(oneIf(status.Problem != "")), labels)
				to.ObserveInt64(sent, status.Sent, labels)
			}
			return nil
		}, backlog, age, refused, delayed, relaying, failing, sent)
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
