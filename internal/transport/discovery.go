package transport

import (
	"errors"
	"time"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// discoveryPeriod is well below the time for which a ready queue waits for a forwarder.
const discoveryPeriod = time.Second

// discover starts forwarders for the ready queues that concern the topology, for as long as
// session lives. So a service also forwards what was sent before it started, or by others to it.
func (fs *forwarders) discover(session *link.Session) error {
	looked, mayAsk, asked := map[string]bool{}, true, time.Now()
	for {
		for _, exchange := range fs.rabbit.topology.DelayTargets() {
			if !looked[exchange] {
				looked[exchange] = fs.lookFor(session, exchange)
			}
		}
		if !task.Sleep(fs.intake, discoveryPeriod) {
			return nil
		}
		if session.AwaitUnblocked(fs.intake); !session.Alive() {
			return wire.ErrDisconnected
		}
		if mayAsk && len(looked) > 0 && !session.Crowded() {
			announced, err := topology.Announced(fs.intake, session)
			if mayAsk = !wire.Refusal(err); err != nil {
				continue
			}
			if announced || time.Since(asked) > topology.AnnouncementTime { // or one may have been missed
				clear(looked)
			}
			asked = time.Now()
		}
	}
}

// lookFor starts the forwarders of exchange if it has delay queues, and reports whether the broker answered.
func (fs *forwarders) lookFor(session *link.Session, exchange string) bool {
	// The broker logs each miss, and where this queue is missing so are the rest.
	found, answered := fs.exists(session, topology.DelayParkingQueue(exchange))
	if !found {
		return answered
	}
	for _, route := range topology.ReadyRoutes(exchange) {
		if found, answered = fs.exists(session, route.ReadyQueue()); !answered {
			return false
		}
		if found {
			fs.add(source{route: route})
		}
	}
	return true
}

func (fs *forwarders) exists(session *link.Session, queue string) (found, answered bool) {
	_, err := topology.Inspect(fs.intake, session, queue)
	return err == nil || errors.Is(err, topology.ErrUnavailable), err == nil || wire.Refusal(err)
}
