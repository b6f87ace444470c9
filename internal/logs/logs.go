// Package logs keeps the log readable when the same thing goes wrong many times.
package logs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/springhare/springhare/internal/wire"
)

const (
	burst       = 10
	period      = 5 * time.Second
	longestText = 2048
)

// Throttle writes each kind of line ten times, and then once in five seconds
// with a count of those it left out.
type Throttle struct {
	log *slog.Logger

	mu    sync.Mutex
	kinds map[string]*kind // by message, each a constant of this module
}

type kind struct {
	allowance *rate.Limiter
	omitted   int
}

// NewThrottle returns a throttle that writes to log.
func NewThrottle(log *slog.Logger) *Throttle {
	return &Throttle{log: log, kinds: map[string]*kind{}}
}

// Log writes a line about err if its kind has allowance left.
func (t *Throttle) Log(level slog.Level, msg string, err error, attrs ...slog.Attr) {
	t.LogContext(context.Background(), level, msg, err, attrs...)
}

// LogContext is [Throttle.Log] for a line about one message, whose context may hold a trace id.
func (t *Throttle) LogContext(ctx context.Context, level slog.Level, msg string, err error, attrs ...slog.Attr) {
	omitted, ok := t.allow(msg)
	if !ok {
		return
	}
	attrs = append(attrs, slog.String("error", wire.Clip(err.Error(), longestText)))
	if omitted > 0 {
		attrs = append(attrs, slog.Int("omitted", omitted))
	}
	t.log.LogAttrs(ctx, level, msg, attrs...)
}

// Flush reports the lines left out since the last of their kind.
func (t *Throttle) Flush() {
	omitted := map[string]int{}
	t.mu.Lock()
	for msg, k := range t.kinds {
		if k.omitted > 0 {
			omitted[msg], k.omitted = k.omitted, 0
		}
	}
	t.mu.Unlock()
	for msg, n := range omitted {
		t.log.Warn("repeated log lines were left out", "line", msg, "omitted", n)
	}
}

func (t *Throttle) allow(msg string) (omitted int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := t.kinds[msg]
	if k == nil {
		k = &kind{allowance: rate.NewLimiter(rate.Every(period), burst)}
		t.kinds[msg] = k
	}
	if !k.allowance.Allow() {
		k.omitted++
		return 0, false
	}
	omitted, k.omitted = k.omitted, 0
	return omitted, true
}
