package codec

import (
	"encoding/xml"
	"errors"
	"strings"

	"github.com/springhare/springhare/template/message"
)

const (
	xmlType  = "application/xml"
	javaType = "application/x-java-serialized-object"
)

var errJavaSerialized = errors.New("the body is a Java-serialized object, which only Java can read: give the sender a JSON message converter")

func builtinConverters() map[string]message.Converter {
	return map[string]message.Converter{
		message.JSON: jsonConverter,
		xmlType:      {Marshal: xml.Marshal, Unmarshal: xml.Unmarshal},
	}
}

// family returns the content type whose converter serves a media type that has
// none of its own. Senders that say little about a body mostly send JSON.
func family(mediaType string) string {
	switch {
	case mediaType == "", mediaType == message.Text, mediaType == message.Bytes, strings.HasSuffix(mediaType, "json"):
		return message.JSON
	case strings.HasSuffix(mediaType, "xml"):
		return xmlType
	}
	return mediaType
}
