package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/frames"
	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/internal/wire"
)

// Credentials are a login. With an expiry they are renewed on the live connection.
type Credentials struct {
	Username string
	Password config.Secret
	Expires  time.Time
}

// dial makes one attempt to connect to one target.
func (l *Link) dial(ctx context.Context, to target) (*Session, error) {
	ctx, cancel := task.Within(ctx, l.Config.ConnectionTimeout)
	defer cancel()
	address := to.address

	credentials, err := l.credentials(ctx)
	if err != nil {
		return nil, err
	}
	security := l.TLS
	if security == nil { // read the files anew, since certificates get renewed
		if security, err = l.Config.TLS(); err != nil {
			return nil, err
		}
	}
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", to.resolved)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	sock := newSocket(secure(tcp, address, security), tcp, l.filtering(), l.ReceiveOnly)
	conn, err := amqp.Open(sock, l.clientConfig(credentials))
	if !keep() {
		return nil, fmt.Errorf("handshake with %s: %w", address, ctx.Err())
	}
	if err != nil {
		// The client blames the credentials for any socket that fails in the handshake.
		if cause := sock.readErr.Load(); cause != nil && wire.Code(err) == 0 {
			err = *cause
		}
		_ = tcp.Close()
		if wire.Code(err) == amqp.AccessRefused && l.Config.AuthMechanism == config.AuthPlain {
			return nil, fmt.Errorf("%s refused the username %q or its password: %w", address, credentials.Username, err)
		}
		return nil, fmt.Errorf("handshake with %s: %w", address, err)
	}
	session := newSession(conn, sock, address, credentials.Expires, l.Config.ChannelRPCTimeout)
	sock.reader.SetFrameSize(session.frameSize)
	if l.ReceiveOnly {
		// From here on the client uses this only to cut the bodies that it sends, and
		// to cap what it allocates for one that arrives, which it otherwise regrows.
		conn.Config.FrameSize = int(min(l.Config.MaxInboundMessageBodySize, math.MaxInt32))
	}
	sock.expectTraffic(conn.Config.Heartbeat * 3 / 2)
	return session, nil
}

func (l *Link) filtering() frames.Options {
	switch {
	case l.WholeBodies:
		return frames.Options{}
	case l.ReceiveOnly || l.Forwarder != "":
		return frames.Options{BodyLimit: l.Config.MaxInboundMessageBodySize, Spool: l.Spool, Forwarder: l.Forwarder}
	}
	return frames.Options{BodyLimit: l.Config.MaxInboundMessageBodySize}
}

func (l *Link) credentials(ctx context.Context) (Credentials, error) {
	if l.Credentials == nil {
		return Credentials{Username: l.Config.Username, Password: l.Config.Password}, nil
	}
	credentials, err := l.Credentials(ctx)
	if err != nil {
		return Credentials{}, fmt.Errorf("get credentials: %w", err)
	}
	return credentials, nil
}

// secure layers TLS on tcp where it is on. The handshake runs at the first use.
func secure(tcp net.Conn, address string, settings *tls.Config) net.Conn {
	if settings == nil {
		return tcp
	}
	settings = settings.Clone()
	if settings.ServerName == "" {
		settings.ServerName, _, _ = net.SplitHostPort(address) // it has just been dialled
	}
	return tls.Client(tcp, settings)
}

func (l *Link) clientConfig(credentials Credentials) amqp.Config {
	properties := amqp.NewConnectionProperties()
	properties["product"] = "Springhare"
	properties.SetClientConnectionName(l.Config.ConnectionName + " (" + l.Role + ")")

	var mechanism amqp.Authentication = &amqp.PlainAuth{Username: credentials.Username, Password: string(credentials.Password)}
	if l.Config.AuthMechanism == config.AuthExternal {
		mechanism = &amqp.ExternalAuth{}
	}
	return amqp.Config{
		SASL:       []amqp.Authentication{login{mechanism, properties}},
		Vhost:      l.Config.VirtualHost,
		ChannelMax: uint16(min(l.Config.RequestedChannelMax, math.MaxUint16)),
		FrameSize:  wire.DefaultFrameSize,
		Heartbeat:  l.Config.RequestedHeartbeat,
		Properties: properties,
		Locale:     "en_US",
	}
}

// login asks the broker to say so when it refuses the credentials. Otherwise
// it hangs up in silence after three seconds, just like a broker going down.
// The client replaces the capabilities right before it calls Response, which
// leaves no earlier moment to add this one.
type login struct {
	amqp.Authentication
	properties amqp.Table
}

func (l login) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}

// permanent reports whether a dial failed for a reason that waiting will not cure.
func permanent(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	tlsAlert := isOp && op.Op == "remote error"
	code := wire.Code(err)
	// A user, vhost or node at its limit of connections has the same code as a vhost that is forbidden.
	forbidden := code == amqp.NotAllowed && !strings.Contains(err.Error(), "connection limit")
	return untrusted || notTLS || tlsAlert || errors.Is(err, amqp.ErrSASL) || code == amqp.AccessRefused || forbidden
}
