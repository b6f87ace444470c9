package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing/fstest"
	"time"

	"go.uber.org/goleak"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/listener"
)

// startTimeout outlasts the restart of a broker on a busy machine.
const startTimeout = 3 * time.Minute

var errOnRequest = errors.New("failed on request")

// Main runs the service and exits, if this process is one that [Start] started.
func Main() {
	text := os.Getenv(envSpec)
	if text == "" {
		return
	}
	if err := serve(text); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func serve(text string) error {
	var spec Spec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	cfg, err := config.Load(config.FS(fstest.MapFS{"application.yml": {Data: []byte(spec.Config)}}))
	if err != nil {
		return err
	}
	control := pipes{os.NewFile(3, "control"), os.NewFile(4, "control")}
	relay := &relay{
		test:   jsonrpc.NewClient(pipes{os.NewFile(5, "calls"), os.NewFile(6, "calls")}),
		manual: cfg.Listener.AcknowledgeMode == config.AcknowledgeManual,
	}
	before := goleak.IgnoreCurrent()
	app, err := framework.New(cfg, framework.Logger(slog.New(slog.NewTextHandler(os.Stderr, nil)).With("pid", os.Getpid())))
	if err != nil {
		return err
	}
	for _, queue := range spec.Queues {
		if err := app.Listen(relay.listener(spec, queue)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	if err := app.Start(ctx); err != nil {
		return err
	}
	server := rpc.NewServer()
	if err := server.RegisterName("Service", &controlServer{app, before}); err != nil {
		return err
	}
	server.ServeCodec(jsonrpc.NewServerCodec(exitAtEnd{control}))
	return nil
}

// exitAtEnd ends the process once the test has hung up, even if a request never returns.
type exitAtEnd struct{ pipes }

func (e exitAtEnd) Read(b []byte) (int, error) {
	n, err := e.pipes.Read(b)
	if err != nil {
		os.Exit(0)
	}
	return n, nil
}

// relay passes the calls of a listener to the test.
type relay struct {
	test   *rpc.Client
	manual bool
	calls  atomic.Int64
}

type delivery = listener.Message[Body]

func (r *relay) listener(spec Spec, queue string) listener.Listener {
	var opts []listener.Option
	if spec.Ordered {
		opts = append(opts, listener.OrderBy(func(m *delivery) string { return m.Body.Key }))
	}
	if !spec.Batch {
		return listener.Handle(queue, func(ctx context.Context, m *delivery) error {
			return r.apply(ctx, m, r.call(ctx, m)[0])
		}, opts...)
	}
	return listener.Batch(queue, func(ctx context.Context, batch []*delivery) error {
		for i, result := range r.call(ctx, batch...) {
			if err := r.apply(ctx, batch[i], result); err != nil {
				batch[i].Fail(err)
			}
		}
		return nil
	}, opts...)
}

func (r *relay) call(ctx context.Context, batch ...*delivery) (results []Result) {
	call := Call{Number: r.calls.Add(1)}
	for _, m := range batch {
		call.Messages = append(call.Messages, Message{ID: m.Body.ID, Key: m.Body.Key, Queue: m.Queue, Attempt: m.Attempt, Redelivered: m.Redelivered})
	}
	unwatch := context.AfterFunc(ctx, func() { _ = r.test.Call("Test.Cancel", call.Number, new(struct{})) })
	err := r.test.Call("Test.Handle", call, &results)
	if unwatch(); err != nil {
		log.Fatal(err)
	}
	if slices.Contains(results, Exit) {
		os.Exit(exitStatus)
	}
	if slices.Contains(results, Panic) {
		panic(errOnRequest)
	}
	return results
}

func (r *relay) apply(ctx context.Context, m *delivery, result Result) error {
	switch {
	case result == Fail:
		return cmp.Or(ctx.Err(), errOnRequest)
	case result == Requeue:
		return listener.Requeue(errOnRequest)
	case result == Reject:
		return listener.Reject(errOnRequest)
	case r.manual:
		if err := m.Ack(); !errors.Is(err, listener.ErrStale) {
			return err
		}
	}
	return nil
}

// controlServer does what the test asks of the application.
type controlServer struct {
	app    *framework.App
	before goleak.Option
}

func (c *controlServer) Health(_ string, health *framework.Health) error {
	*health = c.app.Health()
	return nil
}

func (c *controlServer) Usage(_ string, usage *Usage) error {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	*usage = Usage{Heap: int(stats.HeapAlloc), Goroutines: runtime.NumGoroutine()}
	return nil
}

func (c *controlServer) Pause(name string, _ *struct{}) error {
	return c.app.Pause(context.Background(), name)
}

func (c *controlServer) Resume(name string, _ *struct{}) error {
	return c.app.Resume(context.Background(), name)
}

func (c *controlServer) Stop(string, *struct{}) error {
	if err := c.app.Stop(context.Background()); err != nil {
		return err
	}
	const tries = 10 // goleak itself waits half a second, which a busy machine can outlast
	var leak error
	for range tries {
		leak = goleak.Find(c.before, goleak.IgnoreAnyFunction("net/rpc.(*Server).ServeCodec"), goleak.IgnoreAnyFunction("net/rpc.(*service).call"))
		if leak == nil {
			break
		}
	}
	return leak
}
