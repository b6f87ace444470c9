package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"time"

	goccy "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	goccyv2 "github.com/goccy/go-json/v2"
	"github.com/google/uuid"

	"github.com/springhare/springhare/template/message"
)

// JSON is the converter for JSON, unless an application replaces it.
var JSON = message.Converter{Marshal: json.Marshal, Unmarshal: unmarshalJSON}

// strict has go-json follow encoding/json, but refuse what the two could read
// differently: a repeated name, a name that fits two fields, and a malformed tag.
var strict = goccyv2.JoinOptions(goccy.DefaultOptionsV1(), jsontext.AllowDuplicateNames(false), goccy.ReportErrorsWithLegacySemantics(false))

// unmarshalJSON gives the result of [json.Unmarshal], mostly from the faster
// go-json. What that refuses is for the standard decoder to read or to refuse.
func unmarshalJSON(data []byte, into any) error {
	if target := reflect.Indirect(reflect.ValueOf(into)); target.CanSet() && target.IsZero() && decodesAlike(target.Type()) {
		if goccyv2.Unmarshal(data, into, strict) == nil {
			return nil
		}
		target.SetZero()
	}
	return json.Unmarshal(data, into)
}

// alike holds the answer of decodesAlike for each type.
var alike sync.Map

// decodesAlike reports whether the two decoders give a type the same values.
func decodesAlike(t reflect.Type) bool {
	answer, known := alike.Load(t)
	if !known {
		answer = plain(t, map[reflect.Type]bool{})
		alike.Store(t, answer)
	}
	return answer == true
}

var (
	// copiers are common types whose methods are known to copy the bytes that they keep.
	copiers = []reflect.Type{reflect.TypeFor[time.Time](), reflect.TypeFor[json.RawMessage](), reflect.TypeFor[uuid.UUID]()}
	// plainTag leaves out the names and options that the two act on differently.
	plainTag = regexp.MustCompile(`^[\w$@.-]*(,omitempty|,omitzero)*$`)
)

// plain reports whether a type is free of what go-json reads differently. It rounds
// a float32 twice, takes a [json.Number] for a string, allows more kinds of map key, and
// reuses the bytes that it gives to a type's own method, which a number or a string cannot keep.
func plain(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || slices.Contains(copiers, t) {
		return true
	}
	seen[t] = true
	if _, streams := reflect.PointerTo(t).MethodByName("UnmarshalJSONFrom"); streams { // each calls only its own kind
		return false
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return !decodesItself(t) && plain(t.Elem(), seen)
	case reflect.Map:
		key := reflect.Zero(t.Key())
		return !decodesItself(t) && !decodesItself(t.Key()) && (key.Kind() == reflect.String || key.CanInt() || key.CanUint()) && plain(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if !plainTag.MatchString(field.Tag.Get("json")) || !plain(field.Type, seen) {
				return false
			}
		}
		return !decodesItself(t)
	default:
		return t.Kind() != reflect.Float32 && t != reflect.TypeFor[json.Number]()
	}
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
