package consume

import (
	"fmt"
	"slices"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/internal/wire"
	public "github.com/springhare/springhare/template/message"
)

// producerBatch is one delivery that holds many messages. Each part is handled,
// retried and parked by itself, and the delivery is acked after the last.
type producerBatch struct {
	whole *job
	parts []atomic.Pointer[job] // those that are unfinished
	acked []bool
	bytes int64
	// unsettled and unfinished count parts. One that is dropped is finished and not settled.
	unsettled, unfinished atomic.Int32
	// started is true once a part has been called, so that giving back the whole would repeat it.
	started atomic.Bool
	verdict atomic.Uint32
}

// tell gives the broker the verdict. A producer batch gets one after its last part.
func (j *job) tell(verdict transport.Verdict) {
	b := j.batch
	if b == nil {
		j.sub.settle(j, verdict)
		return
	}
	if b.acked[j.index] = verdict == transport.Ack; verdict != transport.Ack {
		b.verdict.Store(uint32(verdict))
	}
	if b.unsettled.Add(-1) == 0 {
		j.sub.settle(b.whole, transport.Verdict(b.verdict.Load()))
	}
}

// unpack splits a producer batch. Its error, a [Reject], comes with the parts before the damage.
func unpack(raw *amqp.Delivery, cfg *config.Config) (wire.Batch, error) {
	batch, err := wire.Unpack(raw, cfg.MaxInboundMessageBodySize)
	if err != nil {
		err = Reject(fmt.Errorf("%w: %w", public.ErrUndecodable, err))
	}
	return batch, err
}

// splitsBatch reports whether closing now would repeat parts of a producer batch.
func (s *subscription) splitsBatch() bool {
	return slices.ContainsFunc(s.acker.unsettled(), func(j *job) bool {
		b := j.unpacked.Load()
		return b != nil && b.started.Load()
	})
}
