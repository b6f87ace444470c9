// Package protobuf lets a service send and receive protocol buffers. Services
// that do not import it link no protobuf code.
package protobuf

import (
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/springhare/springhare/framework"
	"github.com/springhare/springhare/framework/internal/assembly"
	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/template/message"
)

// ContentType is the content type in which a [proto.Message] is sent.
const ContentType = "application/protobuf"

// Option makes a [proto.Message] travel in the binary format, unless its
// content type is JSON, which then means protobuf's own JSON mapping. Bodies of
// other types are not affected.
func Option() framework.Option {
	return func(p *assembly.Plan) {
		for _, contentType := range []string{ContentType, "application/x-protobuf", "application/vnd.google.protobuf"} {
			p.Converters[contentType] = binary
		}
		others, replaced := p.Converters[message.JSON]
		if !replaced {
			others = codec.JSON
		}
		p.Converters[message.JSON] = jsonBeside(others)
	}
}

var binary = message.Converter{
	Marshal:   func(value any) ([]byte, error) { return proto.Marshal(value.(proto.Message)) },
	Unmarshal: func(data []byte, into any) error { return proto.Unmarshal(data, into.(proto.Message)) },
	Handles: func(value any) bool {
		_, ok := value.(proto.Message)
		return ok
	},
}

// jsonBeside converts protocol buffers to and from JSON, and leaves the rest to others.
func jsonBeside(others message.Converter) message.Converter {
	return message.Converter{
		Marshal: func(value any) ([]byte, error) {
			if m, ok := value.(proto.Message); ok {
				return protojson.Marshal(m)
			}
			return others.Marshal(value)
		},
		Unmarshal: func(data []byte, into any) error {
			if m, ok := into.(proto.Message); ok {
				return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, m)
			}
			return others.Unmarshal(data, into)
		},
	}
}
