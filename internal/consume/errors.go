package consume

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// Package listener documents these.
var (
	ErrSettled = errors.New("the message is already settled")
	ErrStale   = errors.New("the message's channel has closed")
	ErrUnknown = errors.New("no such listener")
)

var (
	errNacked   = errors.New("the handler called Nack")
	errExited   = errors.New("the function ended its goroutine, as runtime.Goexit and a test's FailNow do")
	errTimedOut = errors.New("the broker took the message back, since its handler outlasted the consumer timeout")
)

// Reject returns an error that parks its message.
func Reject(err error) error { return &instruction{cause: err, action: reject} }

// Requeue returns an error that gives its message back, whatever the retry settings.
func Requeue(err error) error { return &instruction{cause: err, action: requeue} }

// RetryAfter returns an error that sets the wait before the next attempt.
func RetryAfter(err error, wait time.Duration) error {
	return &instruction{cause: err, action: retryAfter, wait: max(wait, 0)}
}

// IsReject reports whether the outermost instruction in err is a [Reject].
func IsReject(err error) bool { return instructionOf(err).action == reject }

// IsRequeue reports whether the outermost instruction in err is a [Requeue].
func IsRequeue(err error) bool { return instructionOf(err).action == requeue }

// instruction is an error that overrides the settings.
type instruction struct {
	cause  error
	action action
	wait   time.Duration
}

type action uint8

const (
	followSettings action = iota
	reject
	requeue
	retryAfter
)

func instructionOf(err error) instruction {
	if i, ok := errors.AsType[*instruction](err); ok {
		return *i
	}
	return instruction{}
}

func (i *instruction) Unwrap() error { return i.cause }

func (i *instruction) Error() string {
	switch {
	case i.cause != nil:
		return i.cause.Error()
	case i.action == reject:
		return "rejected by the handler"
	}
	return "requeued by the handler"
}

// panicked is a panic in the application's code.
type panicked struct {
	value any
	stack []byte
}

func (p *panicked) Error() string { return fmt.Sprint("panic: ", p.value) }

// Protect runs the application's code, and turns a panic into an error.
func Protect(fn func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicked{value: value, stack: debug.Stack()}
		}
	}()
	if err = fn(); err != nil {
		_ = err.Error() // a nil pointer in an error panics here, where that is caught
	}
	return err
}

// protectApart is [Protect] on a goroutine of its own, which the application's code may end.
func protectApart(fn func() error) error {
	err, done := errExited, make(chan struct{})
	go func() {
		defer close(done)
		err = Protect(fn)
	}()
	<-done
	return err
}

// stackOf returns the stack of a panic, and "" for any other error.
func stackOf(err error) string {
	if p, ok := errors.AsType[*panicked](err); ok {
		return string(p.stack)
	}
	return ""
}

// trace returns the stack of a panic, or else all that the error will tell.
func trace(err error) string {
	if stack := stackOf(err); stack != "" {
		return err.Error() + "\n" + stack
	}
	if i, ok := err.(*instruction); ok && i.cause != nil { //nolint:errorlint // only the outermost hides its cause's format
		err = i.cause
	}
	return fmt.Sprintf("%+v", err)
}
