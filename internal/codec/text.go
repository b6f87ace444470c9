package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// charsetName drops the content encodings that say nothing about a body's bytes.
func charsetName(name string) string {
	for _, silent := range [...]string{"identity", "binary", "7bit", "8bit"} {
		if strings.EqualFold(name, silent) {
			return ""
		}
	}
	return name
}

// lookUpCharset knows a charset by its IANA and WHATWG names, also in the
// spellings of Java and Python, such as ISO8859_1 and latin-1. It returns nil for UTF-8.
func lookUpCharset(name string) (encoding.Encoding, error) {
	if name == "" || strings.EqualFold(name, "UTF-8") {
		return nil, nil
	}
	dashed := strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "_", "-"))
	joined := strings.ReplaceAll(dashed, "-", "")
	if joined == "utf8" || joined == "utf8sig" {
		return nil, nil
	}
	for _, spelling := range []string{cmp.Or(ianaNames[joined], name), dashed, joined} {
		if charset, _ := ianaindex.IANA.Encoding(spelling); charset != nil {
			return charset, nil
		}
		if charset, _ := htmlindex.Get(spelling); charset != nil && charset != encoding.Replacement {
			return charset, nil
		}
	}
	return nil, fmt.Errorf("the content encoding %q is no known charset or compression", name)
}

// ianaNames are for usual names that the indexes lack, or take for another charset.
var ianaNames = map[string]string{
	"ascii": "US-ASCII", "iso88591": "ISO-8859-1", "utf16": "UTF-16", "utf16le": "UTF-16LE", "utf16be": "UTF-16BE",
}

// toUTF8 converts text from the named charset, or from the one that its byte
// order mark announces. It refuses bytes that are not text in that charset.
func toUTF8(data []byte, name string) ([]byte, error) {
	charset, err := lookUpCharset(name)
	if err != nil {
		return nil, err
	}
	if charset != nil {
		switch canonical, _ := ianaindex.MIME.Name(charset); canonical {
		case "US-ASCII": // which is a part of UTF-8
			charset = nil
		case "UTF-16": // .NET, the one usual sender that writes no mark, means little-endian
			charset = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
		}
	}
	if charset == nil && utf8.Valid(data) {
		return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
	}
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		return nil, errors.New("the body is UTF-32 text, which is not read: have the sender use UTF-8")
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		name = "UTF-16"
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(cmp.Or(charset, unicode.UTF8).NewDecoder()), data)
	if err != nil || bytes.ContainsRune(text, utf8.RuneError) {
		return nil, fmt.Errorf("the body is not valid %s text: the sender must name its charset or compression in the content encoding", cmp.Or(name, "UTF-8"))
	}
	return text, nil
}

var xmlEncoding = regexp.MustCompile(`^\s*<\?xml[^>]*?(\sencoding\s*=\s*["']([^"'>]*)["'])`)

// xmlCharset returns the charset that an XML declaration names. One that can
// be read here is not in UTF-16, although .NET's StringWriter says so.
func xmlCharset(data []byte) string {
	if m := xmlEncoding.FindSubmatch(data); m != nil && !bytes.HasPrefix(bytes.ToLower(m[2]), []byte("utf-16")) {
		return string(m[2])
	}
	return ""
}

// dropXMLCharset removes the declared charset from a document that is in UTF-8 by now.
func dropXMLCharset(data []byte) []byte {
	if m := xmlEncoding.FindSubmatchIndex(data); m != nil && !bytes.EqualFold(data[m[4]:m[5]], []byte("UTF-8")) {
		return append(data[:m[2]:m[2]], data[m[3]:]...)
	}
	return data
}
