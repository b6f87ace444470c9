package topology

import (
	"context"
	"strings"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/wire"
)

// IsParking reports whether a name is that of a parking queue.
func IsParking(queue string) bool { return strings.HasSuffix(queue, wire.ParkingSuffix) }

// EnsureParking declares the parking queue of queue, unless there is one.
func EnsureParking(ctx context.Context, s *link.Session, queue string, quorum bool) error {
	if err := checkName(s, queue); err != nil {
		return err
	}
	return parkingPlan(queue, quorum).Declare(ctx, s)
}

// parkingPlan names the queue's type, so that the vhost's default has no say in it.
func parkingPlan(queue string, quorum bool) Plan {
	parking := config.Queue{Name: wire.ParkingQueue(queue), Type: config.Classic}
	if quorum {
		parking.Type = config.Quorum
	}
	return Plan{queues: []config.Queue{parking}}.Reusing()
}

// comesWithParking reports whether a queue's parking queue is declared with it, since the broker dead-letters there.
func comesWithParking(q config.Queue) bool { return deadLettersToParking(asPartition(q)) }
