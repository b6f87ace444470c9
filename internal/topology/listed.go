package topology

import (
	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// Listed returns the exchanges and queues that the application described, and the parking
// queues that come with those. A partitioned queue is one queue, with the settings of its partitions.
func (r *Registry) Listed() config.Topology {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := config.Topology{Exchanges: sorted(r.exchanges)}
	for _, q := range sorted(r.queues) {
		whole := asPartition(q)
		whole.Bindings = q.Bindings
		t.Queues = append(t.Queues, whole)
		if _, listed := r.queues[wire.ParkingQueue(q.Name)]; !listed && comesWithParking(q) {
			t.Queues = append(t.Queues, config.Queue{Name: wire.ParkingQueue(q.Name)})
		}
	}
	return t
}
