// Package generator tests combinations. From a seed it draws a listener's
// settings, what its handler does about each message, and events that strike
// meanwhile. It runs that case on a real broker, and checks seven rules:
//
//  1. Every message ends, handled or parked, after a bounded number of calls.
//  2. Only a failed call spends an attempt.
//  3. One bad message, send or declaration harms only itself.
//  4. A listener holds only what it can soon finish, in time and in bytes.
//  5. The original goes only once its copy is safe.
//  6. Order, once asked for, is never traded away.
//  7. No wait is endless or silent.
//
// A failing case prints the command that repeats it. See docs/development.md.
package generator
