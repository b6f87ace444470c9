//go:build faults

package faults_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/framework/outbox"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/lab/dbtest"
	"github.com/springhare/springhare/internal/lab/service"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

const fourWorkers = "listener.simple.concurrency: 4"

// partitionWorkloads each make a fleet and begin to send. Their end stops the sending, and hurries what is left.
var partitionWorkloads = map[string]func(*scenario) (f *fleet, end func()){
	"steady load": func(s *scenario) (*fleet, func()) {
		return underLoad(newFleet(s, 50, fourWorkers, time.Millisecond))
	},
	"manual acks": func(s *scenario) (*fleet, func()) {
		return underLoad(newFleet(s, 50, "listener.simple: {concurrency: 4, acknowledge-mode: manual}", time.Millisecond))
	},
	"batch handler": func(s *scenario) (*fleet, func()) {
		f := newFleet(s, 50, "listener.simple: {concurrency: 2, batch-size: 10, batch-timeout: 50ms}", 0)
		f.spec.Batch = true
		return underLoad(f)
	},
	"failing keys": func(s *scenario) (*fleet, func()) {
		f := newFleet(s, 50, "listener.simple: {concurrency: 4, max-deliveries: unlimited, max-requeue-delay: 2s}", 0)
		var mended atomic.Bool
		f.work = func(_ context.Context, m service.Message) service.Result {
			if !mended.Load() && ((m.Key == "7" && m.ID == 3) || (m.ID%20 == len(m.Key) && m.Attempt == 1)) {
				return service.Fail
			}
			return service.Succeed
		}
		_, stop := underLoad(f)
		return f, func() { stop(); mended.Store(true) }
	},
	"backlog": func(s *scenario) (*fleet, func()) {
		return overBacklog(newFleet(s, 100, fourWorkers, 20*time.Millisecond), "", 100, 1)
	},
	"backlog with manual acks": func(s *scenario) (*fleet, func()) {
		return overBacklog(newFleet(s, 100, "listener.simple: {concurrency: 4, acknowledge-mode: manual}", 50*time.Millisecond), "", 50, 1)
	},
	"slow handlers": func(s *scenario) (*fleet, func()) {
		return overBacklog(newFleet(s, 40, "", 800*time.Millisecond), "", 10, 1)
	},
	"producer batches": func(s *scenario) (*fleet, func()) {
		return overBacklog(newFleet(s, 100, fourWorkers, 20*time.Millisecond), "template.batch-size: 10", 100, 10)
	},
	"delayed sends": func(s *scenario) (*fleet, func()) {
		return underLoad(newFleet(s, 50, fourWorkers, time.Millisecond), template.Delay(time.Second))
	},
	"outbox": func(s *scenario) (*fleet, func()) {
		f, box := newFleet(s, 50, fourWorkers, time.Millisecond), outbox.New(dbtest.SQLite(s.t).Open(s.t), outbox.SQLite)
		s.Run(s.Build(s.Config(partitioned), box.Option()))
		return f, f.repeat(200*time.Millisecond, func() {
			assert.NoError(s.t, box.InTx(s.t.Context(), func(ctx context.Context, tx *sql.Tx) (err error) {
				for i := range f.keys {
					body, key := f.nextMessage(i)
					err = errors.Join(err, box.Send(ctx, tx, "", "work", body, key))
				}
				return err
			}))
		})
	},
}

func underLoad(f *fleet, opts ...template.Option) (*fleet, func()) {
	sender := f.Start(partitioned).Template()
	return f, f.repeat(200*time.Millisecond, func() { f.sendEach(sender, 1, 1, 0, opts...) })
}

func overBacklog(f *fleet, senderSettings string, each, run int) (*fleet, func()) {
	f.sendEach(f.Start(f.queue+senderSettings).Template(), each, run, 0)
	var hurried atomic.Bool
	slowly := f.work
	f.work = func(ctx context.Context, m service.Message) service.Result {
		if hurried.Load() {
			return service.Succeed
		}
		return slowly(ctx, m)
	}
	return f, func() { hurried.Store(true) }
}

func TestPartitionsAsReplicasComeAndGo(t *testing.T) {
	for name, begin := range partitionWorkloads {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.NeedsVersion4()
			f, end := begin(s)
			for _, change := range []func(){f.join, f.join, f.join, f.stopOldest, f.stopOldest, f.join} {
				change()
				f.awaitCalls(3)
			}
			_, repeats, _ := f.counts()
			assert.Zero(t, repeats, "graceful changes repeated messages")

			f.join()
			f.killOldest()
			end()
			f.finish()
		})
	}
}

// What a killed replica held comes back first, and the next may end before it has got through that.
func TestPartitionsWhenReplicasEndInQuickSuccession(t *testing.T) {
	for name, queue := range map[string]string{
		"partitions":             partitioned,
		"one quorum queue":       quorum,
		"single active consumer": "topology.queues: [{name: work, type: quorum, single-active-consumer: true}]\n",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(newScenario(t), 40, fourWorkers, 5*time.Millisecond)
			f.queue, f.spec.Ordered = queue, queue != partitioned
			_, hurry := overBacklog(f, "", 100, 1)
			f.launch()
			f.awaitCalls(1500)
			f.removeOldest().kill()
			for range 3 {
				f.launch()
				f.awaitCalls(10)
				f.removeOldest().kill()
			}
			f.launch()
			hurry()
			f.finish()
			assert.Zero(t, f.Ready("work.dlq"))
		})
	}
}

