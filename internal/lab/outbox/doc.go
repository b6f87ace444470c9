// Package outbox holds the conformance suite of the outbox and the inbox: one
// set of cases, run on each database through each way of reaching it.
package outbox
