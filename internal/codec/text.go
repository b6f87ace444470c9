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
	switch joined {
	case "utf8", "utf8sig":
		return nil, nil
	case "utf16", "csutf16", "unicode", "csunicode", "ucs2", "iso10646ucs2": // clients differ on their byte order
		return markedUTF16, nil
	}
	for _, spelling := range []string{cmp.Or(ianaNames[joined], name), dashed, joined} {
		if charset, _ := ianaindex.IANA.Encoding(spelling); charset != nil {
			return charset, nil
		}
		if charset, _ := htmlindex.Get(spelling); charset != nil && charset != encoding.Replacement {
			return charset, nil
		}
	}
	return nil, fmt.Errorf("%q is no known charset or compression", name)
}

// ianaNames are for usual names that the indexes lack, or take for another charset.
var ianaNames = map[string]string{"ascii": "US-ASCII", "iso88591": "ISO-8859-1", "utf16le": "UTF-16LE", "utf16be": "UTF-16BE"}

var (
	ascii, _ = ianaindex.IANA.Encoding("US-ASCII")
	// markedUTF16 needs a byte order mark. Without one, Java means big-endian and .NET little-endian.
	markedUTF16 = unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)
)

// textFor returns what the converter of a format is given: UTF-8, unless the body may be binary.
func textFor(format string, data []byte, name string) ([]byte, error) {
	switch charset, err := lookUpCharset(name); {
	case err != nil:
		return nil, err
	case !isText(format) && (charset == nil || isBinary(format)):
		return data, nil
	case charset == markedUTF16 && (strings.HasSuffix(format, "json") || strings.HasSuffix(format, "xml")):
		// These need no mark, and .NET writes none: they start with an ASCII character, whose high byte is 0.
		if name = "UTF-16LE"; bytes.HasPrefix(data, []byte{0}) {
			name = "UTF-16BE"
		}
	}
	return toUTF8(data, name)
}

// toUTF8 converts text from the named charset, or from the one that its byte
// order mark announces. It refuses bytes that are not text in that charset.
func toUTF8(data []byte, name string) ([]byte, error) {
	charset, err := lookUpCharset(name)
	if err != nil || len(data) == 0 {
		return data, err
	}
	if charset == nil || charset == ascii { // which is a part of UTF-8
		if charset = unicode.UTF8; utf8.Valid(data) {
			return bytes.TrimPrefix(data, []byte("\uFEFF")), nil // uncopied
		}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), data)
	switch {
	case errors.Is(err, unicode.ErrMissingBOM):
		return nil, errors.New("the body is UTF-16 with no byte order mark: the sender must write one, or name UTF-16LE or UTF-16BE")
	case err != nil || bytes.ContainsRune(text, utf8.RuneError): // which a decoder writes in place of an error
		return nil, fmt.Errorf("the body is not valid %s text, or has lost a character to U+FFFD: "+
			"the sender must name its charset or compression in the content encoding", cmp.Or(name, "UTF-8 or UTF-16"))
	case bytes.HasPrefix(text, []byte{0}):
		return nil, errors.New("the text starts with NUL, as UTF-32 does, which is not read: have the sender use UTF-8")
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
