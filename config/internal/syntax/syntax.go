// Package syntax turns YAML and properties files into documents of flat
// properties that keep their text and line. Its errors never quote a value.
package syntax

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/springhare/springhare/config/internal/property"
)

// The limits on one file. Aliases count as often as they are used.
const (
	MaxValues  = 250_000
	MaxText    = 16 << 20
	MaxDepth   = 64
	MaxKeySize = 1024
)

var (
	errValues = fmt.Errorf("passes the limit of %d values and %d MB of text, with aliases expanded", MaxValues, MaxText>>20)
	errKey    = fmt.Errorf("passes the limit on a key of %d levels and %d bytes, with aliases expanded", MaxDepth, MaxKeySize)

	buildToken = regexp.MustCompile(`^@[\w-]+(\.[\w-]+)+@$`)
	curlyQuote = regexp.MustCompile(`^[“”‘’„].*[“”‘’]$`)
	encrypted  = regexp.MustCompile(`^(\{cipher\}.+|ENC\(.+\))$`)
)

// Parser reads the documents of a file. Its error is a [property.Diagnostic].
type Parser func(source, text string) ([]property.Document, error)

// For returns the parser of a file name extension such as .yml, or nil.
func For(ext string) Parser {
	return map[string]Parser{".yml": YAML, ".yaml": YAML, ".json": JSON, ".properties": Properties}[strings.ToLower(ext)]
}

// JSON reads JSON as the YAML that it is, but for two escapes. YAML would take a comment for part of a key.
func JSON(source, text string) ([]property.Document, error) {
	docs, err := YAML(source, decodeEscapes(text))
	bad, invalid := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(struct{})))
	if invalid && (err != nil || strings.HasPrefix(bad.Error(), "invalid character '/'")) { // That message may quote part of a secret.
		return nil, refuse(source, len(splitLines(text[:max(0, bad.Offset-1)])), errors.New("is not valid JSON; remove any // or /* comment, and check the quotes, commas and brackets"))
	}
	return docs, err
}

// Text decodes UTF-8, or what a byte order mark announces. Invalid bytes become
// U+FFFD, which does no harm in a comment.
func Text(data []byte) string {
	text, _, _ := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data)) // It replaces, and never fails.
	return text
}

func splitLines(text string) []string {
	return strings.Split(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), "\n")
}

func refuse(source string, line int, err error) error {
	return property.Diagnostic{Source: source, Line: line, Err: err}
}

// Parse reads the bytes of a file.
func (parse Parser) Parse(source string, data []byte) ([]property.Document, error) {
	text := Text(data)
	if strings.Contains(text, "\x00") {
		return nil, refuse(source, 0, errors.New("holds NUL bytes, as UTF-16 does; save the file as UTF-8"))
	}
	return parse(source, text)
}

// flaw spots text that some other tool was meant to replace, or has replaced.
func flaw(text string, quoted bool) error {
	switch text = strings.TrimSpace(text); {
	case buildToken.MatchString(text):
		return errors.New("is an @token@ that Maven or Gradle would fill in; use a ${PLACEHOLDER}")
	case encrypted.MatchString(text):
		return errors.New("is encrypted for Spring Cloud or Jasypt; supply it from the environment or a configtree")
	case !quoted && curlyQuote.MatchString(text):
		return errors.New("is in typographic quotes; remove them, or in YAML use straight ones")
	}
	return nil
}
