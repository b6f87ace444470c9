package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/springhare/springhare/internal/publish"
	"github.com/springhare/springhare/internal/sqlstore"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

const (
	// deleteDelay is how long confirmed rows are collected for one statement.
	deleteDelay = 50 * time.Millisecond
	// longestRetry bounds the pause after a failure of the database.
	longestRetry = time.Second
	// A refused row waits firstPause, and twice as long each time up to longestPause.
	firstPause   = 500 * time.Millisecond
	longestPause = 30 * time.Second
)

// sender reads, publishes and deletes rows for one holder of the lease. One
// goroutine owns all of it, so a read never races a delete or a move.
//
// A row that the broker refuses moves to the held table, and so does every later
// row of its key. The outbox then has only rows that can go, and memory stays flat.
type sender struct {
	relay  *Relay
	store  *sqlstore.Store
	holder string
	window window
	fresh  freshReader
	held   heldReader
	// outcomes has room for every row in flight.
	outcomes chan outcome
	sends    map[*sqlstore.Row]*publish.Send
	// routes has one for each reply, from its first send to its outcome.
	routes map[*sqlstore.Row]*wire.ReplyRoute

	// What is still to be written.
	toHold   []*sqlstore.Row
	refusals []sqlstore.Refusal
	deleteAt time.Time
}

type outcome struct {
	row     *sqlstore.Row
	headers map[string]any
	err     error
}

func newSender(r *Relay, holder string) *sender {
	s := &sender{
		relay: r, store: r.Store, holder: holder, window: newWindow(), sends: map[*sqlstore.Row]*publish.Send{},
		routes: map[*sqlstore.Row]*wire.ReplyRoute{}, outcomes: make(chan outcome, min(max(r.MaxInFlight*3/4, 1), windowRows)),
	}
	s.fresh = freshReader{store: r.Store, holder: holder, batch: &s.window.fresh, poll: r.PollInterval, unread: everything()}
	s.held = heldReader{store: r.Store, batch: &s.window.held, any: true}
	return s
}

// run sends until the context ends, or until the relay stops and the rows in memory are finished.
func (s *sender) run(ctx context.Context) {
	defer s.giveUp()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for pauses := task.Backoff(20*time.Millisecond, longestRetry); s.relay.running.Err() == nil; {
		err := s.step(ctx)
		if s.relay.monitor.report(ctx, "relay", err); err == nil {
			pauses.Reset()
		} else {
			task.Sleep(ctx, pauses.NextBackOff())
		}
		timer.Reset(time.Until(s.nextStep()))
		select {
		case o := <-s.outcomes:
			s.settle(o)
		case <-s.relay.local.signal:
		case <-timer.C:
		case <-s.relay.running.Done():
		case <-ctx.Done():
			return
		}
	}
	s.finish(ctx)
}

// step does whatever is due. The writes come first, since reads rely on the held table.
func (s *sender) step(ctx context.Context) error {
	for range len(s.outcomes) {
		s.settle(<-s.outcomes)
	}
	s.publish(ctx)
	if err := s.write(ctx); err != nil {
		return err
	}
	s.fresh.hear(s.relay.local.take(), s.relay.monitor.lingering.Swap(0))
	if isDue(s.held.due()) {
		rows, err := s.held.read(ctx)
		if err != nil {
			return err
		}
		s.window.add(rows)
	}
	if isDue(s.fresh.due()) {
		free, blocked, err := s.fresh.read(ctx, s.held.any)
		if err != nil {
			return err
		}
		s.window.add(free)
		s.toHold = append(s.toHold, blocked...)
	}
	s.publish(ctx)
	return s.fresh.closeGaps(ctx)
}

// never stands for the time of what is waiting for something else.
func never() time.Time { return time.Now().Add(time.Hour) }

func isDue(at time.Time) bool { return !at.After(time.Now()) }

func (s *sender) nextStep() time.Time {
	if len(s.toHold) > 0 {
		return time.Time{}
	}
	return slices.MinFunc([]time.Time{s.fresh.due(), s.held.due(), s.deleteDue(&s.window.fresh), s.deleteDue(&s.window.held)}, time.Time.Compare)
}

func (s *sender) publish(ctx context.Context) {
	for w := &s.window; w.ready.Len() > 0 && w.inFlight < cap(s.outcomes); {
		row := w.ready.Pop()
		w.inFlight++
		m, err := sqlstore.Decode(row.Message)
		if err != nil {
			s.outcomes <- outcome{row: row, err: err}
			continue
		}
		if route := s.routes[row]; route != nil {
			m.Exchange, m.Key = route.Address().Exchange, route.Address().Key
		} else if m.Requester != "" {
			s.routes[row] = wire.NewReplyRoute(m.Requester)
		}
		done := func(err error) {
			if err != nil {
				err = fmt.Errorf("message %q to exchange %q with key %q: %w", m.Publishing.MessageId, m.Exchange, m.Key, err)
			}
			s.outcomes <- outcome{row, m.Publishing.Headers, err}
		}
		send, err := s.relay.Publish(ctx, m, done)
		if err != nil {
			done(err)
			return // each of the others might wait as long
		}
		s.sends[row] = send
	}
}

