package faults_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/internal/broker"
	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
	"github.com/springhare/springhare/template"
)

// TestBrokenNode has the quick cases that harm a whole node take turns on one.
func TestBrokenNode(t *testing.T) {
	node := brokertest.Node(t) // before the other cases compete for the cores
	t.Parallel()
	t.Run("memory alarm", func(t *testing.T) { memoryAlarm(t, node) })
	t.Run("kill", func(t *testing.T) { brokerKill(t, node) })
}

// brokerKill kills the node once, with messages in every place where they can wait.
func brokerKill(t *testing.T, node *broker.Node) {
	const held = 20
	retried, delayed := scenarioOn(t, node), scenarioOn(t, node)
	retrying := retried.Start(classic+"listener.simple.retry.delays: [2s]", retried.worker(func(_ context.Context, m *number) error {
		if m.Attempt == 1 {
			return errBoom
		}
		return nil
	}))
	delaying := delayed.Start(classic, delayed.worker(nil))

	var loaded []*scenario
	var stops []func()
	for _, work := range []string{classic, quorum} {
		s := scenarioOn(t, node)
		loaded, stops = append(loaded, s), append(stops, s.load(s.Start(work, s.worker(taking(time.Millisecond))), fastLoad))
		s.awaitFlow(50)
	}
	delayed.send(delaying, held, template.Delay(2*time.Second))
	retried.send(retrying, held)
	testapp.Until(t, func() bool { return retried.Ready("work.retry.2s")+retried.totals().handled >= held }, "the failures to wait in the broker")

	require.NoError(t, node.Restart(t.Context()))

	for i, s := range loaded {
		s.awaitFlow(50)
		stops[i]()
		assert.Zero(t, s.awaitNoneLost().parked)
	}
	retried.awaitAllHandled()
	delayed.awaitAllHandled()
}

// envConsumer makes the test binary a consumer, configured from the folder that it names.
const envConsumer = "SPRINGHARE_FAULTS_CONSUMER"

// consumeUntilKilled prints the number of each message as the last step of handling it.
func consumeUntilKilled(dir string) error {
	cfg, err := config.Load(config.Dir(dir))
	if err != nil {
		return err
	}
	app, err := framework.New(cfg, framework.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	err = app.Listen(listener.Handle("work", func(_ context.Context, m *number) error {
		time.Sleep(time.Duration(m.Body%5) * time.Millisecond) // so that they finish out of order
		_, err := fmt.Println(m.Body)
		return err
	}))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), testapp.Patience) // in case the test dies first
	defer cancel()
	return app.Run(ctx)
}

func TestConsumingProcessKilled(t *testing.T) {
	t.Parallel()
	onBothQueueTypes(t, func(t *testing.T, work string) {
		s, dir := newScenario(t), t.TempDir()
		settings := s.YAML(work + "listener.simple.concurrency: 4")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "application.yml"), []byte(settings), 0o600))
		s.stop(s.Start(work))
		for range 3 {
			s.fill(200)
			killConsumerAfter(s, dir, 50)
		}
		s.Start(work, s.worker(nil))
		s.awaitAllHandled()
	})
}

func killConsumerAfter(s *scenario, dir string, n int) {
	consumer := exec.CommandContext(testapp.Context(s.t), os.Args[0])
	consumer.Env, consumer.Stderr = append(os.Environ(), envConsumer+"="+dir), &s.Log
	output, err := consumer.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, consumer.Start())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		id, err := strconv.Atoi(lines.Text())
		require.NoError(s.t, err)
		s.handled(id)
		if n--; n == 0 {
			require.NoError(s.t, consumer.Process.Kill())
		}
	}
	require.Error(s.t, consumer.Wait())
	require.LessOrEqual(s.t, n, 0, "the consumer ended by itself")
}
