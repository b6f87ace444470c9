// Package codec converts between Go values, messages and what the AMQP client carries.
package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/springhare/springhare/internal/wire"
	"github.com/springhare/springhare/template/message"
)

// Codec encodes and decodes bodies, choosing a converter by content type.
type Codec struct {
	converters map[string]message.Converter
	selective  []string // the content types whose converter handles only some values, sorted
	limit      int64
}

// New returns a codec that knows JSON, XML and converters, which are by
// content type and may replace those two. It decodes at most limit bytes.
func New(converters map[string]message.Converter, limit int64) *Codec {
	c := &Codec{converters: builtinConverters(), limit: limit}
	for contentType, converter := range converters {
		mediaType, _ := parseContentType(contentType)
		c.converters[mediaType] = converter
		if converter.Handles != nil {
			c.selective = append(c.selective, mediaType)
		}
	}
	slices.Sort(c.selective)
	return c
}

// Encode sets the message's body, and its content type if it has none. Bytes go
// as they are and uncopied, a string as text, nil as an empty body, and anything else through
// the converter for the content type, which is JSON unless the message says otherwise.
func (c *Codec) Encode(body any, m *message.Message) (err error) {
	switch v := body.(type) {
	case nil:
		m.Raw = nil
		return nil
	case []byte:
		m.Raw, m.ContentType = v, cmp.Or(m.ContentType, message.Bytes)
		return nil
	case string:
		m.Raw, m.ContentType = []byte(v), cmp.Or(m.ContentType, message.Text)
	default:
		if m.ContentType == "" {
			m.ContentType = c.defaultType(body)
		}
		if m.Raw, err = c.marshal(body, m); err != nil {
			return fmt.Errorf("encode %T: %w", body, err)
		}
	}
	if compression, _ := wire.SplitEncoding(m.ContentEncoding); compression != "" {
		return fmt.Errorf("the content encoding %q is for bytes that are compressed already; to compress, set template.compression", m.ContentEncoding)
	}
	mediaType, declared := parseContentType(m.ContentType)
	name := cmp.Or(charsetName(m.ContentEncoding), charsetName(declared))
	charset, err := lookUpCharset(name)
	if _, text := body.(string); charset != nil && (text || !isBinary(c.format(mediaType, body))) {
		m.ContentEncoding = name // the only place where Spring looks for it
		m.Raw, err = charset.NewEncoder().Bytes(m.Raw)
	}
	return err
}

func (c *Codec) marshal(body any, m *message.Message) ([]byte, error) {
	mediaType, _ := parseContentType(m.ContentType)
	converter, err := c.converter(c.format(mediaType, body), body)
	if err != nil {
		return nil, err
	}
	if v := reflect.ValueOf(body); v.Kind() != reflect.Pointer || !v.IsNil() {
		setTypeIDs(m, body)
	}
	return converter.Marshal(body)
}

// Decode fills into, a pointer, from the message's body. A []byte gets the bytes
// that the sender gave its template, a string gets the text, and anything else
// goes through the converter for its content type. Every error is an [message.ErrUndecodable].
func (c *Codec) Decode(m *message.Message, into any) error {
	_, err := c.DecodeSized(m, into)
	return err
}

// DecodeSized is Decode that also returns the size of the body once inflated.
func (c *Codec) DecodeSized(m *message.Message, into any) (size int, err error) {
	if v := reflect.ValueOf(into); v.Kind() != reflect.Pointer || v.IsNil() {
		return 0, fmt.Errorf("%w into a %T, which points to nothing", message.ErrUndecodable, into)
	}
	if size, err = c.decode(m, into); err != nil {
		return 0, fmt.Errorf("%w as %s: %w", message.ErrUndecodable, reflect.TypeOf(into).Elem(), err)
	}
	return size, nil
}

func (c *Codec) decode(m *message.Message, into any) (size int, err error) {
	if raw, ok := into.(*[]byte); ok {
		var added string // by a template, as opposed to the application
		if m.Headers[wire.HeaderAutoDecompress] == true {
			added = m.ContentEncoding
		}
		*raw, _, err = wire.Inflate(m.Raw, added, c.limit)
		return len(*raw), err
	}
	data, charset, err := unwrap(m, c.limit)
	if err != nil {
		return 0, err
	}
	return len(data), c.convert(m, data, charset, into)
}

// convert decodes data, which is the body of m with its wrapping taken off.
func (c *Codec) convert(m *message.Message, data []byte, charset string, into any) (err error) {
	mediaType, declared := parseContentType(m.ContentType)
	if _, custom := c.converters[javaType]; !custom && (mediaType == javaType || bytes.HasPrefix(data, []byte("\xac\xed\x00\x05"))) {
		return errJavaSerialized
	}
	isXML, isJSON := strings.HasSuffix(mediaType, "xml"), strings.HasSuffix(mediaType, "json")
	if charset = cmp.Or(charset, charsetName(declared)); charset == "" && isXML {
		charset = xmlCharset(data)
	}

	if text, ok := into.(*string); ok {
		if data, err = toUTF8(data, charset); err != nil {
			return err
		}
		if (isXML || isJSON) && bytes.IndexByte(bytes.TrimRight(data, "\x00"), 0) >= 0 {
			return errors.New("the body has NUL, which JSON and XML cannot: if it is UTF-16, the sender must name that or write a byte order mark")
		}
		// Spring's JSON converter sends a string in quotes.
		if !isJSON || !bytes.HasPrefix(data, []byte(`"`)) {
			*text = string(data)
			return nil
		}
		charset = ""
	}
	return c.unmarshal(data, mediaType, charset, reflect.ValueOf(into).Elem())
}

// unmarshal hands a converter a pointer to the value itself, also where body is a pointer.
func (c *Codec) unmarshal(data []byte, mediaType, charset string, body reflect.Value) error {
	target := body.Addr()
	if body.Kind() == reflect.Pointer {
		target = reflect.New(body.Type().Elem())
	}
	format := c.format(mediaType, target.Interface())
	converter, err := c.converter(format, target.Interface())
	if len(data) == 0 && canBeEmpty(body.Type()) && (err != nil || isText(format)) { // In a binary format it may be a value.
		return nil
	}
	if err != nil {
		return err
	}
	if data, err = textFor(format, data, charset); err != nil {
		return err
	}
	if strings.HasSuffix(format, "xml") {
		data, err = dropXMLCharset(data), checkXMLReferences(data)
	} else if _, undecoded := target.Interface().(*json.RawMessage); strings.HasSuffix(format, "json") && !undecoded {
		err = checkJSONEscapes(data)
	}
	if err != nil {
		return err
	}
	if body.Kind() == reflect.Pointer {
		if strings.HasSuffix(format, "json") && string(bytes.TrimSpace(data)) == "null" {
			return nil
		}
		body.Set(target)
	}
	return converter.Unmarshal(data, target.Interface())
}

// canBeEmpty reports whether a type has a value that stands for "no body".
func canBeEmpty(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		return true
	default:
		return t.Size() == 0
	}
}
