package codec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/springhare/springhare/template/message"
)

func TestNoOtherNameForUTF16ImpliesAByteOrder(t *testing.T) {
	for _, name := range []string{"UCS-2", "ucs2", "ISO-10646-UCS-2", "Unicode", "csUnicode"} {
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			_, err := decode[string](message.Message{ContentEncoding: name, Raw: wide(order, unicode.IgnoreBOM, "Oslo")})
			assert.ErrorContains(t, err, "no byte order mark", name)
			text, err := decode[string](message.Message{ContentEncoding: name, Raw: wide(order, unicode.UseBOM, "Oslo")})
			require.NoError(t, err, name)
			assert.Equal(t, "Oslo", text)
			got, err := decode[city](message.Message{ContentEncoding: name, Raw: wide(order, unicode.IgnoreBOM, `{"name":"Oslo"}`)})
			require.NoError(t, err, name)
			assert.Equal(t, city{"Oslo"}, got)
		}
	}
}

func TestJSONOrXMLInUnnamedUTF16IsNoString(t *testing.T) {
	for contentType, text := range map[string]string{message.JSON: `{"name":"Oslo"}`, "text/xml": declaring("utf-16", "Oslo")} {
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			_, err := decode[string](message.Message{ContentType: contentType, Raw: wide(order, unicode.IgnoreBOM, text)})
			assert.ErrorContains(t, err, "UTF-16")
		}
	}
	for _, m := range []message.Message{{ContentType: message.Text, Raw: []byte("a\x00b")}, {ContentType: "text/xml", Raw: []byte("<a/>\x00")}} {
		text, err := decode[string](m)
		require.NoError(t, err)
		assert.Equal(t, string(m.Raw), text)
	}
}

func TestAMalformedParameterHidesNoCharset(t *testing.T) {
	for _, contentType := range []string{
		"application/soap+xml; charset=utf-16le; action=urn:order", `text/plain; flowed; Charset = "UTF-16LE"`, "text/plain;charset=utf-16le;;",
	} {
		text, err := decode[string](message.Message{ContentType: contentType, Raw: wide(unicode.LittleEndian, unicode.IgnoreBOM, "Oslo")})
		require.NoError(t, err, contentType)
		assert.Equal(t, "Oslo", text, contentType)
	}
}

func TestXMLWithNoElementSaysSo(t *testing.T) {
	_, err := decode[city](message.Message{ContentType: "text/xml", Raw: []byte(`{"name":"Oslo"}`)})
	assert.ErrorContains(t, err, "no XML element")
}