func TestPartitionsOfAReplicaThatIsCutOff(t *testing.T) {
	s := newScenario(t)
	s.NeedsVersion4()
	throughProxy := s.URL
	s.URL = s.direct
	f, stop := underLoad(newFleet(s, 50, fourWorkers, time.Millisecond))
	f.join()
	s.URL = throughProxy
	f.join()
	f.awaitCalls(200)

	far := f.replicas[1]
	far.excused.Store(true)
	s.proxy.BlackHole()
	f.replicas = f.replicas[:1]
	f.within(20*time.Second, func() {
		testapp.Until(t, func() bool {
			health, err := far.Health(t.Context())
			return err == nil && health.Listeners[0].Held == 0 && !slices.ContainsFunc(health.Listeners[0].Partitions, isMine)
		}, "the replica to give up its messages and its partitions")
	})
	assert.Equal(t, partitionCount/2, f.shares()[far.name], "the replica should notice before the broker does")
	f.within(20*time.Second, f.awaitBalance)

	far.excused.Store(false)
	s.proxy.Heal()
	f.replicas = append(f.replicas, far)
	f.awaitBalance()
	f.awaitCalls(200)
	stop()
	f.finish()
}

func isMine(p listener.PartitionStatus) bool { return p.Mine }

func TestPartitionsShareOneWindow(t *testing.T) {
	// most returns the most messages that the replicas hold during some calls.
	most := func(f *fleet, calls int) (n int) {
		for range 10 {
			f.awaitCalls(calls / 10)
			n = max(n, f.unacked())
		}
		f.t.Log("held up to", n)
		return n
	}
	// takeOver leaves one replica with the partitions of two.
	takeOver := func(f *fleet) {
		f.NeedsVersion4()
		f.join()
		f.join()
		f.awaitCalls(50)
		f.stopOldest()
	}
	t.Run("time", func(t *testing.T) {
		f, _ := overBacklog(newFleet(newScenario(t), 100, fourWorkers, 40*time.Millisecond), "", 30, 1)
		takeOver(f)
		assert.LessOrEqual(t, most(f, 300), 150, "a second and a half of work")
	})
	t.Run("bytes", func(t *testing.T) {
		f := newFleet(newScenario(t), 100, "listener.simple: {concurrency: 4, max-prefetch-size: 1MB}", 10*time.Millisecond)
		f.sendEach(f.Start(partitioned).Template(), 30, 1, 32_000)
		takeOver(f)
		assert.LessOrEqual(t, most(f, 500), 1<<20/32_000)
	})
	t.Run("prefetch", func(t *testing.T) {
		f, _ := overBacklog(newFleet(newScenario(t), 100, "listener.simple: {concurrency: 4, prefetch: 10}", 20*time.Millisecond), "", 30, 1)
		takeOver(f)
		assert.LessOrEqual(t, most(f, 800), 2*40+40, "while partitions move, and what the last owner left is sorted")
		assert.LessOrEqual(t, most(f, 200), 40)
	})
}

func TestPartitionsKeepTheirOrderWithoutBalancing(t *testing.T) {
	f, stop := underLoad(newFleet(newScenario(t), 50, fourWorkers, time.Millisecond))
	for range 3 {
		f.launch()
	}
	f.awaitCalls(300)
	require.NoError(t, f.removeOldest().Stop(testapp.Context(t)))
	f.awaitCalls(300)
	_, repeats, _ := f.counts()
	assert.Zero(t, repeats)
	f.removeOldest().kill()
	f.awaitCalls(300)
	stop()
	f.finish()

	version, err := f.admin.Eval(t.Context(), "rabbit_misc:version()")
	require.NoError(t, err)
	assert.Equal(t, strings.HasPrefix(version, `"3.`), f.Log.Count("balancing needs RabbitMQ 4") == 3, "on RabbitMQ %s", version)
}

func TestPartitionsThroughRollingRestartsOfACluster(t *testing.T) {
	nodes := brokertest.Cluster(t, 3)
	s := scenarioOn(t, nodes[0])
	s.NeedsVersion4()
	addresses := "addresses: " + strings.Join(nodes.Addrs(), ",") + "\naddress-shuffle-mode: random\n"
	f := newFleet(s, 30, addresses+fourWorkers, time.Millisecond)
	sender := s.Start(partitioned + addresses).Template()
	stop := f.repeat(200*time.Millisecond, func() {
		var sends sync.WaitGroup
		for i := range f.keys {
			sends.Go(func() {
				body, key := f.nextMessage(i)
				for sender.Send(t.Context(), "", "work", body, key) != nil && task.Sleep(t.Context(), 100*time.Millisecond) {
					continue
				}
			})
		}
		sends.Wait()
	})
	for range 3 {
		f.join()
	}
	for range 3 {
		f.join()
		f.stopOldest()
	}
	_, repeats, _ := f.counts()
	assert.Zero(t, repeats)

	for i, node := range nodes {
		s.admin = nodes[(i+1)%len(nodes)].Admin
		require.NoError(t, node.Shutdown(testapp.Context(t)))
		f.awaitBalance()
		f.awaitCalls(100)
		require.NoError(t, node.Restart(t.Context()))
		f.join()
		f.stopOldest()
	}
	stop()
	f.finish()
}
