package codec_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/springhare/springhare/internal/codec"
	"github.com/springhare/springhare/template/message"
)

type city struct {
	Name string `json:"name" xml:"name"`
}

func (city) TypeID() string { return "geo.City" }

func squeeze[W io.WriteCloser](open func(io.Writer) W, text string) []byte {
	var out bytes.Buffer
	w := open(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.Bytes()
}

func wide(order unicode.Endianness, mark unicode.BOMPolicy, text string) []byte {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().Bytes([]byte(text))
	return encoded
}

func declaring(charset, name string) string {
	return `<?xml version="1.0" encoding="` + charset + `"?><city><name>` + name + "</name></city>"
}

func decode[T any](m message.Message) (T, error) {
	var into T
	err := codec.New(nil, 1000).Decode(&m, &into)
	return into, err
}

func TestOneValueInEveryWrapping(t *testing.T) {
	const plain, latin = `{"name":"Köln","extra":1}`, "{\"name\":\"K\xf6ln\"}"
	for name, m := range map[string]message.Message{
		"no type":                     {Raw: []byte(plain)},
		"JSON":                        {ContentType: "Application/JSON", ContentEncoding: "UTF-8", Raw: []byte(plain)},
		"a JSON dialect":              {ContentType: "application/vnd.geo+json", Raw: []byte(plain)},
		"text":                        {ContentType: "text/plain", Raw: []byte(plain)},
		"octets":                      {ContentType: "application/octet-stream", Raw: []byte(plain)},
		"XML":                         {ContentType: "text/xml", Raw: []byte("<city><name>Köln</name></city>")},
		"encoding":                    {ContentEncoding: "ISO-8859-1", Raw: []byte(latin)},
		"parameter":                   {ContentType: "application/json; charset=windows-1252", Raw: []byte(latin)},
		"a mark":                      {Raw: []byte("\uFEFF" + plain)},
		"a mark and a name":           {ContentEncoding: "utf-8-sig", Raw: []byte("\uFEFF" + plain)},
		"UTF-16 by its mark":          {Raw: wide(unicode.BigEndian, unicode.UseBOM, plain)},
		"UTF-16 from Java":            {ContentEncoding: "UTF-16", Raw: wide(unicode.BigEndian, unicode.UseBOM, plain)},
		"UTF-16BE":                    {ContentEncoding: "UTF-16BE", Raw: wide(unicode.BigEndian, unicode.IgnoreBOM, plain)},
		"Node's utf16le":              {ContentEncoding: "utf16le", Raw: wide(unicode.LittleEndian, unicode.IgnoreBOM, plain)},
		"ascii":                       {ContentEncoding: "ascii", Raw: []byte(plain)},
		"Python's name":               {ContentEncoding: "latin_1", Raw: []byte(latin)},
		"Java's name":                 {ContentEncoding: "ISO8859_1", Raw: []byte(latin)},
		"a code page":                 {ContentEncoding: "Cp1252", Raw: []byte(latin)},
		"binary, parameter":           {ContentType: "application/json;charset=latin1", ContentEncoding: "binary", Raw: []byte(latin)},
		"XML in Latin-1":              {ContentType: "text/xml", Raw: []byte(declaring("ISO-8859-1", "K\xf6ln"))},
		"XML, named twice":            {ContentType: "text/xml", ContentEncoding: "ISO-8859-1", Raw: []byte(declaring("ISO-8859-1", "K\xf6ln"))},
		"XML in UTF-16":               {ContentType: "application/xml", Raw: wide(unicode.LittleEndian, unicode.UseBOM, declaring("utf-16", "Köln"))},
		"XML of a StringWriter":       {ContentType: "application/xml", Raw: []byte(declaring("utf-16", "Köln"))},
		"kombu":                       {ContentEncoding: "utf-8", Headers: map[string]any{"compression": "application/x-gzip"}, Raw: squeeze(zlib.NewWriter, plain)},
		"a header of the application": {Headers: map[string]any{"compression": "lossy"}, Raw: []byte(plain)},
		"AMQP 1.0, short":             {Type: "amqp-1.0", Raw: []byte("\x00\x53\x77\xa1\x1a" + plain)},
		"AMQP 1.0, long":              {Type: "amqp-1.0", Raw: []byte("\x00\x53\x77\xb0\x00\x00\x00\x1a" + plain)},
		"gzip":                        {ContentEncoding: "gzip", Raw: squeeze(gzip.NewWriter, plain)},
		"gzip, comma":                 {ContentEncoding: "gzip, ISO-8859-1", Raw: squeeze(gzip.NewWriter, latin)},
		"deflate, colon":              {ContentEncoding: "deflate:UTF-8", Raw: squeeze(zlib.NewWriter, plain)},
	} {
		for range 2 { // the second time with pooled readers
			got, err := decode[city](m)
			require.NoError(t, err, name)
			assert.Equal(t, city{"Köln"}, got, name)
		}
		text, err := decode[string](m)
		require.NoError(t, err, name)
		assert.Regexp(t, `^[{<].*Köln.*[}>]$`, text, name)
		raw, err := decode[[]byte](m)
		require.NoError(t, err, name)
		assert.Equal(t, m.Raw, raw, name)
	}
}

func TestBytesComeBackAsTheyWereGivenToATemplate(t *testing.T) {
	got, err := decode[[]byte](message.Message{
		ContentEncoding: "gzip", Headers: map[string]any{"springAutoDecompress": true}, Raw: squeeze(gzip.NewWriter, "\x00\xff"),
	})
	require.NoError(t, err)
	assert.Equal(t, []byte{0, 255}, got)
}

func TestTextAndEmptyBodies(t *testing.T) {
	for want, m := range map[string]message.Message{
		`"quoted"`: {ContentType: "text/plain", Raw: []byte(`"quoted"`)},
		"unquoted": {ContentType: "application/json", Raw: []byte(`"unquoted"`)},
		`{"a":1}`:  {ContentType: "application/json", Raw: []byte(`{"a":1}`)},
		"":         {},
	} {
		got, err := decode[string](m)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	pointer, err := decode[*city](message.Message{})
	require.NoError(t, err)
	assert.Nil(t, pointer)
	pointer, err = decode[*city](message.Message{Raw: []byte("null\n")})
	require.NoError(t, err)
	assert.Nil(t, pointer)
	_, err = decode[struct{}](message.Message{})
	assert.NoError(t, err)
}

func TestUndecodableBodiesSayWhy(t *testing.T) {
	for want, m := range map[string]message.Message{
		"as codec_test.city":   {},
		"Java-serialized":      {Raw: []byte("\xac\xed\x00\x05sr")},
		`"image/png"`:          {ContentType: "image/png", Raw: []byte("{}")},
		`"br"`:                 {ContentEncoding: "br", Raw: []byte("{}")},
		"not valid gzip":       {ContentEncoding: "gzip", Raw: []byte("{}")},
		"not valid deflate":    {ContentEncoding: "deflate", Raw: []byte("{}")},
		"more than 1000 bytes": {ContentEncoding: "gzip", Raw: squeeze(gzip.NewWriter, string(make([]byte, 500_000)))},
	} {
		_, err := decode[city](m)
		assert.ErrorIs(t, err, message.ErrUndecodable)
		assert.ErrorContains(t, err, want)
	}
}

func TestNoHandlerGetsMangledText(t *testing.T) {
	for want, m := range map[string]message.Message{
		"not valid UTF-8":     {Raw: []byte("{\"name\":\"K\xf6ln\"}")},
		"not valid utf8":      {ContentEncoding: "utf8", Raw: []byte("\uFEFF{\"name\":\"K\xf6ln\"}")},
		"not valid ascii":     {ContentEncoding: "ascii", Raw: []byte("{\"name\":\"K\xf6ln\"}")},
		"not valid Shift_JIS": {ContentEncoding: "Shift_JIS", Raw: []byte("{\"name\":\"\x81\"}")},
		"not valid UTF-16":    {ContentEncoding: "UTF-16", Raw: []byte("\xff\xfe{\x00}")},
		"U+FFFD":              {ContentEncoding: "UTF-16LE", Raw: wide(unicode.LittleEndian, unicode.IgnoreBOM, "{\"name\":\"K\uFFFDln\"}")},
		"or UTF-16 text":      {Raw: []byte("\xff\xfe{\x00}")},
		"UTF-32":              {Raw: []byte("\xff\xfe\x00\x00{\x00\x00\x00}\x00\x00\x00")},
		"application/x-bz2":   {Headers: map[string]any{"compression": "application/x-bz2"}, Raw: []byte("BZh")},
		"AMQP 1.0":            {Type: "amqp-1.0", Raw: []byte("\x00\x53\x77\xc1\x01\x00")},
		"one string":          {Type: "amqp-1.0", Raw: []byte("\x00\x53\x77\xb1\x00")},
	} {
		_, err := decode[city](m)
		assert.ErrorContains(t, err, want)
		_, err = decode[string](m)
		assert.ErrorContains(t, err, want)
	}
}

func TestUTF16WithNoMarkIsReadOnlyAsJSONOrXML(t *testing.T) {
	for contentType, text := range map[string]string{message.JSON: `{"name":"Köln"}`, "text/xml": declaring("utf-16", "Köln")} {
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			m := message.Message{ContentType: contentType, ContentEncoding: "utf-16", Raw: wide(order, unicode.IgnoreBOM, text)}
			got, err := decode[city](m)
			require.NoError(t, err)
			assert.Equal(t, city{"Köln"}, got)
			_, err = decode[string](m)
			assert.ErrorContains(t, err, "no byte order mark")
		}
	}
	empty, err := decode[string](message.Message{ContentEncoding: "UTF-16"})
	require.NoError(t, err)
	assert.Empty(t, empty)
}

func TestEscapedSurrogates(t *testing.T) {
	for _, name := range []string{`\ud83d`, `\uD83D `, `\ude00`, `\ude00\ud83d`, `\ud83d\ud83d\ude00`, `\ud83d\u0041`, `\ud83d\\ude00`, `\\\ud83d`, `\ud83d\ude00\ude00`} {
		m := message.Message{ContentType: message.JSON, Raw: []byte(`{"name":"` + name + `"}`)}
		_, err := decode[city](m)
		assert.ErrorContains(t, err, "half of a character", name)
		raw, err := decode[json.RawMessage](m)
		require.NoError(t, err)
		assert.Equal(t, m.Raw, []byte(raw))
		_, err = decode[string](message.Message{ContentType: message.JSON, Raw: []byte(`"` + name + `"`)})
		assert.ErrorContains(t, err, "half of a character", name)
	}
	for _, name := range []string{"&#xD83D;", "&#x0de00;", "&#55357;&#56832;", "<![CDATA[]]>&#xD83D;<![CDATA[]]>"} {
		_, err := decode[city](message.Message{ContentType: "text/xml", Raw: []byte(declaring("UTF-8", name))})
		assert.ErrorContains(t, err, "half of a character", name)
	}
	for want, m := range map[string]message.Message{
		"😀😀\ud7ff\ufffd\n": {Raw: []byte(`{"name":"\ud83d\ude00\uD83D\uDE00\ud7ff\ufffd\n"}`)},
		`C:\ud83d`:         {Raw: []byte(`{"name":"C:\\ud83d"}`)},
		"😀&#xD83D;":        {ContentType: "text/xml", Raw: []byte(declaring("UTF-8", "&#x1F600;<!-- &#xD83D; --><![CDATA[&#xD83D;]]>"))},
	} {
		got, err := decode[city](m)
		require.NoError(t, err, want)
		assert.Equal(t, want, got.Name)
	}
	for cut := range len(`"\ud83d\ude00"`) {
		_, err := decode[city](message.Message{Raw: []byte(`"\ud83d\ude00"`)[:cut]})
		assert.Error(t, err)
	}
}

func TestAReplyTakesItsRequestsContentType(t *testing.T) {
	cities := message.Converter{Handles: func(value any) bool { return value == any(city{}) }}
	c := codec.New(map[string]message.Converter{"application/x-city": cities}, 1000)
	assert.Equal(t, "text/xml", c.ReplyType("text/xml; charset=GBK", city{}))
	assert.Equal(t, "application/x-city", c.ReplyType("application/x-city", city{}))
	assert.Empty(t, c.ReplyType("application/x-city", 1), "its converter does not handle the reply")
	assert.Empty(t, c.ReplyType("image/png", city{}))
	assert.Empty(t, c.ReplyType("text/plain", city{}))
	assert.Empty(t, c.ReplyType("text/xml", "text"))
}

func TestTypeIDHeaders(t *testing.T) {
	for _, c := range []struct {
		body any
		want map[string]any
	}{
		{&city{}, map[string]any{"__TypeId__": "geo.City"}},
		{[]*city{}, map[string]any{"__TypeId__": "java.util.ArrayList", "__ContentTypeId__": "geo.City"}},
		{map[string]city{}, map[string]any{"__TypeId__": "java.util.HashMap", "__ContentTypeId__": "geo.City", "__KeyTypeId__": "java.lang.String"}},
		{(*city)(nil), nil},
		{[]message.Typed{city{}}, nil},
		{[]int{1}, nil},
	} {
		var m message.Message
		require.NoError(t, codec.New(nil, 1000).Encode(c.body, &m))
		assert.Equal(t, c.want, m.Headers, "%T", c.body)
	}
}

func TestConvertersAreChosenByContentTypeAndReplaceable(t *testing.T) {
	bare := message.Converter{
		Marshal: func(value any) ([]byte, error) { return []byte(value.(city).Name), nil },
		Unmarshal: func(data []byte, into any) error {
			into.(*city).Name = string(data)
			return nil
		},
	}
	for given, contentType := range map[string]string{"text/x-city": "text/x-city; v=1", message.JSON: ""} {
		c := codec.New(map[string]message.Converter{given: bare}, 1000)
		m := message.Message{ContentType: contentType}
		require.NoError(t, c.Encode(city{"Oslo"}, &m))
		assert.Equal(t, "Oslo", string(m.Raw))
		var got city
		require.NoError(t, c.Decode(&m, &got))
		assert.Equal(t, city{"Oslo"}, got)
		var pointer *city
		require.NoError(t, c.Decode(&m, &pointer))
		assert.Equal(t, &got, pointer)
	}
}

func TestACharsetDoesNotChangeABinaryFormat(t *testing.T) {
	const encoded = "\x08\x96\x01"
	binary := message.Converter{
		Marshal: func(any) ([]byte, error) { return []byte(encoded), nil },
		Unmarshal: func(data []byte, into any) error {
			into.(*city).Name = string(data)
			return nil
		},
		Handles: func(any) bool { return true },
	}
	for _, format := range []string{"application/x-protobuf", "application/msgpack", "application/cbor", "application/avro"} {
		c := codec.New(map[string]message.Converter{format: binary}, 1000)
		for _, m := range []message.Message{{ContentType: format + "; charset=latin1"}, {ContentType: message.Bytes, ContentEncoding: "ISO-8859-1"}} {
			require.NoError(t, c.Encode(city{}, &m))
			assert.Equal(t, encoded, string(m.Raw))
			var got city
			require.NoError(t, c.Decode(&m, &got))
			assert.Equal(t, encoded, got.Name)
		}
	}
}
