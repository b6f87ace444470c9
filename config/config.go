package config

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

// Config is everything under spring.rabbitmq. Get one from [Load], or from
// [Default] to fill in from code.
type Config struct {
	access
	// Addresses are the brokers to try, each as host:port.
	Addresses          []string
	AddressShuffleMode ShuffleMode
	Username           string
	Password           Secret
	VirtualHost        string
	AuthMechanism      AuthMechanism
	// ConnectionName labels the connections in the broker's tools.
	ConnectionName string
	// RequestedHeartbeat of 0 accepts the broker's proposal.
	RequestedHeartbeat  time.Duration
	RequestedChannelMax int
	// ConnectionTimeout bounds one dial with its handshake; 0 is unlimited.
	ConnectionTimeout time.Duration
	// ChannelRPCTimeout bounds one synchronous call to the broker; 0 is unlimited.
	ChannelRPCTimeout time.Duration
	// MaxInboundMessageBodySize bounds a received body, also once inflated.
	MaxInboundMessageBodySize int64
	// FailFast makes a start wait for the broker and report what went wrong.
	FailFast bool
	// Dynamic is false where someone else declares the topology.
	Dynamic bool

	SSL      SSL
	Template Template
	// Listener holds the defaults of every listener, which listener.named and listener.Settings change.
	Listener Listener
	Topology Topology

	spring springKeys
	loaded *loaded // nil unless the Config comes from Load
}

// springKeys are the keys that have no field of their own, but decide others.
type springKeys struct {
	host, confirmType, listenerType, bundle string
	port                                    int
	noReturns                               bool
}

// Default returns the settings that apply when nothing is configured: guest on localhost.
func Default() *Config {
	return &Config{
		Addresses:                 []string{"localhost:5672"},
		AddressShuffleMode:        ShuffleNone,
		Username:                  "guest",
		Password:                  "guest",
		VirtualHost:               "/",
		AuthMechanism:             AuthPlain,
		ConnectionName:            filepath.Base(cmp.Or(os.Args...)),
		RequestedHeartbeat:        10 * time.Second,
		RequestedChannelMax:       2047,
		ConnectionTimeout:         10 * time.Second,
		ChannelRPCTimeout:         time.Minute,
		MaxInboundMessageBodySize: 64 << 20,
		FailFast:                  true,
		Dynamic:                   true,
		Template: Template{
			Confirm:        true,
			Mandatory:      true,
			Persistent:     true,
			MessageIDs:     true,
			SendTimeout:    30 * time.Second,
			ReplyTimeout:   5 * time.Second,
			MaxInFlight:    4096,
			MaxMessageSize: 16 << 20,
			Compression:    CompressionNone,
			BatchSize:      1,
		},
		Listener: Listener{
			AcknowledgeMode:        AcknowledgeAuto,
			Prefetch:               PrefetchAuto,
			MaxPrefetchSize:        64 << 20,
			Concurrency:            1,
			AutoStartup:            true,
			MissingQueuesFatal:     true,
			ShutdownTimeout:        10 * time.Second,
			StallTimeout:           30 * time.Second,
			BatchSize:              100,
			BatchTimeout:           time.Second,
			DeBatchingEnabled:      true,
			DefaultRequeueRejected: true,
			RequeueDelay:           200 * time.Millisecond,
			MaxRequeueDelay:        30 * time.Second,
			MaxDeliveries:          15,
			Recoverer:              RecovererPark,
			Retry:                  Retry{MaxAttempts: 3, InitialInterval: time.Second, Multiplier: 1, MaxInterval: 10 * time.Second},
			Breaker:                Breaker{Window: 20, ProbeInterval: time.Second},
		},
	}
}

// ShuffleMode is the order in which addresses are tried.
type ShuffleMode string

// The values of address-shuffle-mode.
const (
	ShuffleNone    ShuffleMode = "none"    // always from the first address
	ShuffleRandom  ShuffleMode = "random"  // in a new random order for each connection
	ShuffleInOrder ShuffleMode = "inorder" // from the next address for each connection
)

// AuthMechanism is the way of logging in.
type AuthMechanism string

// The values of auth-mechanism.
const (
	AuthPlain    AuthMechanism = "plain"    // username and password
	AuthExternal AuthMechanism = "external" // the TLS client certificate
)

// Secret is text that prints masked. Convert it to a string to read it.
type Secret string

const mask = "******"

// String returns the mask.
func (Secret) String() string { return mask }

// Format writes the mask, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, mask) }

// LogValue gives slog the mask.
func (Secret) LogValue() slog.Value { return slog.StringValue(mask) }

// MarshalText gives JSON and other encoders the mask.
func (Secret) MarshalText() ([]byte, error) { return []byte(mask), nil }
