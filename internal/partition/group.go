// Package partition shares the partitions of a queue among the listeners on it.
//
// It only says who should own what. Every listener subscribes to every partition,
// and the broker lets one read each, so members that disagree cost balance and never order.
package partition

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/deps"
	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

const (
	beatEvery = time.Second
	// A member has gone once it has been silent for this long while this one has heard itself.
	silence = 3500 * time.Millisecond
	// After a change, the answers of the other members have this long to come.
	answerTime  = 200 * time.Millisecond
	depthsEvery = 5 * time.Second
	maxMembers  = 1024

	// A heartbeat is a message with no body, whose id is its member's name. These are its types.
	beatJoin, beatAlive, beatLeave = "join", "alive", "leave"
)

// errNoPriorities is from a broker on which a consumer priority does not move the single active consumer.
var errNoPriorities = errors.New("balancing needs RabbitMQ 4")

// Group is one listener's view of those on a partitioned queue.
type Group struct {
	// Member names this listener among them.
	Member string

	shared     deps.Shared
	log        *slog.Logger
	queue      string
	partitions []string
	changed    func()

	owners atomic.Pointer[[]string]
	depths []atomic.Int64
}

// NewGroup returns a group in which nobody owns anything. It calls changed after each new assignment.
func NewGroup(shared deps.Shared, queue string, log *slog.Logger, changed func()) *Group {
	host, _ := os.Hostname() // only for people to read
	g := &Group{
		shared: shared, log: log.With("queue", queue), queue: queue, changed: changed,
		partitions: shared.Topology.Partitions(queue),
	}
	g.Member, g.depths = wire.Clip(shared.Config.ConnectionName, 64)+"/"+wire.Clip(host, 64)+"-"+rand.Text()[:6], make([]atomic.Int64, len(g.partitions))
	g.owners.Store(new(make([]string, len(g.partitions))))
	return g
}

// Owners returns the member that should read each partition, or "" where that is not known. Do not change it.
func (g *Group) Owners() []string { return *g.owners.Load() }

// Depth returns how many messages were lately ready in a partition.
func (g *Group) Depth(partition int) int { return int(g.depths[partition].Load()) }

// Run takes part in the group until the context ends, and then says that it leaves.
func (g *Group) Run(ctx context.Context) {
	var measuring task.Group
	defer measuring.Join()
	measuring.Go(func() { g.measure(ctx) })

	var reported bool
	for pauses := task.Backoff(100*time.Millisecond, beatEvery); ; task.Sleep(ctx, pauses.NextBackOff()) {
		session, err := g.shared.Transport.Session(ctx)
		if err == nil {
			err = g.exchangeHeartbeats(ctx, session)
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, errors.ErrUnsupported):
			return
		case errors.Is(err, errNoPriorities):
			g.log.Warn("one replica reads all partitions, in order: balancing needs RabbitMQ 4")
			<-ctx.Done()
			return
		case wire.Refusal(err) && !reported:
			reported = true
			g.log.Warn("the partitions cannot be balanced", "error", err)
		}
		g.forget()
	}
}

func (g *Group) measure(ctx context.Context) {
	for ok := true; ok; ok = task.Sleep(ctx, depthsEvery) {
		for i, name := range g.partitions {
			if q, err := g.shared.Transport.Inspect(ctx, name); err == nil {
				g.depths[i].Store(int64(q.Messages))
			}
		}
	}
}

// exchangeHeartbeats sends and hears heartbeats for as long as one channel lasts.
func (g *Group) exchangeHeartbeats(ctx context.Context, session *link.Session) error {
	if session.BrokerMajor() < 4 {
		return errNoPriorities
	}
	channel, err := session.OpenFor(ctx, g.Member)
	if err != nil {
		return err
	}
	defer func() {
		farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), beatEvery)
		defer cancel()
		if ctx.Err() != nil {
			if s := g.beat(farewell, beatLeave); s != nil {
				_ = s.Wait(farewell) // otherwise the others notice the silence
			}
		}
		channel.Close(farewell)
	}()
	var beats <-chan amqp.Delivery
	if err := channel.Call(ctx, func(ch *amqp.Channel) (err error) {
		beats, err = g.subscribe(ch)
		return err
	}); err != nil {
		return err
	}

	members := roster{self: g.Member, heard: map[string]time.Time{}}
	tick := time.NewTicker(beatEvery)
	defer tick.Stop()
	var settled <-chan time.Time
	for g.beat(ctx, beatJoin); ; {
		select {
		case beat, open := <-beats:
			if !open {
				return amqp.ErrClosed
			}
			if beat.Type == beatJoin && beat.MessageId != g.Member {
				g.beat(ctx, beatAlive)
			}
			if members.hear(beat.MessageId, beat.Type == beatLeave, time.Now()) && settled == nil {
				settled = time.After(answerTime)
			}
		case <-settled:
			settled = nil
			g.reassign(members.names())
		case <-tick.C:
			g.beat(ctx, beatAlive)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (g *Group) subscribe(ch *amqp.Channel) (<-chan amqp.Delivery, error) {
	// The name is new each time, since a connection that was lost may still own the last.
	name := wire.MemberQueuePrefix(g.queue) + rand.Text()
	if _, err := ch.QueueDeclare(name, false, true, true, false, amqp.Table{"x-queue-type": "classic"}); err != nil {
		return nil, err
	}
	if err := ch.QueueBind(name, "", wire.MembersExchange(g.queue), false, nil); err != nil {
		return nil, err
	}
	return ch.Consume(name, "", true, true, false, false, nil)
}

// beat sends a heartbeat without waiting for its confirm. A lost one does no harm.
func (g *Group) beat(ctx context.Context, kind string) *publish.Send {
	s := &publish.Send{
		Exchange: wire.MembersExchange(g.queue), Timeout: beatEvery,
		Message: amqp.Publishing{MessageId: g.Member, Type: kind},
	}
	if g.shared.Transport.Publish(ctx, s) != nil {
		return nil
	}
	return s
}

// forget gives up the assignment, which the others are about to change.
func (g *Group) forget() {
	if g.Owners()[0] != "" {
		g.owners.Store(new(make([]string, len(g.partitions))))
		g.changed()
	}
}

func (g *Group) reassign(members []string) {
	owners := assign(len(g.partitions), members)
	if slices.Equal(owners, g.Owners()) {
		return
	}
	g.owners.Store(&owners)
	var mine []int
	for partition, owner := range owners {
		if owner == g.Member {
			mine = append(mine, partition)
		}
	}
	g.log.Info("partitions assigned", "replicas", len(members), "partitions", mine)
	g.changed()
}
