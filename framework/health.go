package framework

import (
	"encoding/json"
	"net/http"

	"github.com/springhare/springhare/internal/link"
	"github.com/springhare/springhare/internal/transport"
	"github.com/springhare/springhare/listener"
)

// Health is a snapshot of an application.
type Health struct {
	// Live is true until the application has stopped. An outage does not end it,
	// since restarting the service would not help.
	Live bool `json:"live"`
	// Ready is true while the application runs, its connections are up and its
	// listeners are healthy, which idle, paused and standby listeners are. So is a
	// stalled one, since its handler may only be slow.
	// With an outbox, which takes work while the broker is away, an outage does not end it.
	Ready       bool               `json:"ready"`
	Connections []ConnectionHealth `json:"connections"`
	Listeners   []listener.Status  `json:"listeners"`
	Outboxes    []OutboxHealth     `json:"outboxes,omitempty"`
	// Delays has the exchanges whose delayed sends the application forwards. They do not count towards Ready.
	Delays []DelayHealth `json:"delays,omitempty"`
}

// DelayHealth is a snapshot of the delayed sends to one exchange.
type DelayHealth struct {
	Exchange string `json:"exchange"`
	// Parked counts those that could not be delivered when due, as of a few seconds ago.
	Parked int `json:"parked"`
	// Problem says why the application cannot forward them, so that they may be some seconds late.
	Problem string `json:"problem,omitempty"`
}

// ConnectionHealth is a snapshot of a connection.
type ConnectionHealth struct {
	// Role is "publishing", "consuming", or "raw" for that of WithChannel.
	Role  string          `json:"role"`
	State ConnectionState `json:"state"`
	// Address is the broker's, while connected.
	Address    string `json:"address,omitempty"`
	Reconnects int    `json:"reconnects"`
	// Stalls counts the channels that were replaced because their confirms had stopped.
	Stalls int `json:"stalls,omitempty"`
	// LastError is the latest failure, which stays after a recovery.
	LastError string `json:"lastError,omitempty"`
}

// ConnectionState is what a connection is doing.
type ConnectionState string

// The states of a connection.
const (
	Connecting   ConnectionState = "connecting" // it has never been up
	Up           ConnectionState = "up"
	Blocked      ConnectionState = "blocked" // the broker is short of memory or disk
	Reconnecting ConnectionState = "reconnecting"
	Closed       ConnectionState = "closed"
)

// Health returns a snapshot. It asks nothing of the broker.
func (a *App) Health() Health {
	phase := a.phase.Load()
	h := Health{Live: phase != stopped, Ready: phase == running, Listeners: a.listeners.Status()}
	h.Outboxes = a.outboxHealth()
	for _, status := range a.transport.Connections() {
		c := ConnectionHealth{Role: status.Role, State: stateOf(status), Address: status.Address, Reconnects: max(status.Connects-1, 0)}
		c.Stalls = status.Stalls
		if status.Err != nil {
			c.LastError = status.Err.Error()
		}
		h.Connections = append(h.Connections, c)
		h.Ready = h.Ready && c.State == Up
	}
	for _, l := range h.Listeners {
		h.Ready = h.Ready && (l.Problem == "" || l.State == listener.Stalled)
	}
	if forwarding, ok := a.transport.(transport.Forwarding); ok {
		for _, status := range forwarding.Delays() {
			d := DelayHealth{Exchange: status.Exchange, Parked: status.Parked}
			if status.Err != nil {
				d.Problem = status.Err.Error()
			}
			h.Delays = append(h.Delays, d)
		}
	}
	h.Ready = h.Ready || phase == running && h.outlastsOutage()
	return h
}

func stateOf(s link.Status) ConnectionState {
	switch {
	case s.Closed:
		return Closed
	case s.Blocked:
		return Blocked
	case s.Address != "":
		return Up
	case s.Connects > 0:
		return Reconnecting
	}
	return Connecting
}

// Liveness serves [Health] as JSON, with status 200 while Live and else 503.
func (a *App) Liveness() http.Handler { return a.probe(func(h Health) bool { return h.Live }) }

// Readiness serves [Health] as JSON, with status 200 while Ready and else 503.
func (a *App) Readiness() http.Handler { return a.probe(func(h Health) bool { return h.Ready }) }

func (a *App) probe(passes func(Health) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		h := a.Health()
		w.Header().Set("Content-Type", "application/json")
		if !passes(h) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(h) // only the client can fail this
	})
}
