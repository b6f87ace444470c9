package codec

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// A surrogate is half of a UTF-16 character, as is left where Java or JavaScript
// cuts a string short. Go's decoders turn an escaped one into U+FFFD, with no error.

func halfCharacter(escape []byte) error {
	return fmt.Errorf("the body has the escape %.20s, which is half of a character (a UTF-16 surrogate)", escape)
}

// checkJSONEscapes refuses a surrogate that is not one of a pair.
func checkJSONEscapes(data []byte) error {
	for i := bytes.IndexByte(data, '\\'); i >= 0; i = bytes.IndexByte(data, '\\') {
		switch data = data[i:]; {
		case !escapesSurrogate(data, "89abcdef"):
			data = data[min(2, len(data)):]
		case escapesSurrogate(data, "89ab") && escapesSurrogate(data[6:], "cdef"):
			data = data[12:]
		default:
			return halfCharacter(data[:6])
		}
	}
	return nil
}

// escapesSurrogate reports whether data starts with \ud and then one of digits, in either case.
func escapesSurrogate(data []byte, digits string) bool {
	const lowerCase = 0x20
	return len(data) >= 6 && data[0] == '\\' && data[1] == 'u' && data[2]|lowerCase == 'd' && strings.IndexByte(digits, data[3]|lowerCase) >= 0
}

// checkXMLReferences refuses any surrogate, since XML does not allow them in pairs either.
func checkXMLReferences(data []byte) error {
	for i := bytes.IndexAny(data, "&!"); i >= 0; i = bytes.IndexAny(data, "&!") {
		before, rest := data[:i], data[i+1:]
		switch inTag := bytes.HasSuffix(before, []byte("<")); {
		case inTag && bytes.HasPrefix(rest, []byte("[CDATA[")):
			_, rest, _ = bytes.Cut(rest, []byte("]]>"))
		case inTag && bytes.HasPrefix(rest, []byte("--")):
			_, rest, _ = bytes.Cut(rest, []byte("-->"))
		default:
			if reference := xmlSurrogate.Find(data[i:min(i+32, len(data))]); reference != nil {
				return halfCharacter(reference)
			}
		}
		data = rest
	}
	return nil
}

// xmlSurrogate matches a reference from D800 to DFFF, which is 55296 to 57343.
var xmlSurrogate = regexp.MustCompile(`^&#(x0*[dD][89a-fA-F][[:xdigit:]]{2}|0*(5529[6-9]|55[3-9]\d\d|56\d{3}|57[0-2]\d\d|573[0-3]\d|5734[0-3]));`)
