// Package deps holds what an application's template and listeners have in common.
package deps

import (
	"log/slog"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
)

// Shared are the parts of one application.
type Shared struct {
	Config    *config.Config
	Transport transport.Transport
	Topology  *topology.Registry
	Codec     *codec.Codec
	Log       *slog.Logger
	Telemetry Telemetry // nil without
}
