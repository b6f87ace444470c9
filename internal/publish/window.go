package publish

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// windowBytes bounds the bodies that await their confirm.
const windowBytes = 64 << 20

// window bounds the sends that await their confirm. Each takes at least
// leastRoom, so that it bounds their count and their bytes at once.
type window struct {
	free      *semaphore.Weighted
	leastRoom int64
}

func newWindow(maxInFlight int) *window {
	return &window{semaphore.NewWeighted(windowBytes), max(windowBytes/int64(maxInFlight), 1)}
}

// acquire waits until there is room for s, or it times out.
func (w *window) acquire(ctx context.Context, s *Send) error {
	s.room = min(max(int64(len(s.Message.Body)), w.leastRoom), windowBytes)
	if w.free.TryAcquire(s.room) {
		return nil
	}
	ctx, cancel := s.Within(ctx)
	defer cancel()
	return w.free.Acquire(ctx, s.room)
}

func (w *window) release(room int64) {
	if room > 0 {
		w.free.Release(room)
	}
}
