package publish

import (
	"bytes"
	"maps"
	"reflect"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// BatchBytes bounds the bodies of one producer batch.
const BatchBytes = 512 << 10

// transfer is one message on the wire: a single send, or a producer batch. It is
// resent as it is, so a duplicate has the same id and the same parts.
type transfer struct {
	key       string
	mandatory bool
	sends     []*Send  // nil once it has been written and they have all ended
	lone      [1]*Send // backs sends without an allocation
	open      int      // how many of the sends have not ended
	// message is nil until a batch has been packed. It loses its body with sends.
	message *amqp.Publishing

	confirm  *amqp.DeferredConfirmation // nil until it is written to the present channel
	returned bool
	// suspicion grows with each channel or connection that closes under it.
	suspicion int
}

// gather makes a transfer of the first sends that wait. A batch needs no timer:
// a short one waits only while the transfer before it, last, awaits its confirm.
func gather(waiting *task.Queue[*Send], last *transfer, settings *config.Template) *transfer {
	// Half of the largest message leaves room for bodies that compression makes longer.
	batchSize, batchBytes := settings.BatchSize, int(min(BatchBytes, settings.MaxMessageSize/2))
	first := waiting.At(0)
	if first.Batchable && last != nil && last.key == first.Key && waiting.Len() < batchSize {
		return nil
	}
	t := &transfer{key: first.Key, mandatory: first.Mandatory, lone: [1]*Send{waiting.Pop()}}
	t.sends = t.lone[:]
	if !first.Batchable {
		t.message = &first.Message
	}
	for size := wire.PartSize(first.Message.Body); first.Batchable && len(t.sends) < batchSize && waiting.Len() > 0; {
		s := waiting.At(0)
		if size += wire.PartSize(s.Message.Body); size > batchBytes || !s.Batchable || !sameEnvelope(first, s) {
			break
		}
		t.sends = append(t.sends, waiting.Pop())
	}
	for _, s := range t.sends {
		s.stage, s.transfer = written, t
	}
	t.open = len(t.sends)
	return t
}

// sameEnvelope reports whether two sends differ only in body and generated id.
func sameEnvelope(x, y *Send) bool {
	a, b := &x.Message, &y.Message
	return x.Key == y.Key && x.Mandatory == y.Mandatory &&
		a.ContentType == b.ContentType && a.ContentEncoding == b.ContentEncoding && a.DeliveryMode == b.DeliveryMode &&
		a.Priority == b.Priority && a.CorrelationId == b.CorrelationId && a.ReplyTo == b.ReplyTo &&
		a.Expiration == b.Expiration && a.Timestamp.Equal(b.Timestamp) && a.Type == b.Type && a.AppId == b.AppId &&
		sameHeaders(a.Headers, b.Headers)
}

func sameHeaders(a, b amqp.Table) bool { return maps.EqualFunc(a, b, reflect.DeepEqual) }

// pack returns the message of a batch.
func (t *transfer) pack(compression config.Compression) *amqp.Publishing {
	m := t.sends[0].Message
	if len(t.sends) > 1 {
		bodies := make([][]byte, len(t.sends))
		for i, s := range t.sends {
			bodies[i] = s.Message.Body
		}
		m = wire.Pack(m, bodies)
	}
	wire.Compress(&m, string(compression))
	return &m
}

// dropBodies lets go of the bodies if they are written and nobody waits for the
// confirm. What stays is enough to know the transfer's return from another's.
func (t *transfer) dropBodies() {
	if t.open == 0 && t.confirm != nil && t.sends != nil {
		m := *t.message
		m.Body = nil
		t.message, t.sends, t.lone[0] = &m, nil, nil
	}
}

const identical = 4

// likeness rates r as this transfer coming back, from 0 if it cannot be to
// identical. A return has no sequence number and ids may repeat, so it goes by
// content. Headers count most, since an exchange may route on them. A transfer
// that has dropped its body comes after one that has not, whose return it must not take.
func (t *transfer) likeness(r *amqp.Return) int {
	m := t.message
	if m == nil || !t.mandatory || t.returned || t.key != r.RoutingKey || m.MessageId != r.MessageId || m.CorrelationId != r.CorrelationId {
		return 0
	}
	likeness := 1
	if t.sends != nil {
		if !wire.IsStandIn(m.Body) && !wire.IsStandIn(r.Body) && !bytes.Equal(m.Body, r.Body) {
			return 0
		}
		likeness++
	}
	if sameHeaders(m.Headers, r.Headers) {
		likeness += 2
	}
	return likeness
}

// outcome returns what the broker has decided, if it has. The client also fails
// every confirm when the channel closes, which decides nothing.
func (t *transfer) outcome(ch *amqp.Channel) (decided bool, err error) {
	if t.confirm == nil {
		return false, nil
	}
	select {
	case <-t.confirm.Done():
	default:
		return false, nil
	}
	switch {
	case t.returned:
		return true, wire.ErrUnroutable
	case t.confirm.Acked():
		return true, nil
	}
	return !ch.IsClosed(), wire.ErrNacked
}
