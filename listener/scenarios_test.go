package listener_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

// stepper is a handler that takes as long as the test says: it announces each
// message on started, and returns when it gets a value from finish.
type stepper struct {
	started chan int
	finish  chan struct{}
}

func newStepper() stepper { return stepper{make(chan int, 100), make(chan struct{}, 100)} }

func (s stepper) listener(opts ...listener.Option) listener.Listener {
	return listener.Handle("work", func(ctx context.Context, m *number) error {
		s.started <- m.Body
		select {
		case <-s.finish:
			_ = m.Ack() // in mode none it is settled already
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}, opts...)
}

// step lets n messages through and returns them.
func (s stepper) step(t *testing.T, n int) (bodies []int) {
	for range n {
		bodies = append(bodies, testapp.Next(t, s.started))
		s.finish <- struct{}{}
	}
	return bodies
}

func TestRoundRobinIgnoresSpeed(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	fast, slow := newStepper(), newStepper()
	r.Start(work+"listener.simple: {acknowledge-mode: none, prefetch: 1}", fast.listener(), slow.listener())
	r.Fill("work", 20)

	shares := [][]int{fast.step(t, 10), slow.step(t, 10)} // the slow one finishes nothing until the fast one is done
	assert.ElementsMatch(t, [][]int{{0, 2, 4, 6, 8, 10, 12, 14, 16, 18}, {1, 3, 5, 7, 9, 11, 13, 15, 17, 19}}, shares)
}

func TestALoneListenerInModeNoneTakesAll(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Start(work + "listener.simple.acknowledge-mode: none")
	r.Fill("work", 20)
	first, late := newStepper(), newStepper()
	require.NoError(t, app.Listen(first.listener()))
	r.AwaitReady("work", 0)
	require.NoError(t, app.Listen(late.listener()))
	assert.Len(t, first.step(t, 20), 20)
	assert.Empty(t, late.started)
}

// race plays out 20 messages between two handlers that take the given units of
// a simulated time, and returns how many each got.
func race(t *testing.T, handlers [2]stepper, units [2]int) (got [2]int) {
	var busyUntil [2]int
	next := func(i int) {
		testapp.Next(t, handlers[i].started)
		got[i]++
		busyUntil[i] += units[i]
	}
	next(0)
	next(1)
	for got[0]+got[1] < 20 {
		i := 0
		if busyUntil[1] <= busyUntil[0] {
			i = 1
		}
		handlers[i].finish <- struct{}{}
		next(i)
	}
	for _, h := range handlers {
		h.finish <- struct{}{}
	}
	return got
}

func TestFairDispatch(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"manual", "auto"} {
		for slow, want := range map[int][2]int{2: {13, 7}, 3: {15, 5}} {
			for _, processes := range []int{1, 2} {
				t.Run(fmt.Sprintf("%s 1 to %d in %d processes", mode, slow, processes), func(t *testing.T) {
					t.Parallel()
					r := testapp.New(t)
					settings := work + "listener.simple: {prefetch: 1, acknowledge-mode: " + mode + "}"
					handlers := [2]stepper{newStepper(), newStepper()}
					app := r.Start(settings, handlers[0].listener())
					if processes == 1 {
						require.NoError(t, app.Listen(handlers[1].listener()))
					} else {
						startElsewhere(t, r.YAML(settings), handlers[1])
					}
					r.Fill("work", 20)
					assert.Equal(t, want, race(t, handlers, [2]int{1, slow}))
				})
			}
		}
	}
}

const envElsewhere = "SPRINGHARE_TEST_LISTENER_CONFIG"

// startElsewhere runs a stepper's listener in another process, steered over its standard streams.
func startElsewhere(t *testing.T, yaml string, s stepper) {
	file := filepath.Join(t.TempDir(), "application.yml")
	require.NoError(t, os.WriteFile(file, []byte(yaml), 0o600))
	cmd := exec.CommandContext(testapp.Context(t), os.Args[0])
	cmd.Env = append(os.Environ(), envElsewhere+"="+file)
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	lines := bufio.NewScanner(out)
	require.True(t, lines.Scan(), "the other process did not start")
	relayed := make(chan struct{})
	go func() {
		defer close(relayed)
		for lines.Scan() {
			s.started <- 0
			select {
			case <-s.finish:
			case <-t.Context().Done():
			}
			_, _ = io.WriteString(in, "finish\n")
		}
	}()
	t.Cleanup(func() {
		_ = in.Close()
		<-relayed
		assert.NoError(t, cmd.Wait())
	})
}

// listenElsewhere is the main function of that process.
func listenElsewhere(file string) error {
	cfg, err := config.Load(config.File(file))
	if err != nil {
		return err
	}
	app, err := framework.New(cfg)
	if err != nil {
		return err
	}
	finish := make(chan struct{}, 100)
	err = app.Listen(listener.Handle("work", func(_ context.Context, m *number) error {
		fmt.Println("started")
		<-finish
		return m.Ack()
	}))
	if err != nil {
		return err
	}
	if err := app.Start(context.Background()); err != nil {
		return err
	}
	fmt.Println("listening")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		finish <- struct{}{}
	}
	close(finish)
	return app.Stop(context.Background())
}

func TestThrottling(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ listeners, prefetch, concurrency, held int }{{1, 5, 1, 5}, {2, 10, 1, 20}, {1, 3, 4, 12}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			r := testapp.New(t)
			l, seen := spy(succeed[int])
			app := r.Start(fmt.Sprintf(`
listener.simple: {acknowledge-mode: manual, prefetch: %d, concurrency: %d}
topology:
	exchanges: [{name: jobs, type: direct}]
	queues: [{name: work, bindings: [{exchange: jobs, key: job}]}]`, c.prefetch, c.concurrency), slices.Repeat([]listener.Listener{l}, c.listeners)...)
			for i := range 20 {
				require.NoError(t, app.Template().Send(testapp.Context(t), "jobs", "job", i))
			}
			for range c.held {
				testapp.Next(t, seen)
			}
			r.AwaitReady("work", 20-c.held)

			require.NoError(t, app.Stop(testapp.Context(t)))
			assert.Empty(t, seen)
			r.AwaitReady("work", 20)
		})
	}
}

func TestAMistypedQueueFailsTheStart(t *testing.T) {
	t.Parallel()
	r := testapp.New(t)
	app := r.Build(r.Config(work))
	good, seen := spy(succeed[int])
	r.Declare("work", nil)
	r.Fill("work", 1)
	require.NoError(t, app.Listen(good, listener.Handle("wrok", func(context.Context, *number) error { return nil })))
	assert.ErrorContains(t, app.Start(testapp.Context(t)), `the queue "wrok" does not exist`)
	assert.Empty(t, seen, "no handler runs in a service that fails to start")
	r.AwaitReady("work", 1)
}
