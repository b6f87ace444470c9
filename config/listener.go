package config

import "time"

// Listener holds the settings of one listener.
type Listener struct {
	AcknowledgeMode AcknowledgeMode
	// Prefetch is the backlog for each worker, or [PrefetchAuto], which is the default.
	Prefetch int
	// MaxPrefetchSize bounds the bytes that [PrefetchAuto] holds.
	MaxPrefetchSize int64
	Concurrency     int
	// MaxConcurrency above Concurrency adds workers while there is a backlog; 0 adds none.
	MaxConcurrency     int
	AutoStartup        bool
	MissingQueuesFatal bool
	ShutdownTimeout    time.Duration
	// HandlerTimeout ends a handler's context; 0 is unlimited.
	HandlerTimeout time.Duration
	// StallTimeout is how long a listener may hold messages and finish none before health says so.
	StallTimeout time.Duration
	// IdleEventInterval is the period of idle events; 0 sends none.
	IdleEventInterval time.Duration
	// RateLimit is in messages a second; 0 is unlimited.
	RateLimit float64

	// BatchSize and BatchTimeout close the batch of a batch listener, whichever comes first.
	BatchSize    int
	BatchTimeout time.Duration
	// DeBatchingEnabled unpacks producer batches.
	DeBatchingEnabled bool

	Exclusive         bool
	ConsumerPriority  int
	ConsumerArguments map[string]any

	DefaultRequeueRejected bool
	// RequeueDelay is the first pause before a requeue. It doubles up to MaxRequeueDelay.
	RequeueDelay    time.Duration
	MaxRequeueDelay time.Duration
	// MaxDeliveries is when a requeued message is parked, or [Unlimited].
	MaxDeliveries int
	Recoverer     Recoverer
	Retry         Retry
	Breaker       Breaker
}

const (
	// PrefetchAuto as a Prefetch lets the window follow handler time and round trip.
	PrefetchAuto = -1
	// Unlimited as MaxDeliveries requeues for ever.
	Unlimited = -1
)

// AcknowledgeMode says who settles a delivery.
type AcknowledgeMode string

// The values of acknowledge-mode.
const (
	AcknowledgeAuto   AcknowledgeMode = "auto"   // the handler's result
	AcknowledgeManual AcknowledgeMode = "manual" // the handler, with Ack or Nack
	AcknowledgeNone   AcknowledgeMode = "none"   // acked before the handler runs
)

// Recoverer says what happens to a message that is given up on.
type Recoverer string

// The values of recoverer.
const (
	RecovererPark   Recoverer = "park"   // copy it to the queue's .dlq
	RecovererReject Recoverer = "reject" // leave it to the queue's dead-letter exchange
)

// Retry holds the two kinds of retry, of which one may be used.
type Retry struct {
	// Enabled calls the handler again in place, MaxAttempts times in all.
	Enabled         bool
	MaxAttempts     int
	InitialInterval time.Duration
	Multiplier      float64
	MaxInterval     time.Duration
	// Delays are waits in the broker, one before each further attempt.
	Delays []time.Duration
}

// Breaker pauses a listener while most of its messages fail.
type Breaker struct {
	Enabled bool
	// Window is how many of the latest calls count. More than half failing opens the breaker.
	Window int
	// ProbeInterval is the pause between the single calls of an open breaker.
	ProbeInterval time.Duration
}
