package generator_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/springhare/springhare/internal/lab/service"
)

// interrupted is the result of a call that its context or a neighbour's exit cut short.
const interrupted service.Result = "interrupted"

// A call is one message's part in one call of the handler.
type call struct {
	service.Message
	// began and ended are times since the start of the case. While it runs, ended is 0.
	began, ended time.Duration
	result       service.Result
}

// A message is all that is known of one.
type message struct {
	id        int
	confirmed bool
	calls     []*call
	parked    []parkedCopy
}

type parkedCopy struct {
	queue, reason string
	// overLimit is true if the broker put it there, at the queue's delivery limit.
	overLimit bool
}

// count returns how many of the calls had one of the results.
func count(calls []*call, results ...service.Result) (n int) {
	for _, c := range calls {
		if slices.Contains(results, c.result) {
			n++
		}
	}
	return n
}

func (m *message) handled() bool { return count(m.calls, service.Succeed) > 0 }

func (m *message) String() string {
	var l lines
	for _, c := range m.calls[:min(len(m.calls), 12)] {
		l.add(true, "%s to %s attempt %d %s", c.began.Round(time.Millisecond), c.ended.Round(time.Millisecond), c.Attempt, c.result)
	}
	for _, p := range m.parked {
		l.add(true, "in %s: %.200s", p.queue, p.reason)
	}
	return fmt.Sprintf("message %d (%d calls: %s)", m.id, len(m.calls), strings.Join(l, "; "))
}

// history records what happens in a case.
type history struct {
	start time.Time

	mu       sync.Mutex
	messages []message
	calls    int
	timeline lines
}

func newHistory(messages int) *history {
	h := &history{start: time.Now(), messages: make([]message, messages)}
	for id := range h.messages {
		h.messages[id].id = id
	}
	return h
}

// locked runs fn, which may read and change the history.
func (h *history) locked(fn func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	fn()
}

func (h *history) note(what string) {
	h.locked(func() { h.timeline.add(true, "%s %s", time.Since(h.start).Round(time.Millisecond), what) })
}

// begin records the start of a call, and returns how many its message has had before.
func (h *history) begin(m service.Message) (c *call, before int) {
	h.locked(func() {
		c, before = &call{Message: m, began: time.Since(h.start)}, len(h.messages[m.ID].calls)
		h.messages[m.ID].calls = append(h.messages[m.ID].calls, c)
		h.calls++
	})
	return c, before
}

func (h *history) end(c *call, result service.Result) {
	h.locked(func() { c.ended, c.result = time.Since(h.start), result })
}

func (h *history) callCount() (n int) {
	h.locked(func() { n = h.calls })
	return n
}
