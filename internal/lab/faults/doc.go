// Package faults holds the fault suite, which breaks real brokers and their
// connections under running applications. It keeps a ledger: every send that
// returned nil must be handled or parked.
//
// The quick cases run with the other tests. The long ones have the build tag
// faults, and TestSoak also needs a duration in SPRINGHARE_SOAK.
package faults
