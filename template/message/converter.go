package message

// The content types that Springhare gives to bodies.
const (
	Text  = "text/plain"
	Bytes = "application/octet-stream"
	JSON  = "application/json"
)

// Converter turns values into the bodies of one content type, and back. Many
// goroutines call it at once.
type Converter struct {
	Marshal func(value any) ([]byte, error)
	// Unmarshal is given a *T, whether the body is a T or a *T. Text comes as
	// UTF-8. It may keep data, but not change it.
	Unmarshal func(data []byte, into any) error
	// Handles, if set, limits the converter to the values that it reports, and
	// makes it their default in place of JSON. It sees what Marshal or Unmarshal would.
	Handles func(value any) bool
}

// TypeIDHeader is Spring's header for the type of a JSON body. It holds a Java
// class name, or an alias that the Spring service maps to one.
const TypeIDHeader = "__TypeId__"

// Typed is a body that names its type for Spring and for listener.Switch.
// Sending one, or a slice or map of them, sets Spring's type-id headers.
type Typed interface {
	// TypeID returns the same for every value of the type, the zero value included.
	TypeID() string
}
