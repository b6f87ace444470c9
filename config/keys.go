package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/springhare/springhare/config/internal/value"
)

// key ties the name of a setting to a field of T. The tables of this file, with
// those of schema.go, drive reading, validation, printing and spelling advice.
type key[T any] struct {
	*keySpec
	read  func(*T, input) error
	check func(*T) error
	show  func(*T) any
	copy  func(dst, src *T)
}

func define[T, V any](name string, k kind[V], field func(*T) *V) key[T] {
	return key[T]{
		keySpec: &keySpec{name: name, shape: k.shape, secret: k.secret},
		read: func(t *T, in input) error {
			v, err := k.read(in)
			if err == nil {
				*field(t) = v
			}
			return err
		},
		check: func(t *T) error { return k.check(*field(t)) },
		show:  func(t *T) any { return k.show(*field(t)) },
		copy:  func(dst, src *T) { *field(dst) = *field(src) },
	}
}

// endpointKeys are read when there are no addresses.
var endpointKeys = []key[Config]{
	define("host", parsed(value.Host), func(c *Config) *string { return &c.spring.host }),
	define("port", parsed(value.Port), func(c *Config) *int { return &c.spring.port }),
}

var addressesKey = define("addresses", listOf(trimmed.checked(checkHostPort)).masked(), func(c *Config) *[]string { return &c.Addresses })

var connectionKeys = []key[Config]{
	define("address-shuffle-mode", enum(ShuffleNone, ShuffleRandom, ShuffleInOrder), func(c *Config) *ShuffleMode { return &c.AddressShuffleMode }),
	define("username", text, func(c *Config) *string { return &c.Username }),
	define("password", secret, func(c *Config) *Secret { return &c.Password }),
	define("virtual-host", shortText, func(c *Config) *string { return &c.VirtualHost }),
	define("auth-mechanism", enum(AuthPlain, AuthExternal), func(c *Config) *AuthMechanism { return &c.AuthMechanism }),
	define("connection-name", trimmed.checked(checkShort), func(c *Config) *string { return &c.ConnectionName }),
	define("requested-heartbeat", duration(time.Second, 0, maxShort*time.Second), func(c *Config) *time.Duration { return &c.RequestedHeartbeat }),
	define("requested-channel-max", integer(0, maxShort), func(c *Config) *int { return &c.RequestedChannelMax }),
	define("connection-timeout", optionalDuration, func(c *Config) *time.Duration { return &c.ConnectionTimeout }),
	define("channel-rpc-timeout", optionalDuration, func(c *Config) *time.Duration { return &c.ChannelRPCTimeout }),
	define("max-inbound-message-body-size", size(1), func(c *Config) *int64 { return &c.MaxInboundMessageBodySize }),
	define("fail-fast", flag, func(c *Config) *bool { return &c.FailFast }),
	define("dynamic", flag, func(c *Config) *bool { return &c.Dynamic }),
	define("publisher-confirm-type", enum("", "none", "simple", "correlated"), func(c *Config) *string { return &c.spring.confirmType }),
	define("publisher-returns", inverse, func(c *Config) *bool { return &c.spring.noReturns }),
	define("listener.type", enum("", "simple", "direct", "stream"), func(c *Config) *string { return &c.spring.listenerType }),
	define("ssl.enabled", flag, func(c *Config) *bool { return &c.SSL.Enabled }),
	define("ssl.bundle", trimmed, func(c *Config) *string { return &c.spring.bundle }),
}

// tlsKeys and tlsFileKeys are under ssl, and read when TLS is on. A bundle supersedes the files.
var tlsKeys = []key[SSL]{
	define("validate-server-certificate", inverse, func(s *SSL) *bool { return &s.SkipCertificateValidation }),
	define("verify-hostname", inverse, func(s *SSL) *bool { return &s.SkipHostnameVerification }),
	define("server-name", trimmed, func(s *SSL) *string { return &s.ServerName }),
	define("algorithm", enum("", "TLS", "SSL", "TLSv1", "TLSv1.1", "TLSv1.2", tls13), func(s *SSL) *string { return &s.Algorithm }),
}

var tlsFileKeys = []key[SSL]{
	define("ca-certificate", resource, func(s *SSL) *Resource { return &s.CACertificate }),
	define("certificate", resource, func(s *SSL) *Resource { return &s.Certificate }),
	define("private-key", resource, func(s *SSL) *Resource { return &s.PrivateKey }),
	define("private-key-password", secret, func(s *SSL) *Secret { return &s.PrivateKeyPassword }),
	define("key-store", resource, func(s *SSL) *Resource { return &s.KeyStore }),
	define("key-store-password", secret, func(s *SSL) *Secret { return &s.KeyStorePassword }),
	define("trust-store", resource, func(s *SSL) *Resource { return &s.TrustStore }),
	define("trust-store-password", secret, func(s *SSL) *Secret { return &s.TrustStorePassword }),
}

