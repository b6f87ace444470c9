package topology

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// Holding says where a service has the broker hold messages.
type Holding struct {
	// Retries has the retry.delays of each queue that is listened to, which may be none.
	Retries map[string][]time.Duration
	// Delayed are the exchanges that get delayed sends, with "" for the default one.
	Delayed []string
	// HighPriorities is true if any such message may have a priority above 4.
	HighPriorities bool
}

// HoldingNeeds is what retries and delayed sends need of a broker.
type HoldingNeeds struct {
	Topology config.Topology
	// Write names the exchanges, and Read the queues, on which a user needs that
	// permission once the topology exists. Declaring it takes all three permissions
	// on its names besides.
	Write, Read []string
}

// Needs lists all that the service could come to use, sorted by name.
func (h Holding) Needs() HoldingNeeds {
	exchanges, queues, write := map[string]config.Exchange{}, map[string]config.Queue{}, map[string]bool{}
	add := func(route DelayRoute) {
		t := route.Topology()
		for _, e := range t.Exchanges {
			exchanges[e.Name], write[e.Name] = e, true
		}
		for _, q := range t.Queues {
			queues[q.Name] = q
		}
	}
	for queue, delays := range h.Retries {
		ready := RetryReadyQueue(queue)
		queues[ready.Name], write[DefaultExchange] = ready, true
		for _, high := range []bool{false, h.HighPriorities} {
			for _, delay := range slices.Concat(wire.PauseTiers[:], delays) {
				if q := RetryQueue(queue, delay, high); delay > 0 {
					queues[q.Name] = q
				}
			}
		}
	}
	for _, exchange := range h.Delayed {
		write[cmp.Or(exchange, DefaultExchange)] = true
		add(DelayRoute{Exchange: exchange}.After(MaxDelay))
		add(DelayRoute{Exchange: exchange, High: h.HighPriorities, Optional: true}.After(MaxDelay))
	}
	return HoldingNeeds{
		Topology: config.Topology{Exchanges: sorted(exchanges), Queues: sorted(queues)},
		Write:    slices.Sorted(maps.Keys(write)), Read: slices.Sorted(maps.Keys(queues)),
	}
}
