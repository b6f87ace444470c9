// Package haretest tests a service's listeners and sends.
//
// A [Kit] takes the place of the broker. [Kit.Deliver] passes a message through
// the service's own decoding, middleware and failure policy, with no waiting for
// retries, and returns what became of it. [Sent] returns what the service sent.
//
// With [Routing] the kit also routes sends by the topology, and [Kit.Run] takes them
// through the listeners with no waiting for delays. [Broker] gives a real RabbitMQ.
//
// Each has an Option method that swaps it into an application:
//
//	framework.New(cfg, kit.Option())
//	fx.New(service, framework.Options(kit.Option()))
package haretest
