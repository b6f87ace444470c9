package listener

import (
	"context"

	"github.com/springhare/springhare/internal/consume"
)

// handleBatch decodes a batch and calls fn. Compressed bodies may outgrow the
// memory that the window allows, and fn then gets the batch in several pieces.
func handleBatch[T any](ctx context.Context, d *Delivery, fn func(context.Context, []*Message[T]) error) error {
	for rest, whole := d.batch, true; len(rest) > 0; whole = false {
		var messages []*Message[T]
		if messages, rest = decodeSome[T](rest, d.call.BytesPerWorker()); len(messages) == 0 {
			continue
		}
		if whole && len(rest) == 0 {
			return fn(ctx, messages)
		}
		err := consume.Protect(func() error { return fn(ctx, messages) }) // a panic fails only this piece
		for _, m := range messages {
			if _, failure := m.Settled(); err != nil && failure == nil {
				m.Fail(err)
			}
		}
	}
	return nil
}

// decodeSome decodes members until inflating them has used up room, and returns the rest.
func decodeSome[T any](members []*Delivery, room int64) (messages []*Message[T], rest []*Delivery) {
	messages = make([]*Message[T], 0, len(members))
	for i, member := range members {
		m, err := decode[T](member)
		if err != nil {
			member.Fail(err)
			continue
		}
		if m.inflatedBy > 0 { // the batch keeps its members until its end, so the body moves to a copy
			var zero T
			own := *m
			m.Body, m = zero, &own
		}
		messages = append(messages, m)
		if room -= int64(m.inflatedBy); room < 0 {
			return messages, members[i+1:]
		}
	}
	return messages, nil
}
