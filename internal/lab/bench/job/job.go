// Package job is what the benchmark and its child processes say to each other:
// a line of JSON with a [Job], answered by a line with a [Result].
package job

import "time"

// Kind is a workload.
type Kind string

// The workloads.
const (
	Consume Kind = "consume" // drain a backlog
	Share   Kind = "share"   // drain it with a fast listener and one ten times slower
	Send    Kind = "send"    // each sender waits for each confirm
	Async   Kind = "async"   // one sender keeps InFlight confirms open
	Stream  Kind = "stream"  // Async, with a listener at the other end
	Relay   Kind = "relay"   // Send, with a listener at the other end, at Rate if that is set
	Request Kind = "request" // each sender waits for each reply
	Scale   Kind = "scale"   // the Feature of the scale suite
)

// InFlight is how many confirms an asynchronous sender keeps open. It is Springhare's default.
const InFlight = 4096

// Job is one run of one client.
type Job struct {
	Kind   Kind   `json:"kind"`
	Client string `json:"client"`
	URL    string `json:"url"`
	Queue  string `json:"queue"`
	Count  int    `json:"count"`
	// Size is a body's length in bytes, and Typed makes it an [Order] in JSON.
	Size  int  `json:"size"`
	Typed bool `json:"typed"`

	Senders int `json:"senders"`
	Workers int `json:"workers"`
	// Prefetch is for each worker. 0 is Springhare's auto.
	Prefetch  int  `json:"prefetch"`
	NoAck     bool `json:"noAck"`
	BatchSize int  `json:"batchSize"`
	// Defaults has Spring listen as Boot does when nothing is configured.
	Defaults bool `json:"defaults"`
	// Rate is in messages a second.
	Rate float64 `json:"rate"`

	Feature string `json:"feature"`
	// Profile names a file for a CPU profile.
	Profile string `json:"profile"`
}

// Result is what a child measured of itself. A zero was not measured.
type Result struct {
	// Count is how many distinct messages the child saw through.
	Count   int           `json:"count"`
	Elapsed time.Duration `json:"elapsed"`
	CPU     time.Duration `json:"cpu"`
	Allocs  uint64        `json:"allocs"`
	// PeakHeap includes garbage not yet collected. Resident is the process's peak.
	PeakHeap uint64        `json:"peakHeap"`
	Resident uint64        `json:"resident"`
	P50      time.Duration `json:"p50"`
	P99      time.Duration `json:"p99"`
	// FirstAt is when the first message was handled, in Unix nanoseconds.
	FirstAt int64 `json:"firstAt"`
	// Launch is the time from starting the process until FirstAt. The parent sets it.
	Launch time.Duration `json:"-"`
}
