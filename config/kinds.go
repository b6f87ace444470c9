package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/value"
)

const (
	maxShortString = 255            // AMQP's bound on names and keys
	maxShort       = math.MaxUint16 // AMQP's bound on prefetch, channels and heartbeat
)

// shape is how a key's value is written in a file.
type shape int

const (
	word     shape = iota // one value, trimmed; empty means the default
	verbatim              // one value, exactly as typed
	list                  // a list, or comma-separated text
	table                 // a free-form mapping
	entries               // a list of mappings, each with keys of its own
)

// input is a value as written, with its placeholders expanded. Its key's shape
// says which field is set.
type input struct {
	text  string
	items []string
	table map[string]any
}

// kind says how values of one type are read, checked and printed.
type kind[V any] struct {
	shape  shape
	secret bool
	read   func(input) (V, error)
	check  func(V) error
	show   func(V) any
}

func parsed[V any](parse func(string) (V, error)) kind[V] {
	read := func(in input) (V, error) { return parse(in.text) }
	return kind[V]{read: read, check: func(V) error { return nil }, show: func(v V) any { return v }}
}

func (k kind[V]) checked(check func(V) error) kind[V] { k.check = check; return k }
func (k kind[V]) shown(show func(V) any) kind[V]      { k.show = show; return k }
func (k kind[V]) asTyped() kind[V]                    { k.shape = verbatim; return k }
func (k kind[V]) masked() kind[V]                     { k.secret = true; return k }

var (
	flag = parsed(value.Bool)
	// inverse is for a field that negates its key, so that its zero value is the safe one.
	inverse = parsed(func(s string) (bool, error) { b, err := value.Bool(s); return !b, err }).
		shown(func(b bool) any { return !b })

	text      = trimmed.asTyped()
	trimmed   = parsed(func(s string) (string, error) { return s, nil })
	lowerCase = parsed(func(s string) (string, error) { return strings.ToLower(s), nil })
	shortText = text.checked(checkShort)
	nameText  = text.checked(func(s string) error {
		if strings.TrimSpace(s) == "" {
			return errors.New("is required")
		}
		return checkShort(s)
	})
	secret = parsed(func(s string) (Secret, error) { return Secret(s), nil }).asTyped().masked()

	anyDuration      = duration(time.Millisecond, math.MinInt64, math.MaxInt64)
	optionalDuration = duration(time.Millisecond, 0, math.MaxInt64)
	positiveDuration = duration(time.Millisecond, time.Nanosecond, math.MaxInt64)

	arguments = kind[map[string]any]{
		shape: table,
		read:  func(in input) (map[string]any, error) { return in.table, nil },
		check: checkArguments,
		show:  func(m map[string]any) any { return cloneValue(m) },
	}
)

func ranged[N ~int | ~int64 | float64](parse func(string) (N, error), lo, hi N) kind[N] {
	return parsed(parse).checked(func(n N) error { return between(n, lo, hi) })
}

func integer[N int | int64](lo, hi N) kind[N] { return ranged(value.Int[N], lo, hi) }

func size(lo int64) kind[int64] {
	return ranged(value.Size, lo, math.MaxInt64).shown(func(n int64) any { return value.FormatSize(n) })
}

func duration(bare, lo, hi time.Duration) kind[time.Duration] {
	return ranged(func(s string) (time.Duration, error) { return value.Duration(s, bare) }, lo, hi).
		shown(func(d time.Duration) any { return d.String() })
}

func between[N ~int | ~int64 | float64](n, lo, hi N) error {
	switch {
	case n <= 0 && lo == 1:
		return fmt.Errorf("must be positive, not %v", n)
	case cmp.Less(n, lo): // as NaN is
		return fmt.Errorf("must be at least %v, not %v", lo, n)
	case n > hi:
		return fmt.Errorf("must be at most %v, not %v", hi, n)
	}
	return nil
}

// countOr is a count from 1 to hi, or a keyword that stands for special.
func countOr(keyword string, special, hi int) kind[int] {
	return parsed(func(s string) (int, error) {
		if strings.EqualFold(s, keyword) {
			return special, nil
		}
		if n, err := value.Int[int](s); err == nil && n >= 0 {
			return n, nil
		}
		return 0, fmt.Errorf("must be a positive whole number or %s", keyword)
	}).checked(func(n int) error {
		if n == special {
			return nil
		}
		return between(n, 1, hi)
	}).shown(func(n int) any {
		if n == special {
			return keyword
		}
		return n
	})
}

// enum ignores case and punctuation. An empty value among values makes the key optional.
func enum[E ~string](values ...E) kind[E] {
	names := slices.DeleteFunc(each(values, func(e E) string { return string(e) }), func(name string) bool { return name == "" })
	errChoice := fmt.Errorf("must be one of %s", strings.Join(names, ", "))
	return parsed(func(s string) (E, error) {
		if i := slices.IndexFunc(names, func(name string) bool { return property.Fold(name) == property.Fold(s) }); i >= 0 {
			return E(names[i]), nil
		}
		return "", errChoice
	}).checked(func(e E) error {
		if !slices.Contains(values, e) {
			return fmt.Errorf("%w, not %q", errChoice, e)
		}
		return nil
	}).shown(func(e E) any { return string(e) })
}

func listOf[V any](item kind[V]) kind[[]V] {
	return kind[[]V]{
		shape: list,
		read: func(in input) ([]V, error) {
			var values []V
			for i, s := range in.items {
				v, err := item.read(input{text: s})
				if err != nil {
					return nil, fmt.Errorf("item %d %w", i+1, err)
				}
				values = append(values, v)
			}
			return values, nil
		},
		check: func(values []V) error {
			for i, v := range values {
				if err := item.check(v); err != nil {
					return fmt.Errorf("item %d %w", i+1, err)
				}
			}
			return nil
		},
		show: func(values []V) any { return each(values, func(v V) string { return fmt.Sprint(v) }) },
	}
}

var rate = ranged(value.Rate, 0, math.MaxFloat64).shown(func(f float64) any { return strconv.FormatFloat(f, 'f', -1, 64) + "/s" })

func checkShort(s string) error {
	if len(s) > maxShortString {
		return fmt.Errorf("must be at most %d bytes, not %d", maxShortString, len(s))
	}
	if !utf8.ValidString(s) {
		return errors.New("must be valid UTF-8")
	}
	return nil
}

func checkArguments(args map[string]any) error {
	for name, v := range args {
		nested, _ := v.(map[string]any)
		if err := checkShort(name); err != nil {
			return fmt.Errorf("a name %w", err)
		} else if err := checkArguments(nested); err != nil {
			return err
		}
	}
	return nil
}

// cloneValue copies a value of an arguments table, with everything in it.
func cloneValue(v any) any {
	switch v := v.(type) {
	case map[string]any:
		clone := make(map[string]any, len(v))
		for name, member := range v {
			clone[name] = cloneValue(member)
		}
		return clone
	case []any:
		return each(v, cloneValue)
	case []byte:
		return slices.Clone(v)
	case []string:
		return slices.Clone(v)
	}
	return v
}

// each returns what f makes of each item.
func each[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}
