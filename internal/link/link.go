// Package link keeps one connection to the broker alive.
package link

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/frames"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// A connection that dies sooner than this is not replaced at once.
const steadyLife = 2 * time.Second

// closeGrace is how long a link that has been cut gets to wind down.
const closeGrace = time.Second / 4

// Options say how a link connects.
type Options struct {
	Config *config.Config
	// Role tells the links of one service apart, in logs and connection names.
	Role string
	// TLS, if set, takes the place of the configuration's.
	TLS *tls.Config
	// Credentials, if set, is asked at each dial.
	Credentials func(context.Context) (Credentials, error)
	// ReceiveOnly promises that nothing is published on the link.
	ReceiveOnly bool
	// Spool is where a ReceiveOnly link keeps the bodies that are past the inbound
	// limit, and where a publisher finds them.
	Spool *frames.Spool
	// Forwarder is that of [frames.Options], for a link that publishes.
	Forwarder string
	// WholeBodies lifts the inbound limit.
	WholeBodies bool
	// MaxChannels, unless 0, is a limit below the broker's, to which lasting channels do not count.
	MaxChannels int
	// Budget, if set, is shared with the service's other links.
	Budget *Budget
	// LookupHost, if set, takes the place of the system's resolver.
	LookupHost func(ctx context.Context, host string) ([]string, error)
	// Prepare runs on each new session before anyone else gets it.
	Prepare func(context.Context, *Session) error
	Log     *slog.Logger
}

// Status is a snapshot of a link.
type Status struct {
	Role string
	// Address is empty while the link is down.
	Address string
	// Opened is false until the link is first needed.
	Opened, Closed, Blocked bool
	// Connects counts the connections made so far.
	Connects int
	// Stalls counts the channels that were replaced because their confirms had stopped.
	Stalls int
	// Err is the latest failure, which stays after a recovery.
	Err error
}

// Link is a connection that comes back. It connects when first needed, and
// never gives up until it is closed.
type Link struct {
	Options
	life       context.Context
	end        context.CancelFunc
	supervisor task.Group

	mu      sync.Mutex
	status  Status
	session *Session
	down    bool          // the connection was lost, other than over a limit on channels, or a whole round of dials failed
	fault   error         // what the latest dial or Prepare met that waiting will not cure
	changed chan struct{} // closed and replaced at each change of the above
}

// New returns a link that has not connected yet.
func New(options Options) *Link {
	options.Log = options.Log.With("connection", options.Role)
	if options.Budget == nil {
		options.Budget = NewBudget()
	}
	l := &Link{Options: options, status: Status{Role: options.Role}, changed: make(chan struct{})}
	l.life, l.end = context.WithCancel(context.Background())
	return l
}

// Start connects and reports a fault in the credentials or in Prepare. With
// fail-fast it waits for the broker until the context ends; without, it leaves
// an absent broker to the background.
func (l *Link) Start(ctx context.Context) error {
	var fault error
	_, err := l.await(ctx, func() bool {
		fault = l.fault
		return fault != nil || (l.down && !l.Config.FailFast)
	})
	if fault != nil {
		return fault
	}
	return err
}

// Session waits for a live connection.
func (l *Link) Session(ctx context.Context) (*Session, error) {
	return l.await(ctx, func() bool { return false })
}

// await waits for a live session or for enough, which runs under the lock, to say so.
func (l *Link) await(ctx context.Context, enough func() bool) (*Session, error) {
	for {
		l.mu.Lock()
		if !l.status.Opened {
			l.status.Opened = l.supervisor.Go(l.supervise)
		}
		session, changed, closed, done := l.session, l.changed, l.status.Closed, enough()
		l.mu.Unlock()

		switch {
		case closed:
			return nil, wire.ErrClosed
		case session != nil && session.Alive():
			return session, nil
		case done:
			return nil, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			if outage := l.Outage(); outage != nil {
				return nil, fmt.Errorf("%w: %w", ctx.Err(), outage)
			}
			return nil, fmt.Errorf("%w: %w", ctx.Err(), wire.ErrDisconnected)
		}
	}
}

// Outage returns why the link is down, or nil if it is not known to be.
func (l *Link) Outage() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.down:
		return nil
	case l.status.Err == nil:
		return fmt.Errorf("%w: no answer from %v", wire.ErrDisconnected, l.Config.Addresses)
	}
	return fmt.Errorf("%w: %w", wire.ErrDisconnected, l.status.Err)
}

