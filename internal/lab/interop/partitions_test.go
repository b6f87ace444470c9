//go:build interop

package interop_test

import (
	"fmt"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template"
	"github.com/springhare/springhare/template/message"
)

func (s *services) TestAKeyFromJavaReachesThePartitionThatItDoesFromGo() {
	cfg, bindings := s.load(), []config.Binding{{Exchange: "accounts"}}
	cfg.Topology = config.Topology{
		Exchanges: []config.Exchange{{Name: "accounts", Type: "fanout"}},
		Queues:    []config.Queue{{Name: "plain", Bindings: bindings}, {Name: "many", Partitions: 16, Bindings: bindings}},
	}
	r, t := s.broker(), s.start(cfg).Template()
	depths := map[string]int{}
	for i := range 12 {
		key := fmt.Sprint("Zoë 🐇 ", i)
		s.java.do(s.T(), command{Verb: "send", Exchange: "accounts", Bodies: bodies(newOrder(i)), ContentType: message.JSON, OrderKey: key})
		s.Require().NoError(t.Send(s.ctx(), "accounts", "", newOrder(i), template.OrderKey(key)))
		for _, d := range r.Take("plain", 2) {
			s.Subset(d.Headers, wire.StampOrderKey(nil, key))
		}
		partition := wire.PartitionQueues("many", 16)[wire.Partition(key, 16)]
		depths[partition] += 2
		r.AwaitReady(partition, depths[partition])
	}
}
