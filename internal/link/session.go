package link

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

const (
	closeTimeout = 2 * time.Second
	idleChannels = 16
)

// Session is one connection. It never comes back to life: after a reconnect
// there is a new one, so a delivery tag cannot reach the wrong channel.
type Session struct {
	conn       *amqp.Connection
	socket     *socket
	address    string
	expires    time.Time
	rpcTimeout time.Duration
	frameSize  int
	slots      slots

	life context.Context
	die  context.CancelCauseFunc
	// work holds every goroutine that uses the connection. Each ends with it.
	work      task.Group
	blocks    chan amqp.Blocking            // asked for before anything can be published
	unblocked atomic.Pointer[chan struct{}] // set during a resource alarm, closed at its end
	// control serialises UpdateSecret and Close, which share one reply path.
	control sync.Mutex
}

func newSession(conn *amqp.Connection, sock *socket, address string, expires time.Time, rpcTimeout time.Duration) *Session {
	s := &Session{
		conn: conn, socket: sock, address: address, expires: expires, rpcTimeout: rpcTimeout,
		frameSize: conn.Config.FrameSize,
		slots:     slots{most: int(conn.Config.ChannelMax), consumers: map[string]int{}, idle: make(chan *Channel, idleChannels)},
		blocks:    conn.NotifyBlocked(make(chan amqp.Blocking, 8)),
	}
	s.life, s.die = context.WithCancelCause(context.Background())
	return s
}

// Alive reports whether the connection is still open.
func (s *Session) Alive() bool { return !s.socket.closed.Load() && !s.conn.IsClosed() }

// FrameSize returns the largest frame that the broker accepts.
func (s *Session) FrameSize() int { return s.frameSize }

// Vhost returns the name of the virtual host.
func (s *Session) Vhost() string { return s.conn.Config.Vhost }

// Heartbeat returns the negotiated heartbeat.
func (s *Session) Heartbeat() time.Duration { return s.conn.Config.Heartbeat }

// BrokerMajor returns the major version of the broker, or 0 if it gave none.
func (s *Session) BrokerMajor() int {
	version, _ := wire.Text(s.conn.Properties["version"])
	first, _, _ := strings.Cut(version, ".")
	major, _ := strconv.Atoi(first)
	return major
}

// Blocked reports whether the broker has stopped reading this connection.
func (s *Session) Blocked() bool { return s.unblocked.Load() != nil }

// AwaitUnblocked returns once the broker reads again, or the session or the context ends.
func (s *Session) AwaitUnblocked(ctx context.Context) {
	if unblocked := s.unblocked.Load(); unblocked != nil {
		select {
		case <-*unblocked:
		case <-s.life.Done():
		case <-ctx.Done():
		}
	}
}

// WillRestore promises that each delivery to a consumer is passed to Restore.
// Large bodies then go past the client, which would copy each twice.
func (s *Session) WillRestore(consumerTag string) { s.socket.reader.WillRestore(consumerTag) }

// Restore gives a delivery its body. It reports false if the broker has taken the delivery back.
func (s *Session) Restore(d *amqp.Delivery) (ok bool) {
	d.Body, ok = s.socket.reader.Restore(d.Body)
	return ok
}

// Cork holds back writes until Uncork, so that they leave as one.
func (s *Session) Cork() { s.socket.cork() }

// Uncork writes what Cork held back.
func (s *Session) Uncork() { s.socket.uncork() }

// watch follows the connection's notifications until it is gone. The client's
// reader waits for it, so it leaves the logging of alarms to another goroutine.
func (s *Session) watch(log *slog.Logger) {
	alarms := make(chan amqp.Blocking, 8)
	defer close(alarms)
	s.work.Go(func() { logAlarms(log, alarms) })

	closes := s.conn.NotifyClose(make(chan *amqp.Error, 1))
	blocks := s.blocks
	for {
		select {
		case block, open := <-blocks:
			switch {
			case !open:
				blocks = nil
				continue
			case block.Active && !s.Blocked():
				s.unblocked.Store(new(make(chan struct{})))
			case !block.Active && s.Blocked():
				close(*s.unblocked.Swap(nil))
			default:
				continue
			}
			select {
			case alarms <- block:
			default:
			}
		case err := <-closes:
			s.Cut()
			s.die(closeCause(err))
			return
		}
	}
}

func logAlarms(log *slog.Logger, alarms <-chan amqp.Blocking) {
	for alarm := range alarms {
		if alarm.Active {
			log.Warn("the broker blocks sends", "reason", alarm.Reason)
		} else {
			log.Info("the broker takes sends again")
		}
	}
}

func closeCause(err *amqp.Error) error {
	if err == nil {
		return amqp.ErrClosed
	}
	return err
}

func (s *Session) updateSecret(secret string) error {
	s.control.Lock()
	defer s.control.Unlock()
	return s.conn.UpdateSecret(secret, "renewed")
}

// Cut closes the socket, which frees whatever is stuck on it.
func (s *Session) Cut() { _ = s.socket.Close() }

// close says goodbye, and cuts the socket if the broker does not answer in time.
func (s *Session) close(ctx context.Context) {
	defer s.Cut()
	if s.Blocked() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.Cut)()
	s.control.Lock()
	defer s.control.Unlock()
	_ = s.conn.Close() // it is closed either way
}
