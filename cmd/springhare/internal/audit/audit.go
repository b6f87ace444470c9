// Package audit compares what a service needs with a live broker, and changes nothing.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/springhare/springhare/cmd/springhare/internal/management"
	"github.com/springhare/springhare/cmd/springhare/internal/parked"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// Report is the outcome of an audit.
type Report struct {
	// Problems stop the service, or can lose messages. Warnings do neither.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
	// Shield, if set, is the command that keeps harmful policies off Springhare's own queues.
	Shield string `json:"shield,omitzero"`
}

// Audit is one comparison.
type Audit struct {
	Session   *link.Session
	Registry  *topology.Registry
	VhostName string
	// Vhost is nil without the management API. Bindings and policies are then not checked.
	Vhost *management.Vhost

	// Described is the service's topology, and Derived the queues that Springhare adds.
	Described, Derived topology.Contents
	Listeners          []topology.Listening
	Sends              []string

	report Report
	// uncompared counts what exists, and could not be compared.
	uncompared int
}

// Run audits. Its error is a failure to ask, and never a finding.
func (a Audit) Run(ctx context.Context) (Report, error) {
	a.report = Report{Problems: []string{}, Warnings: []string{}}
	for _, step := range []func(context.Context) error{a.described, a.derived, a.listeners, a.sends} {
		if err := step(ctx); err != nil {
			return a.report, err
		}
	}
	if a.Vhost != nil {
		a.settings()
		a.bindings()
		err := a.policies()
		return a.report, err
	}
	if a.uncompared > 0 {
		a.warn("the settings of %d queues and exchanges were not compared, since the user may not configure them; pass --management", a.uncompared)
	}
	a.warn("bindings and policies were not checked; pass --management")
	return a.report, nil
}

func (a *Audit) problem(format string, args ...any) { note(&a.report.Problems, format, args) }
func (a *Audit) warn(format string, args ...any)    { note(&a.report.Warnings, format, args) }

func note(list *[]string, format string, args []any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*list, text) {
		*list = append(*list, text)
	}
}

// noteAnswer turns the answer about a queue or an exchange into a finding. It returns an error that is none.
func (a *Audit) noteAnswer(kind, name string, err error) error {
	switch {
	case errors.Is(err, wire.ErrNoQueue), errors.Is(err, wire.ErrNoExchange):
		a.problem("the %s %q does not exist", kind, name)
	case errors.Is(err, topology.ErrUnavailable):
		a.problem("the queue %q is unavailable", name)
	case errors.Is(err, topology.ErrDiffers):
		if a.Vhost == nil { // which otherwise shows every difference, and not only the first
			a.problem("the %s %q differs: %v", kind, name, err)
		}
	case errors.Is(err, topology.ErrNotCompared), wire.Refusal(err):
		a.uncompared++
	default:
		return err
	}
	return nil
}

func (a *Audit) described(ctx context.Context) error {
	listed := map[string]bool{}
	for _, e := range a.Described.Exchanges {
		listed[e.Name] = true
		if err := a.noteAnswer("exchange", e.Name, topology.CompareExchange(ctx, a.Session, e)); err != nil {
			return err
		}
	}
	for _, q := range a.Described.Queues {
		if !a.Registry.Lists(q.Name) { // a parking queue that comes with another
			continue
		}
		if err := a.noteAnswer("queue", q.Name, topology.CompareQueue(ctx, a.Session, q)); err != nil {
			return err
		}
	}
	for _, b := range a.Described.Bindings {
		if !listed[b.Exchange] {
			listed[b.Exchange] = true
			if err := a.exchangeExists(ctx, b.Exchange); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Audit) exchangeExists(ctx context.Context, name string) error {
	return a.noteAnswer("exchange", name, topology.InspectExchange(ctx, a.Session, name))
}

// derived looks for Springhare's own queues. The service declares them when it
// first needs them, if it may. Those that a listener cannot do without are left to listeners.
func (a *Audit) derived(ctx context.Context) error {
	var missing, delays []string
	for _, q := range a.Derived.Queues {
		err := topology.QueueExists(ctx, a.Session, q.Name)
		if !errors.Is(err, wire.ErrNoQueue) {
			if err := a.noteAnswer("queue", q.Name, err); err != nil {
				return err
			}
			continue
		}
		switch allowed, err := topology.MayConfigure(ctx, a.Session, q.Name); {
		case err != nil:
			return err
		case allowed:
		case parked.IsDelayed(q.Name):
			delays = append(delays, q.Name)
		default:
			missing = append(missing, q.Name)
		}
	}
	if len(delays) > 0 {
		a.problem("delayed sends need queues that do not exist, and that this service may not declare: %s", some(delays))
	}
	if len(missing) > 0 {
		a.warn("the service would use queues that do not exist, and that it may not declare: %s", some(missing))
	}
	return nil
}

func (a *Audit) listeners(ctx context.Context) error {
	for _, l := range a.Listeners {
		warnings, err := a.Registry.Verify(ctx, a.Session, l)
		for _, warning := range warnings {
			a.warn("queue %q: %s", l.Queue, warning)
		}
		unmet, ok := errors.AsType[*topology.UnmetError](err)
		if !ok && err != nil {
			return err
		}
		if ok {
			for _, problem := range unmet.Problems() {
				if !slices.Contains(a.report.Problems, problem) {
					a.problem("the listener of %q: %s", l.Queue, problem)
				}
			}
		}
	}
	return nil
}

func (a *Audit) sends(ctx context.Context) error {
	for _, exchange := range a.Sends {
		allowed, err := topology.MayWrite(ctx, a.Session, exchange)
		if err == nil && !allowed {
			a.problem("the user has no write permission on %q", exchange)
		}
		if err == nil && exchange != topology.DefaultExchange {
			err = a.exchangeExists(ctx, exchange)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// some names the first few of a list.
func some(names []string) string {
	const shown = 4
	text := strings.Trim(fmt.Sprintf("%q", names[:min(shown, len(names))]), "[]")
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return text
}
