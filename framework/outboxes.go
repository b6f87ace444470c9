package framework

import (
	"context"
	"slices"
	"time"

	"github.com/springhare/springhare/config"
)

// OutboxHealth is a snapshot of an outbox. Every replica counts the same tables:
// once a second, and less often when that takes long.
type OutboxHealth struct {
	Table string `json:"table"`
	// Relaying is true on the one replica that sends the rows.
	Relaying bool `json:"relaying"`
	// Backlog counts the messages that are due and not yet confirmed, and Age is that of the oldest.
	Backlog int64         `json:"backlog"`
	Age     time.Duration `json:"ageNanos"`
	// Refused counts those that the broker would not take, and Refusal is the oldest one's error.
	Refused int64  `json:"refused"`
	Refusal string `json:"refusal,omitempty"`
	// Delayed counts the messages that are not due yet.
	Delayed int64 `json:"delayed"`
	// Sent counts the messages that this replica has relayed.
	Sent int64 `json:"sent"`
	// Problem is what fails in the database at present.
	Problem string `json:"problem,omitempty"`
}

func (a *App) outboxHealth() (all []OutboxHealth) {
	for _, r := range a.relays {
		all = append(all, OutboxHealth(r.Status()))
	}
	return all
}

// defaultToNoFailFast lets a service with an outbox start while the broker is away, unless a file or variable sets fail-fast.
func defaultToNoFailFast(cfg *config.Config) {
	written := slices.ContainsFunc(cfg.Settings(), func(s config.Setting) bool { return s.Key == "fail-fast" && s.Source != "" })
	cfg.FailFast = cfg.FailFast && written
}

func (a *App) startRelays(ctx context.Context) error {
	for _, r := range a.relays {
		if err := r.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// outlastsOutage reports whether the broker is away from an application that has an outbox.
func (h Health) outlastsOutage() bool {
	return len(h.Outboxes) > 0 && slices.ContainsFunc(h.Connections, func(c ConnectionHealth) bool { return c.State != Up })
}
