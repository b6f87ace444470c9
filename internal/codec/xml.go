package codec

import (
	"bytes"
	"encoding"
	"encoding/xml"
	"errors"
	"io"
	"reflect"
)

// encoding/xml writes a list as one root for each item, and reads only the first root, with no error.
var errXMLList = errors.New("an XML document has one root, so a list needs a struct around it")

func marshalXML(value any) ([]byte, error) {
	if isPlainList[xml.Marshaler, encoding.TextMarshaler](value) {
		return nil, errXMLList
	}
	return xml.Marshal(value)
}

func unmarshalXML(data []byte, into any) error {
	if isPlainList[xml.Unmarshaler, encoding.TextUnmarshaler](into) {
		return errXMLList
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(into); errors.Is(err, io.EOF) {
		return errors.New("the body has no XML element")
	} else if err != nil {
		return err
	}
	if decoder.Decode(new(struct{})) == nil { // a second root
		return errXMLList
	}
	return nil
}

// isPlainList reports whether value is or points to a list, other than of bytes, and implements neither interface.
func isPlainList[XML, Text any](value any) bool {
	_, ownXML := value.(XML)
	if _, ownText := value.(Text); ownXML || ownText {
		return false
	}
	v := reflect.Indirect(reflect.ValueOf(value))
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Array) && v.Type().Elem().Kind() != reflect.Uint8
}
