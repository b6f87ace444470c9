package codec

import (
	"reflect"

	"github.com/springhare/springhare/template/message"
)

// Spring's headers for the types inside a JSON list or map.
const (
	contentTypeIDHeader = "__ContentTypeId__"
	keyTypeIDHeader     = "__KeyTypeId__"
)

var typedType = reflect.TypeFor[message.Typed]()

// setTypeIDs adds the headers that body calls for, unless the sender set its own.
func setTypeIDs(m *message.Message, body any) {
	if _, given := m.Headers[message.TypeIDHeader]; given {
		return
	}
	if typed, ok := body.(message.Typed); ok {
		setHeader(m, message.TypeIDHeader, typed.TypeID())
		return
	}
	t := reflect.TypeOf(body)
	if kind := t.Kind(); kind != reflect.Slice && kind != reflect.Map {
		return
	}
	element := t.Elem()
	if element.Kind() == reflect.Pointer {
		element = element.Elem()
	}
	if !reflect.PointerTo(element).Implements(typedType) {
		return
	}
	setHeader(m, contentTypeIDHeader, reflect.New(element).Interface().(message.Typed).TypeID())
	if t.Kind() == reflect.Slice {
		setHeader(m, message.TypeIDHeader, "java.util.ArrayList")
	} else {
		setHeader(m, message.TypeIDHeader, "java.util.HashMap")
		setHeader(m, keyTypeIDHeader, "java.lang.String")
	}
}

func setHeader(m *message.Message, name string, value any) {
	if m.Headers == nil {
		m.Headers = map[string]any{}
	}
	m.Headers[name] = value
}
