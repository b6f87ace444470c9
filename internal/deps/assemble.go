package deps

import (
	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/template/message"
)

// Assemble builds the shared parts of an application, or of the tool. It connects to nothing.
func Assemble(
	options link.Options, topologies []config.Topology, converters map[string]message.Converter,
	newTransport func(link.Options, *topology.Registry) transport.Transport,
) (Shared, error) {
	cfg := options.Config
	registry := topology.NewRegistry(cfg.Dynamic)
	for _, t := range topologies {
		if err := registry.Add(t); err != nil {
			return Shared{}, err
		}
	}
	return Shared{
		Config: cfg, Transport: newTransport(options, registry), Topology: registry,
		Codec: codec.New(converters, cfg.MaxInboundMessageBodySize), Log: options.Log,
	}, nil
}
