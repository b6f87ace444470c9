package haretest

import (
	"context"

	"github.com/springhare/springhare/internal/topology"
)

// Prepare finds nothing missing, since a kit has every queue and permission.
func (standIn) Prepare(context.Context, topology.Listening) error { return nil }

func (standIn) HasDeadLetters(context.Context, string) (bool, error) { return true, nil }