var resource = parsed(func(s string) (Resource, error) { return Resource(s), nil }).masked().
	shown(func(r Resource) any {
		if r.inline() {
			return Secret(r)
		}
		return string(r)
	})

var templateKeys = []key[Template]{
	define("exchange", shortText, func(t *Template) *string { return &t.Exchange }),
	define("routing-key", shortText, func(t *Template) *string { return &t.RoutingKey }),
	define("default-receive-queue", shortText, func(t *Template) *string { return &t.DefaultReceiveQueue }),
	define("mandatory", flag, func(t *Template) *bool { return &t.Mandatory }),
	define("persistent", flag, func(t *Template) *bool { return &t.Persistent }),
	define("message-ids", flag, func(t *Template) *bool { return &t.MessageIDs }),
	define("send-timeout", positiveDuration, func(t *Template) *time.Duration { return &t.SendTimeout }),
	define("reply-timeout", anyDuration, func(t *Template) *time.Duration { return &t.ReplyTimeout }),
	define("receive-timeout", anyDuration, func(t *Template) *time.Duration { return &t.ReceiveTimeout }),
	define("max-in-flight", integer(1, 1_000_000), func(t *Template) *int { return &t.MaxInFlight }),
	define("max-message-size", size(1), func(t *Template) *int64 { return &t.MaxMessageSize }),
	define("compression", enum(CompressionNone, CompressionGzip, CompressionDeflate), func(t *Template) *Compression { return &t.Compression }),
	define("batch-size", integer(1, 10_000), func(t *Template) *int { return &t.BatchSize }),
}

var listenerKeys = []key[Listener]{
	define("acknowledge-mode", enum(AcknowledgeAuto, AcknowledgeManual, AcknowledgeNone), func(l *Listener) *AcknowledgeMode { return &l.AcknowledgeMode }),
	define("prefetch", countOr("auto", PrefetchAuto, math.MaxInt32), func(l *Listener) *int { return &l.Prefetch }),
	define("max-prefetch-size", size(1), func(l *Listener) *int64 { return &l.MaxPrefetchSize }),
	define("concurrency", integer(1, maxShort), func(l *Listener) *int { return &l.Concurrency }),
	define("max-concurrency", integer(0, maxShort), func(l *Listener) *int { return &l.MaxConcurrency }),
	define("auto-startup", flag, func(l *Listener) *bool { return &l.AutoStartup }),
	define("missing-queues-fatal", flag, func(l *Listener) *bool { return &l.MissingQueuesFatal }),
	define("shutdown-timeout", optionalDuration, func(l *Listener) *time.Duration { return &l.ShutdownTimeout }),
	define("handler-timeout", optionalDuration, func(l *Listener) *time.Duration { return &l.HandlerTimeout }),
	define("stall-timeout", positiveDuration, func(l *Listener) *time.Duration { return &l.StallTimeout }),
	define("idle-event-interval", optionalDuration, func(l *Listener) *time.Duration { return &l.IdleEventInterval }),
	define("rate-limit", rate, func(l *Listener) *float64 { return &l.RateLimit }),
	define("batch-size", integer(1, maxShort), func(l *Listener) *int { return &l.BatchSize }),
	define("batch-timeout", positiveDuration, func(l *Listener) *time.Duration { return &l.BatchTimeout }),
	define("de-batching-enabled", flag, func(l *Listener) *bool { return &l.DeBatchingEnabled }),
	define("exclusive", flag, func(l *Listener) *bool { return &l.Exclusive }),
	define("consumer-priority", integer(math.MinInt32, math.MaxInt32), func(l *Listener) *int { return &l.ConsumerPriority }),
	define("consumer-arguments", arguments, func(l *Listener) *map[string]any { return &l.ConsumerArguments }),
	define("default-requeue-rejected", flag, func(l *Listener) *bool { return &l.DefaultRequeueRejected }),
	define("requeue-delay", optionalDuration, func(l *Listener) *time.Duration { return &l.RequeueDelay }),
	define("max-requeue-delay", optionalDuration, func(l *Listener) *time.Duration { return &l.MaxRequeueDelay }),
	define("max-deliveries", countOr("unlimited", Unlimited, math.MaxInt32), func(l *Listener) *int { return &l.MaxDeliveries }),
	define("recoverer", enum(RecovererPark, RecovererReject), func(l *Listener) *Recoverer { return &l.Recoverer }),
	define("retry.enabled", flag, func(l *Listener) *bool { return &l.Retry.Enabled }),
	define("retry.max-attempts", integer(1, math.MaxInt), func(l *Listener) *int { return &l.Retry.MaxAttempts }),
	define("retry.initial-interval", optionalDuration, func(l *Listener) *time.Duration { return &l.Retry.InitialInterval }),
	define("retry.multiplier", ranged(value.Float, 1, math.MaxFloat64), func(l *Listener) *float64 { return &l.Retry.Multiplier }),
	define("retry.max-interval", optionalDuration, func(l *Listener) *time.Duration { return &l.Retry.MaxInterval }),
	define("retry.delays", listOf(duration(time.Millisecond, time.Millisecond, maxTTL)), func(l *Listener) *[]time.Duration { return &l.Retry.Delays }),
	define("breaker.enabled", flag, func(l *Listener) *bool { return &l.Breaker.Enabled }),
	define("breaker.window", integer(1, maxShort), func(l *Listener) *int { return &l.Breaker.Window }),
	define("breaker.probe-interval", positiveDuration, func(l *Listener) *time.Duration { return &l.Breaker.ProbeInterval }),
}

