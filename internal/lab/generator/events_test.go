package generator_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/template"
)

// An event happens to a case while it runs. Each comes with a wave of new
// messages, which it sends when that does the most harm.
type event struct {
	name string
	// percent of the cases that it suits have it, once or up to most times.
	percent, most int
	suits         func(*testCase) bool

	strike func(*run)
	// onNode, in place of strike, harms the whole node. A case has at most one such event.
	onNode func(context.Context, *broker.Node) error
	// disturbs is true if the event may lose acks or confirms, and so repeat messages.
	disturbs bool
	// stops is true if it stops the listener gracefully.
	stops bool
}

var events = []event{
	{name: "pause", percent: 30, most: 3, strike: pause, stops: true},
	{name: "restart", percent: 35, most: 3, strike: restart, stops: true},
	{name: "rolling-restart", percent: 20, most: 2, strike: rollingRestart, stops: true,
		suits: func(c *testCase) bool { return c.keys == 0 || c.singleActive }},
	{name: "stall", percent: 15, most: 1, strike: stall, suits: func(c *testCase) bool { return !c.consumerTimeout }},
	{name: "handler-outage", percent: 15, most: 1, strike: handlerOutage, suits: func(c *testCase) bool { return !c.longPauses }},
	{name: "mistaken-send", percent: 10, most: 1, strike: mistakenSend},
	{name: "reset", percent: 25, most: 2, strike: reset, disturbs: true},
	{name: "cut", percent: 10, most: 1, strike: cut, disturbs: true},
	{name: "kill", percent: 10, most: 2, strike: kill, disturbs: true},
	{name: "lost-confirms", percent: 10, most: 1, strike: loseConfirms, disturbs: true},
	{name: "stuck-queue", percent: 5, most: 1, strike: suspendQueue, disturbs: true, suits: func(c *testCase) bool { return !c.consumerTimeout }},
	{name: "broker-kill", percent: 8, most: 1, disturbs: true, suits: safeDeadLetters, onNode: killNode},
	{name: "alarm", percent: 8, most: 1, onNode: alarm},
	{name: "alarm-then-broker-kill", percent: 3, most: 1, disturbs: true, suits: safeDeadLetters, onNode: alarmThenKill},
}

func eventDimensions() (all []dimension) {
	for _, e := range events {
		all = append(all, dimension{e.name, func(r *rand.Rand, c *testCase) {
			_, hasNodeEvent := c.nodeEvent()
			if !chance(r, e.percent) || e.suits != nil && !e.suits(c) || e.onNode != nil && hasNodeEvent {
				return
			}
			for range 1 + r.IntN(e.most) {
				c.events = slices.Insert(c.events, r.IntN(len(c.events)+1), e)
			}
		}})
	}
	return all
}

// safeDeadLetters is false where the case has the broker dead-letter at most once, which a kill can interrupt.
func safeDeadLetters(c *testCase) bool {
	return c.retry != byCircle && c.permissions != readOnly && (!c.foreign || !c.lowLimit())
}

func pause(r *run) {
	r.startWave()
	r.control("Pause", func(ctx context.Context) error { return r.service.Pause(ctx, workQueue) })
	r.control("Resume", func(ctx context.Context) error { return r.service.Resume(ctx, workQueue) })
}

func restart(r *run) {
	r.startWave()
	r.control("Stop", r.service.Stop)
	r.startService()
}

// rollingRestart starts the new replica before it stops the old one.
func rollingRestart(r *run) {
	old := r.service
	r.startService()
	r.awaitHealth("answer", func(health) bool { return true })
	r.startWave()
	r.control("Stop", old.Stop)
}

func stall(r *run) {
	release := r.block()
	defer release()
	r.sendWave()
	r.checkStall(false)
}

// handlerOutage fails every call for a moment, as when a database is away.
func handlerOutage(r *run) {
	r.outage.Store(true)
	defer r.outage.Store(false)
	r.startWave()
	take(r.ctx, 100*time.Millisecond)
}

func mistakenSend(r *run) {
	r.sendWave()
	if r.sender.Template().Send(r.ctx, "nowhere", "", 0) == nil {
		r.violate(5, "a send to a missing exchange returned nil")
	}
	if err := r.sender.Template().Send(r.ctx, "", workQueue, 0, template.Header("n", math.NaN())); !errors.Is(err, template.ErrInvalid) {
		r.violate(3, "a header that would close the connection gave %v", err)
	}
}

func reset(r *run) {
	r.startWave()
	r.servicePath.Reset()
}

func cut(r *run) {
	r.startWave()
	r.servicePath.Refuse()
	take(r.ctx, 200*time.Millisecond)
	require.NoError(r.t, r.servicePath.Accept())
}

func kill(r *run) {
	r.startWave()
	r.service.Kill()
}

// loseConfirms resets the sender's connection while its sends have arrived and their confirms have not.
func loseConfirms(r *run) {
	const latency = 100 * time.Millisecond
	r.senderPath.SetLatency(latency)
	r.sendWave()
	take(r.ctx, latency*3/2)
	r.senderPath.Reset()
	r.senderPath.SetLatency(0)
}

// suspendQueue holds up the queue's process, so that confirms, acks and deliveries stop on live connections.
func suspendQueue(r *run) {
	r.startWave()
	_, err := r.node.Eval(r.ctx, fmt.Sprintf(`{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"%s">>, queue, <<"%s">>)),
		Pid = case amqqueue:get_pid(Q) of {Name, _} -> whereis(Name); Classic -> Classic end,
		sys:suspend(Pid), timer:sleep(2500), sys:resume(Pid)`, r.vhost, r.queues()[0]))
	require.NoError(r.t, err)
}

// killNode also does what the manual asks of an operator: it deletes a quorum
// queue that was being created at the kill, and so never gets a leader.
func killNode(ctx context.Context, node *broker.Node) error {
	if err := node.Restart(ctx); err != nil {
		return err
	}
	_, err := node.Eval(ctx, `Leaderless = fun() -> [Q || Q <- rabbit_amqqueue:list(), amqqueue:get_type(Q) == rabbit_quorum_queue,
			ra_leaderboard:lookup_leader(element(1, amqqueue:get_pid(Q))) == undefined] end,
		Still = fun(_, []) -> []; (_, Queues) -> timer:sleep(100), Queues -- (Queues -- Leaderless()) end,
		[rabbit_amqqueue:delete(Q, false, false, <<"operator">>) || Q <- lists:foldl(Still, Leaderless(), lists:seq(1, 100))], ok`)
	return err
}

func alarmThenKill(ctx context.Context, node *broker.Node) error {
	err := node.SetMemoryAlarm(ctx)
	take(ctx, time.Second)
	return errors.Join(err, killNode(ctx, node))
}

func alarm(ctx context.Context, node *broker.Node) error {
	err := node.SetMemoryAlarm(ctx)
	take(ctx, time.Second)
	return errors.Join(err, node.ClearMemoryAlarm(ctx))
}
