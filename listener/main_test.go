package listener_test

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"

	"github.com/springhare/springhare/internal/broker/brokertest"
	"github.com/springhare/springhare/internal/testapp"
	"github.com/springhare/springhare/listener"
)

func TestMain(m *testing.M) {
	if file := os.Getenv(envElsewhere); file == "" {
		brokertest.Main(m)
	} else if err := listenElsewhere(file); err != nil {
		log.Fatal(err)
	}
}

type number = listener.Message[int]

var errBoom = errors.New("boom")

// work declares the classic queue that most tests use.
const work = "topology.queues: [{name: work}]\n"

// onBothQueueTypes runs a test with the settings that declare "work" as each type.
func onBothQueueTypes(t *testing.T, test func(t *testing.T, r *testapp.Broker, work string)) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, testapp.New(t), "topology.queues: [{name: work, type: "+kind+"}]\n")
		})
	}
}

// spy returns a listener that passes on each message, after fn has had it.
func spy[T any](fn func(*listener.Message[T]) error, opts ...listener.Option) (listener.Listener, <-chan *listener.Message[T]) {
	seen := make(chan *listener.Message[T], 10_000)
	return listener.Handle("work", func(_ context.Context, m *listener.Message[T]) error {
		defer func() { seen <- m }()
		return fn(m)
	}, opts...), seen
}

func succeed[T any](*listener.Message[T]) error { return nil }
func fail[T any](*listener.Message[T]) error    { return errBoom }
