// Package friend lets this module's packages call functions of a public package
// that applications cannot call.
//
// The public package makes them methods of an unexported type A, and embeds
// [Access] of A, under an unexported alias, in one of its public types.
package friend

// Access marks the type that embeds it as the way to the methods of A. It takes no memory.
type Access[A any] struct{}

func (Access[A]) functions() (a A) { return a }

// Of returns the functions that go with the public type T:
//
//	friend.Of[template.Template]().New(shared, middleware)
func Of[T interface{ functions() A }, A any]() (a A) { return a }
