// Package faults holds the fault suite, which breaks real brokers, their
// connections and handlers under running applications. It tracks every
// message: each send that returned nil must be handled or parked.
//
// The quick cases run with the other tests. The build tag faults adds the long
// ones, gives the others their full size, and holds them to their time limits.
// TestSoak also needs a duration in SPRINGHARE_SOAK.
package faults
