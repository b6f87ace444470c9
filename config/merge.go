package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
)

// MergeQueue unites two entries with one name; see [mergeEntries].
func (internals) MergeQueue(earlier, later Queue) (Queue, error) {
	return mergeEntries(earlier.Name, earlier, later, Queue{Name: earlier.Name}, func(q *Queue) *[]Binding { return &q.Bindings })
}

// MergeExchange unites two entries with one name; see [mergeEntries].
func (internals) MergeExchange(earlier, later Exchange) (Exchange, error) {
	bare := Exchange{Name: earlier.Name}
	if cmp.Or(earlier.Type, "direct") == cmp.Or(later.Type, "direct") {
		earlier.Type = cmp.Or(earlier.Type, later.Type)
		later.Type, bare.Type = earlier.Type, earlier.Type
	}
	return mergeEntries(earlier.Name, earlier, later, bare, func(e *Exchange) *[]Binding { return &e.Bindings })
}

// mergeEntries unites the bindings of two entries. Their other settings must be
// the same, unless one of them is bare: a name and nothing else.
func mergeEntries[T any](name string, earlier, later, bare T, bindings func(*T) *[]Binding) (T, error) {
	united := slices.Clone(*bindings(&earlier))
	for _, b := range *bindings(&later) {
		if !slices.ContainsFunc(united, func(have Binding) bool { return reflect.DeepEqual(have, b) }) {
			united = append(united, b)
		}
	}
	*bindings(&earlier), *bindings(&later) = nil, nil
	switch {
	case reflect.DeepEqual(earlier, bare):
		earlier = later
	case !reflect.DeepEqual(later, bare) && !reflect.DeepEqual(later, earlier):
		return earlier, fmt.Errorf("%q is listed twice with different settings", name)
	}
	*bindings(&earlier) = united
	return earlier, nil
}