func (s *sender) settle(o outcome) {
	w, row := &s.window, o.row
	w.inFlight--
	delete(s.sends, row)
	if route := s.routes[row]; route != nil {
		var again bool
		if again, o.err = route.After(o.err); again {
			w.ready.Push(row)
			return
		}
		delete(s.routes, row)
	}
	switch {
	case o.err == nil:
		s.relay.monitor.sent.Add(1)
		if len(w.fresh.confirmed)+len(w.held.confirmed) == 0 {
			s.deleteAt = time.Now().Add(deleteDelay)
		}
		b := w.batchOf(row)
		b.confirmed = append(b.confirmed, row)
		// A key goes at one row for each confirm. Other keys are not to queue behind its backlog.
		if row.Table == sqlstore.Outbox && w.crowdedBy(row.OrderKey) && s.fresh.lagging() {
			s.setAside(w.takeKey(row.OrderKey))
		} else {
			w.advance(row.OrderKey)
		}
	case s.isOutage(o.err):
		w.ready.Push(row)
	default:
		ctx := s.relay.InTrace(context.Background(), o.headers)
		s.relay.monitor.log.LogContext(ctx, slog.LevelError, "the broker did not take a row, which will be tried again", o.err, slog.Int64("row", row.ID))
		s.setAside(append([]*sqlstore.Row{row}, w.takeKey(row.OrderKey)...))
		pause := min(firstPause<<min(row.Attempts, 16), longestPause)
		s.refusals = append(s.refusals, sqlstore.Refusal{ID: row.ID, Attempts: row.Attempts + 1, Pause: pause, Cause: o.err})
	}
}

// isOutage reports whether a send failed for a reason that has nothing to do with its row.
func (s *sender) isOutage(err error) bool {
	if !errors.Is(err, wire.ErrNotSent) && !errors.Is(err, wire.ErrUnconfirmed) {
		return false
	}
	up, blocked := s.relay.broker()
	return !up || blocked || errors.Is(err, context.Canceled)
}

// setAside takes rows out of memory, and leaves them to the held table.
func (s *sender) setAside(rows []*sqlstore.Row) {
	s.window.remove(rows)
	for _, row := range rows {
		if row.Table == sqlstore.Outbox {
			s.toHold = append(s.toHold, row)
		}
	}
}

func (s *sender) deleteDue(b *batch) time.Time {
	switch n := len(b.confirmed); {
	case n == 0:
		return never()
	case n >= sqlstore.Page, n == len(b.rows) && (b.full() || b == &s.window.held):
		return time.Time{}
	}
	return s.deleteAt
}

// write brings the tables up to date. What fails is kept for the next call.
func (s *sender) write(ctx context.Context) error {
	for len(s.toHold) > 0 {
		s.held.any = true
		n := min(len(s.toHold), sqlstore.Page)
		if err := s.store.Hold(ctx, s.holder, s.toHold[:n]); err != nil {
			return err
		}
		s.toHold = slices.Delete(s.toHold, 0, n)
	}
	if err := s.store.RecordRefusals(ctx, s.refusals); err != nil {
		return err
	}
	s.refusals = nil
	for _, b := range [...]*batch{&s.window.fresh, &s.window.held} {
		for isDue(s.deleteDue(b)) {
			n := min(len(b.confirmed), sqlstore.Page)
			if err := s.store.Delete(ctx, b.confirmed[:n]); err != nil {
				return err
			}
			s.window.remove(b.confirmed[:n])
			b.confirmed = slices.Delete(b.confirmed, 0, n)
		}
	}
	return nil
}

// finish sends what has just been committed, awaits the confirms and deletes
// their rows, so that a stop repeats no message unless it runs out of time.
func (s *sender) finish(ctx context.Context) {
	sending, stopSending := context.WithTimeout(ctx, stopTimeout/3)
	defer stopSending()
	waiting, stopWaiting := context.WithTimeout(ctx, stopTimeout*2/3)
	defer stopWaiting()
	if up, _ := s.relay.broker(); !up {
		stopWaiting()
	} else {
		s.fresh.next = time.Time{}
		s.relay.monitor.report(sending, "relay", s.step(sending))
	}
	for s.window.inFlight > 0 && waiting.Err() == nil {
		select {
		case o := <-s.outcomes:
			if s.settle(o); sending.Err() == nil {
				s.publish(sending)
			}
		case <-waiting.Done():
		}
	}
	s.deleteAt = time.Time{}
	s.relay.monitor.report(ctx, "relay", s.write(ctx))
}

// giveUp ends the open sends, which the template would otherwise keep trying. Their rows are still stored.
func (s *sender) giveUp() {
	ended, end := context.WithCancel(context.Background())
	end()
	for _, send := range s.sends {
		_ = send.Wait(ended)
	}
}
