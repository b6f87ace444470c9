package main

import (
	"context"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/listener"
)

// worker describes a listener.
type worker struct {
	Name      string
	Duration  time.Duration // of the work on each message
	NeverAcks bool
}

// listener calls handled with the number of each message that it has finished.
func (w worker) listener(cfg *config.Config, queue string, handled func(number int)) listener.Listener {
	return listener.Handle(queue, func(ctx context.Context, m *listener.Message[int]) error {
		if err := pause(ctx, w.Duration); err != nil {
			return err
		}
		handled(m.Body)
		if cfg.Listener.AcknowledgeMode == config.AcknowledgeManual && !w.NeverAcks {
			return m.Ack()
		}
		return nil
	}, listener.Name(w.Name))
}
