package publish_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker/scripted"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/wire"
)

// Senders give up at random while the server misbehaves at random. Each outcome
// must be true, and afterwards the whole window must be free.
func TestOutcomesAreTrueInAnyMix(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			const window = 16
			f := start(t, scripted.Options{ChannelMax: 2 + int(seed)}, func(o *link.Options) {
				o.Config.Template.MaxInFlight, o.Config.Template.BatchSize = window, 4
			})
			server := &moodyServer{random: rand.New(rand.NewPCG(seed, 0)), confirmed: map[string]bool{}}
			f.On(scripted.Publish, server.answer)

			var outcomes sync.Map
			var senders sync.WaitGroup
			for sender := range uint64(8) {
				senders.Go(func() {
					random := rand.New(rand.NewPCG(seed, 1+sender))
					for i := range 100 {
						id := fmt.Sprint(sender, "-", i)
						outcomes.Store(id, f.sendAtRandom(random, id))
					}
				})
			}
			senders.Wait()
			require.NoError(t, f.ctx.Err())

			f.On(scripted.Publish, scripted.Withhold)
			for range window {
				f.publish(message("last", "m"))
			}
			server.mu.Lock()
			defer server.mu.Unlock()
			for id, outcome := range outcomes.Range {
				confirmed, arrived := server.confirmed[id.(string)]
				err, _ := outcome.(error)
				assert.False(t, err == nil && !confirmed, "%s was not confirmed", id)
				assert.False(t, errors.Is(err, wire.ErrNotSent) && arrived, "%s was sent", id)
			}
		})
	}
}

func (f *fixture) sendAtRandom(random *rand.Rand, id string) error {
	s := &publish.Send{Exchange: fmt.Sprint("x", random.IntN(4)), Mandatory: true, Borrowed: true, Batchable: random.IntN(2) == 0}
	body := fmt.Appendf(nil, "%-*s", random.IntN(6000), id)
	s.Message.Body, s.Timeout = body, time.Duration(random.IntN(2)*random.IntN(5000))*time.Microsecond
	ctx := f.ctx
	if random.IntN(4) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(random.IntN(2000))*time.Microsecond)
		defer cancel()
	}
	err := f.publisher.Publish(ctx, s)
	if clear(body); err != nil {
		return err
	}
	return s.Wait(ctx)
}

type moodyServer struct {
	mu        sync.Mutex
	random    *rand.Rand
	confirmed map[string]bool // has each id that arrived
}

func (m *moodyServer) answer(c *scripted.Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var confirms bool
	switch mood := m.random.IntN(200); {
	case mood == 0:
		c.Conn.Drop()
	case mood < 4:
		c.Channel.Close(amqp.PreconditionFailed, "refused")
	case mood < 10:
		c.Nack()
	case mood < 20:
		c.Return()
	case mood < 30:
		c.Conn.Block()
		c.Conn.Unblock()
		fallthrough
	default:
		c.Agree()
		confirms = true
	}
	bodies := [][]byte{c.Message.Body}
	if d := (&amqp.Delivery{Headers: c.Message.Headers, Body: c.Message.Body}); wire.IsBatch(d) {
		batch, _ := wire.Unpack(d, 1<<20) // a damaged one shows as sends that were not confirmed
		bodies = nil
		for i := range batch.Len() {
			bodies = append(bodies, batch.Part(i).Body)
		}
	}
	for _, body := range bodies {
		id := strings.TrimSpace(string(body))
		m.confirmed[id] = m.confirmed[id] || confirms
	}
}