// Status returns a snapshot.
func (l *Link) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.status
	if l.session != nil {
		status.Address, status.Blocked = l.session.address, l.session.Blocked()
	}
	return status
}

// NoteStall tells the status and the log that a channel has been given up, and why. It does not wait for the log.
func (l *Link) NoteStall(why error) {
	l.update(func() {
		l.status.Stalls++
		l.status.Err = why
	})
	l.supervisor.Go(func() { l.Log.Warn("confirms have stopped", "error", why) })
}

// Close ends the connection, politely if the broker answers in time.
func (l *Link) Close(ctx context.Context) {
	var session *Session
	l.update(func() { l.status.Closed, session = true, l.session })
	if session != nil {
		session.close(ctx)
	}
	l.end()
	l.supervisor.Close()
	if l.supervisor.Wait(ctx) != nil {
		// Only the application's logger or credentials function can take longer than this.
		grace, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		_ = l.supervisor.Wait(grace)
	}
}

func (l *Link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Link) supervise() {
	pauses := task.Backoff(firstPause, shortPause)
	for {
		session := l.connect(l.life)
		if session == nil {
			return
		}
		session.slots.mostOrdinary = l.MaxChannels
		l.Budget.join(&session.slots)
		born := time.Now()
		cause := l.serve(session)
		l.Budget.leave(&session.slots, cause)
		l.update(func() { l.session, l.down = nil, !isChannelLimit(cause) })
		if l.Status().Closed {
			return
		}
		l.update(func() { l.status.Err = cause })
		l.Log.Warn("connection lost", "address", session.address, "error", cause)

		if time.Since(born) > steadyLife {
			pauses.Reset()
		} else if !task.Sleep(l.life, pauses.NextBackOff()) {
			return
		}
	}
}

// serve prepares a session, offers it until it dies, and returns the cause.
func (l *Link) serve(session *Session) error {
	defer session.socket.reader.Close()
	defer session.work.Join()
	defer context.AfterFunc(l.life, session.Cut)()
	session.work.Go(func() { session.watch(l.Log) })
	if l.Credentials != nil {
		session.work.Go(func() { l.renewCredentials(session) })
	}

	fault := l.Prepare(session.life, session)
	if session.Alive() {
		l.Log.Info("connected", "address", session.address)
		if fault != nil {
			l.Log.Error("the topology could not be declared", "error", fault)
		}
		l.update(func() {
			l.session, l.down, l.fault = session, false, fault
			l.status.Connects++
			if fault != nil {
				l.status.Err = fault
			}
		})
	}
	// What was refused may pass: a node comes back, or an old connection lets go of its queue.
	for pauses := task.Backoff(time.Second, 30*time.Second); fault != nil && task.Sleep(session.life, pauses.NextBackOff()); {
		if fault = l.Prepare(session.life, session); fault == nil {
			l.Log.Info("the topology is declared")
		}
	}
	<-session.life.Done()
	return context.Cause(session.life)
}

func (l *Link) dialFailed(err error) {
	var news bool
	l.update(func() {
		news = l.status.Err == nil || (permanent(err) && l.fault == nil)
		l.status.Err = err
		if permanent(err) {
			l.fault = err
		}
	})
	if news {
		l.Log.Warn("cannot connect", "error", err)
	}
}

func (l *Link) roundFailed() { l.update(func() { l.down = true }) }

// renewCredentials hands the broker a new secret before the old one expires.
func (l *Link) renewCredentials(session *Session) {
	pauses := task.Backoff(time.Second/4, 30*time.Second)
	for expires := session.expires; !expires.IsZero(); {
		wait := time.Until(expires) * 2 / 3
		if wait < pauses.InitialInterval {
			wait = pauses.NextBackOff()
		}
		if !task.Sleep(session.life, wait) {
			return
		}
		credentials, err := l.credentials(session.life)
		if err == nil {
			err = session.updateSecret(string(credentials.Password))
		}
		switch {
		case err != nil && session.Alive():
			l.Log.Warn("the credentials could not be renewed", "error", err)
		case err == nil && !credentials.Expires.Equal(expires):
			expires = credentials.Expires
			pauses.Reset()
		}
	}
}
