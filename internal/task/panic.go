package task

import "errors"

// ErrPanicked stands for the result of a call that did not return. Set it before
// the call, so that a deferred function sees it without recovering the panic.
var ErrPanicked = errors.New("panic")
