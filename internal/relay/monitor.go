package relay

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/logs"
	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/task"
)

const (
	countInterval = time.Second
	// Counting a long backlog takes at most one part in countShare of the time.
	countShare = 50
)

// Status is a snapshot of an outbox. Package framework documents its fields.
type Status struct {
	Table    string
	Relaying bool
	Backlog  int64
	Age      time.Duration
	Refused  int64
	Refusal  string
	Delayed  int64
	Sent     int64
	Problem  string
}

// monitor keeps what health and metrics tell of an outbox.
type monitor struct {
	store *sqlstore.Store
	log   *logs.Throttle
	sent  atomic.Int64
	// lingering is the outbox's lowest id, when two counts in a row have found the same.
	lingering atomic.Int64

	mu       sync.Mutex
	backlog  sqlstore.Backlog
	counted  time.Time
	problems map[string]string // by what was being done
}

// run counts the backlog again and again.
func (m *monitor) run(ctx context.Context) {
	for pause := time.Duration(0); task.Sleep(ctx, pause); {
		start := time.Now()
		backlog, err := m.store.Backlog(ctx)
		if m.report(ctx, "count the backlog", err); err != nil {
			pause = countInterval
			continue
		}
		pause = min(max(countInterval, countShare*time.Since(start)), 30*time.Second)
		m.mu.Lock()
		if backlog.LowestID == m.backlog.LowestID {
			m.lingering.Store(backlog.LowestID)
		}
		m.backlog, m.counted = backlog, time.Now()
		m.mu.Unlock()
	}
}

// report notes how an activity last ended. What the end of ctx cut short does not count.
func (m *monitor) report(ctx context.Context, activity string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil || ctx.Err() != nil {
		delete(m.problems, activity)
		return
	}
	if m.problems == nil {
		m.problems = map[string]string{}
	}
	m.problems[activity] = "cannot " + activity + ": " + err.Error()
	m.log.Log(slog.LevelWarn, "the outbox cannot "+activity, err)
}

// clear forgets the problems, since the activities that had them have ended.
func (m *monitor) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.problems)
}

func (m *monitor) status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.backlog
	if b.Count > 0 {
		b.Age += time.Since(m.counted)
	}
	return Status{
		Table: m.store.Prefix() + "outbox", Backlog: b.Count, Age: b.Age, Refused: b.Refused, Refusal: b.Refusal, Delayed: b.Delayed,
		Sent: m.sent.Load(), Problem: strings.Join(slices.Sorted(maps.Values(m.problems)), "; "),
	}
}
