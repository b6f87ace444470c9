package topology

import "github.com/springhare/springhare/config"

// Listed returns the exchanges and queues as the application described them.
func (r *Registry) Listed() config.Topology {
	r.mu.Lock()
	defer r.mu.Unlock()
	return config.Topology{Exchanges: sorted(r.exchanges), Queues: sorted(r.queues)}
}
