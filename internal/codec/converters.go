package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/springhare/springhare/template/message"
)

const (
	xmlType  = "application/xml"
	javaType = "application/x-java-serialized-object"
)

var errJavaSerialized = errors.New("the body is a Java-serialized object, which only Java can read: give the sender a JSON message converter")

// JSON is the converter for JSON, unless an application replaces it.
var JSON = message.Converter{Marshal: json.Marshal, Unmarshal: json.Unmarshal}

func builtinConverters() map[string]message.Converter {
	return map[string]message.Converter{message.JSON: JSON, xmlType: {Marshal: marshalXML, Unmarshal: unmarshalXML}}
}

// Untyped reports whether a content type says nothing of a body's format.
func Untyped(contentType string) bool {
	mediaType, _ := parseContentType(contentType)
	return mediaType == "" || mediaType == message.Text || mediaType == message.Bytes
}

// defaultType returns the content type for a value whose message names none.
func (c *Codec) defaultType(value any) string {
	for _, mediaType := range c.selective {
		if c.converters[mediaType].Handles(value) {
			return mediaType
		}
	}
	return message.JSON
}

// format returns the content type whose converter serves a media type and a value.
func (c *Codec) format(mediaType string, value any) string {
	_, registered := c.converters[mediaType]
	switch {
	case registered:
		return mediaType
	case mediaType == message.Text, strings.HasSuffix(mediaType, "json"):
		return message.JSON
	case Untyped(mediaType):
		return c.defaultType(value)
	case strings.HasSuffix(mediaType, "xml"):
		return xmlType
	}
	return mediaType
}

func (c *Codec) converter(format string, value any) (message.Converter, error) {
	converter, ok := c.converters[format]
	if !ok {
		return converter, fmt.Errorf("no converter for the content type %q", format)
	}
	if converter.Handles != nil && !converter.Handles(value) {
		return converter, fmt.Errorf("the converter for %q does not handle a %T", format, value)
	}
	return converter, nil
}

// ReplyType returns the content type in which to answer a request of that
// content type with body, or "" where the body's own default applies.
func (c *Codec) ReplyType(requestType string, body any) string {
	switch body.(type) {
	case nil, []byte, string:
		return ""
	}
	mediaType, _ := parseContentType(requestType)
	if _, err := c.converter(c.format(mediaType, body), body); err != nil || Untyped(mediaType) {
		return ""
	}
	return mediaType
}

func isText(format string) bool {
	return strings.HasPrefix(format, "text/") || strings.HasSuffix(format, "json") || strings.HasSuffix(format, "xml")
}

// isBinary reports whether a format is known not to be text, whatever charset its message names.
func isBinary(format string) bool {
	return slices.ContainsFunc([]string{"protobuf", "msgpack", "cbor", "avro"}, func(name string) bool { return strings.HasSuffix(format, name) })
}

// parseContentType does without mime.ParseMediaType, which drops the charset if any other parameter is malformed.
func parseContentType(contentType string) (mediaType, charset string) {
	mediaType, parameters, _ := strings.Cut(contentType, ";")
	for parameter := range strings.SplitSeq(parameters, ";") {
		if name, value, _ := strings.Cut(parameter, "="); strings.EqualFold(strings.TrimSpace(name), "charset") {
			charset = strings.Trim(value, "\" \t")
		}
	}
	return strings.ToLower(strings.TrimSpace(mediaType)), charset
}
