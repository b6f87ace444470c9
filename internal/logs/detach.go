package logs

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/task"
)

const (
	// writeWait is how long a line holds up the goroutine that logs it.
	writeWait = 100 * time.Millisecond
	// maxUnwritten bounds the lines that wait for a writer that blocks.
	maxUnwritten = 1000
)

// Detach returns a logger that holds up no reconnect and no stop if the writer of log
// blocks, and a function that waits for the lines that are still being written.
func Detach(log *slog.Logger) (*slog.Logger, func(context.Context) error) {
	h := detached{log.Handler(), &writes{log: log}}
	return slog.New(h), h.writes.running.Wait
}

// writes are the lines of one detached logger that have not been written yet.
type writes struct {
	log                *slog.Logger
	running            task.Group
	unwritten, dropped atomic.Int64
	// stalled is true from when a line has outlasted writeWait until all are written.
	stalled atomic.Bool
}

type detached struct {
	slog.Handler
	writes *writes
}

func (h detached) WithAttrs(attrs []slog.Attr) slog.Handler {
	return detached{h.Handler.WithAttrs(attrs), h.writes}
}

func (h detached) WithGroup(name string) slog.Handler {
	return detached{h.Handler.WithGroup(name), h.writes}
}

func (h detached) Handle(ctx context.Context, record slog.Record) error {
	w, written := h.writes, make(chan error, 1)
	if w.unwritten.Load() >= maxUnwritten {
		w.dropped.Add(1)
		return nil
	}
	if w.unwritten.Add(1) == 1 {
		w.stalled.Store(false)
	}
	record = record.Clone()
	w.running.Go(func() {
		defer w.unwritten.Add(-1)
		defer func() {
			_ = recover() // a writer that panics loses its line, and has left nowhere to say so
			close(written)
		}()
		written <- h.Handler.Handle(ctx, record)
		if n := w.dropped.Swap(0); n > 0 {
			w.log.Warn("log lines were left out while the log's writer blocked", "omitted", n)
		}
	})
	if w.stalled.Load() {
		return nil
	}
	select {
	case err := <-written:
		return err
	case <-time.After(writeWait):
		w.stalled.Store(true)
		return nil
	}
}
