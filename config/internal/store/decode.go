package store

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"

	"github.com/springhare/springhare/config/internal/property"
	"github.com/springhare/springhare/config/internal/value"
)

// Decode fills what target points to from the values below prefix. Viper's decoder is
// handed the cursors below each key, and the hook opens them as the target's type asks,
// so that only the values that are bound have their placeholders expanded.
func (s *Store) Decode(prefix property.Path, target any) error {
	if v := reflect.ValueOf(target); v.Kind() != reflect.Pointer || v.IsNil() {
		return fmt.Errorf("binding needs a pointer that is not nil, not %T", target)
	}
	cursors := s.Below(prefix)
	if len(cursors) == 0 {
		return nil
	}
	var errs []error
	hook := mapstructure.DecodeHookFuncValue(func(from, to reflect.Value) (any, error) {
		below, ok := from.Interface().([]Cursor)
		if !ok || to.Kind() == reflect.Pointer && !isScalar(to.Type().Elem()) {
			return from.Interface(), nil
		}
		opened, err := s.open(below, to)
		errs = append(errs, err)
		if err != nil || opened == nil {
			return to.Interface(), nil
		}
		return opened, nil
	})
	v := viper.New()
	v.Set("root", cursors)
	err := v.UnmarshalKey("root", target, viper.DecodeHook(hook))
	return cmp.Or(errors.Join(errs...), err)
}

// open returns nil where the target is to keep its value.
func (s *Store) open(cursors []Cursor, to reflect.Value) (any, error) {
	switch t := to.Type(); {
	case t.Kind() == reflect.Pointer:
		return s.open(cursors, reflect.Zero(t.Elem()))
	case isScalar(t):
		for _, c := range slices.Backward(cursors) {
			if len(c.Rest) == 0 {
				return s.scalar(c, t)
			}
		}
		if c := cursors[0]; !c.FromEnv() {
			return nil, c.Matched().Diagnose(errors.New("must be one value"))
		}
		return nil, nil
	case t.Kind() == reflect.Struct && len(cursors) == 1 && cursors[0].Rest == "" && cursors[0].Text != "" && !cursors[0].FromEnv():
		return nil, cursors[0].Diagnose(fmt.Errorf("is one value, but a %s has no UnmarshalText and takes keys below it", t))
	case t.Kind() == reflect.Struct:
		return fields(cursors, t)
	case t.Kind() == reflect.Map:
		return members(cursors, isScalar(t.Elem())), nil
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		if to.CanSet() {
			to.SetZero() // A list is replaced whole.
		}
		return s.elements(cursors, isScalar(t.Elem()))
	}
	return s.Any(cursors)
}

func isScalar(t reflect.Type) bool {
	k := t.Kind()
	return k == reflect.String || k >= reflect.Bool && k <= reflect.Float64 ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// fields groups cursors by the fields of the last struct in chain, each of which is embedded in the one before.
func fields(cursors []Cursor, chain ...reflect.Type) (map[string]any, error) {
	found := map[string]any{}
	for field := range chain[len(chain)-1].Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("mapstructure"), ",")
		name, t, squash := cmp.Or(name, field.Name), field.Type, options == "squash"
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		var below []Cursor
		for _, c := range cursors {
			if n := c.match(property.Fold(name)); n > 0 && field.IsExported() && !squash && name != "-" {
				below = append(below, c.Skip(n))
			}
		}
		if len(below) > 0 {
			found[name] = below
		} else if (field.Anonymous || squash) && name != "-" && t.Kind() == reflect.Struct && !slices.Contains(chain, t) {
			switch promoted, err := fields(cursors, append(chain, t)...); {
			case err != nil:
				return nil, err
			case squash:
				maps.Copy(found, promoted)
			case len(promoted) > 0 && !field.IsExported():
				return nil, fmt.Errorf(`%s cannot be filled in %s; export it, or embed it by value with mapstructure:",squash"`, t, chain[len(chain)-1])
			case len(promoted) > 0:
				found[name] = promoted
			}
		}
	}
	return found, nil
}

// match measures the segments that spell a folded name: one, or several words of a variable.
func (c Cursor) match(name string) int {
	for rest := c.Rest; rest.Head() != "" && (rest == c.Rest || c.FromEnv()); rest = rest.Tail() {
		var ok bool
		if name, ok = strings.CutPrefix(name, property.Fold(rest.Name())); !ok {
			break
		} else if name == "" {
			return len(c.Rest) - len(rest.Tail())
		}
	}
	return 0
}

// members keys a map as typed. Where its values are plain, a key takes the rest of the path.
func members(cursors []Cursor, plain bool) map[string][]Cursor {
	found, typed := map[string][]Cursor{}, map[string]string{}
	for _, c := range cursors {
		if c.Rest == "" {
			continue
		}
		name, n := c.Rest.Name(), len(c.Rest.First())
		if plain && n < len(c.Rest) {
			name, n = c.Rest.String(), len(c.Rest)
		}
		if c.FromEnv() {
			name = cmp.Or(typed[property.Fold(name)], name)
		}
		typed[property.Fold(name)] = name
		found[name] = append(found[name], c.Skip(n))
	}
	return found
}

func (s *Store) elements(cursors []Cursor, plain bool) ([][]Cursor, error) {
	elements := [][]Cursor{} // An empty list is not a nil one.
	if !plain {
		entries, _ := Entries(cursors)
		return append(elements, entries...), nil
	}
	items, err := s.Values(cursors)
	for _, item := range items {
		elements = append(elements, []Cursor{{Property: item}})
	}
	return elements, err
}

func (s *Store) scalar(c Cursor, t reflect.Type) (v any, err error) {
	text, err := s.Text(c.Property)
	if t.Kind() != reflect.String {
		text = strings.TrimSpace(text)
	}
	if err == nil && (text != "" || t.Kind() == reflect.String) {
		v, err = convert(text, t)
	}
	if err != nil {
		return nil, c.Diagnose(err)
	}
	return v, nil
}

// convert keeps the text out of its errors, since any value may be a secret.
func convert(text string, t reflect.Type) (v any, err error) {
	v, target := text, reflect.New(t)
	switch custom, isCustom := target.Interface().(encoding.TextUnmarshaler); {
	case isCustom:
		err = custom.UnmarshalText([]byte(text))
		v = target.Elem().Interface()
	case t == reflect.TypeFor[time.Duration]():
		return value.Duration(text, time.Millisecond)
	case t.Kind() == reflect.Bool:
		return value.Bool(text)
	case target.Elem().CanInt():
		v, err = strconv.ParseInt(text, 10, t.Bits())
	case target.Elem().CanUint():
		v, err = strconv.ParseUint(text, 10, t.Bits())
	case target.Elem().CanFloat():
		v, err = strconv.ParseFloat(text, t.Bits())
	}
	if err != nil {
		return nil, fmt.Errorf("is not a valid %s", t)
	}
	return v, nil
}
