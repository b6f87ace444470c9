package wire

import (
	"bytes"
	"encoding"
	"fmt"
	"math"
	"reflect"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A consumer's connection dies on a table beyond what its client can read.
// These limits leave room for what the broker and parking add.
const (
	maxDepth    = 16
	maxElements = 8000
)

// Table returns a deep copy of values in the types that AMQP carries without
// loss. Durations become milliseconds.
func Table(values map[string]any) (amqp.Table, error) {
	if len(values) == 0 {
		return nil, nil
	}
	return table(reflect.ValueOf(values), 0)
}

func table(values reflect.Value, depth int) (amqp.Table, error) {
	if values.Len() > maxElements {
		return nil, fmt.Errorf("%d entries, and the limit is %d", values.Len(), maxElements)
	}
	t := make(amqp.Table, values.Len())
	for entry := values.MapRange(); entry.Next(); {
		key := entry.Key().String()
		if err := CheckLength("name", key); err != nil {
			return nil, err
		}
		value, err := field(entry.Value().Interface(), depth+1)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", key, err)
		}
		t[key] = value
	}
	return t, nil
}

func field(value any, depth int) (any, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("nested more than %d deep", maxDepth)
	}
	switch v := value.(type) {
	case nil, string, bool, int8, int16, int32, int64, uint8, amqp.Decimal:
		return v, nil
	case float32, float64:
		return v, checkField(v)
	case []byte:
		return bytes.Clone(v), nil
	case time.Time:
		return time.Unix(v.Unix(), 0), nil
	case time.Duration:
		return v.Milliseconds(), nil
	}

	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, nil
	}
	if marshaler, ok := value.(encoding.TextMarshaler); ok {
		text, err := marshaler.MarshalText()
		return string(text), err
	}
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		return field(v.Elem().Interface(), depth+1)
	case kind == reflect.String:
		return v.String(), nil
	case kind == reflect.Bool:
		return v.Bool(), nil
	case v.CanInt():
		return v.Int(), nil
	case v.CanUint():
		if v.Uint() > math.MaxInt64 {
			return nil, fmt.Errorf("%d does not fit in a signed 64-bit integer", v.Uint())
		}
		return int64(v.Uint()), nil
	case v.CanFloat():
		return field(v.Float(), depth)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return table(v, depth)
	case kind == reflect.Slice || kind == reflect.Array:
		return array(v, depth)
	}
	return nil, fmt.Errorf("AMQP cannot carry a %T", value)
}

func array(values reflect.Value, depth int) ([]any, error) {
	if values.Len() > maxElements {
		return nil, fmt.Errorf("%d elements, and the limit is %d", values.Len(), maxElements)
	}
	items := make([]any, values.Len())
	for i := range items {
		var err error
		if items[i], err = field(values.Index(i).Interface(), depth+1); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Int reads a header or argument that may be any of AMQP's integers.
func Int(value any) (int64, bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int(), true
	case v.CanUint():
		return int64(min(v.Uint(), math.MaxInt64)), true
	}
	return 0, false
}

// Text reads a header that may be either of AMQP's strings.
func Text(value any) (string, bool) {
	if raw, ok := value.([]byte); ok {
		return string(raw), true
	}
	text, ok := value.(string)
	return text, ok
}