var namedKey = define("name", nameText, func(n *namedListener) *string { return &n.name })

// maxTTL is the longest time to live that RabbitMQ accepts.
const maxTTL = 10 * 365 * 24 * time.Hour

var exchangeKeys = []key[Exchange]{
	define("name", nameText, func(e *Exchange) *string { return &e.Name }),
	define("type", lowerCase.checked(checkExchangeType), func(e *Exchange) *string { return &e.Type }),
	define("durable", inverse, func(e *Exchange) *bool { return &e.Transient }),
	define("auto-delete", flag, func(e *Exchange) *bool { return &e.AutoDelete }),
	define("internal", flag, func(e *Exchange) *bool { return &e.Internal }),
	define("arguments", arguments, func(e *Exchange) *map[string]any { return &e.Arguments }),
}

var queueKeys = []key[Queue]{
	define("name", nameText, func(q *Queue) *string { return &q.Name }),
	define("type", enum("", Classic, Quorum), func(q *Queue) *QueueType { return &q.Type }),
	define("durable", inverse, func(q *Queue) *bool { return &q.Transient }),
	define("auto-delete", flag, func(q *Queue) *bool { return &q.AutoDelete }),
	define("exclusive", flag, func(q *Queue) *bool { return &q.Exclusive }),
	define("max-priority", integer(0, math.MaxUint8), func(q *Queue) *int { return &q.MaxPriority }),
	define("message-ttl", duration(time.Millisecond, 0, maxTTL), func(q *Queue) *time.Duration { return &q.MessageTTL }),
	define("max-length", integer[int64](0, math.MaxInt64), func(q *Queue) *int64 { return &q.MaxLength }),
	define("max-length-bytes", size(0), func(q *Queue) *int64 { return &q.MaxLengthBytes }),
	define("single-active-consumer", flag, func(q *Queue) *bool { return &q.SingleActiveConsumer }),
	define("partitions", integer(0, math.MaxInt).checked(checkPartitions), func(q *Queue) *int { return &q.Partitions }),
	define("arguments", arguments, func(q *Queue) *map[string]any { return &q.Arguments }),
}

var bindingKeys = []key[Binding]{
	define("exchange", nameText, func(b *Binding) *string { return &b.Exchange }),
	define("key", shortText, func(b *Binding) *string { return &b.Key }),
	define("arguments", arguments, func(b *Binding) *map[string]any { return &b.Arguments }),
}

func checkExchangeType(s string) error {
	if !slices.Contains([]string{"", "direct", "topic", "fanout", "headers"}, s) && !strings.HasPrefix(s, "x-") {
		return fmt.Errorf("must be direct, topic, fanout, headers or a plugin's x- type, not %q", s)
	}
	return checkShort(s)
}

func checkPartitions(n int) error {
	if n < 0 || n == 1 || n > 64 || n&(n-1) != 0 {
		return fmt.Errorf("must be 2, 4, 8, 16, 32 or 64, not %d", n)
	}
	return nil
}

func checkHostPort(s string) error {
	a, err := value.ParseAddress(s)
	if err == nil && (a.Port == 0 || a != value.Address{Host: a.Host, Port: a.Port}) {
		return errors.New("must be host:port")
	}
	return err
}
