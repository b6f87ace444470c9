// Package syntax turns YAML and properties files into documents of flat
// properties that keep their text and line. Its errors never quote a value.
package syntax

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/springhare/springhare/config/internal/files"
	"github.com/springhare/springhare/config/internal/property"
)

// The limits on one file. Aliases count as often as they are used.
const (
	MaxValues  = 250_000
	MaxText    = 16 << 20
	MaxDepth   = 64
	MaxKeySize = 1024
)

// builder fills the documents of a file, within the limits.
type builder struct {
	source      *property.Source
	doc         property.Document
	count, size int
}

// step counts one value, whose key has that depth and size.
func (b *builder) step(depth, keySize, line int) error {
	if b.count++; b.count > MaxValues || b.size > MaxText {
		return refuse(b.source.Name, line, fmt.Errorf("passes the limit of %d values and %d MB of text, with aliases expanded", MaxValues, MaxText>>20))
	}
	if depth > MaxDepth || keySize > MaxKeySize {
		return refuse(b.source.Name, line, fmt.Errorf("passes the limit on a key of %d levels and %d bytes, with aliases expanded", MaxDepth, MaxKeySize))
	}
	return nil
}

// Formats are the file name extensions that [Read] knows.
var Formats = []string{".yaml", ".yml", ".json", ".properties"}

// Read returns the documents of a file in one of the [Formats].
func Read(file files.Place, format string) (docs []property.Document, err error) {
	parse := map[string]func(source, text string) ([]property.Document, error){".json": JSON, ".properties": Properties}[format]
	if parse == nil { // YAML's text stays out of memory while the library's tree is in it.
		err = file.Stream(func(r io.Reader) error { docs, err = readYAML(file.String(), r, file.Text); return err })
		return docs, err
	}
	text, err := file.Text()
	if err != nil {
		return nil, err
	}
	return parse(file.String(), text)
}

// JSON reads JSON as the YAML that it is, but for two escapes. YAML would take a comment for part of a key.
func JSON(source, text string) ([]property.Document, error) {
	docs, err := readYAML(source, strings.NewReader(decodeEscapes(text)), func() (string, error) { return text, nil })
	bad, invalid := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(struct{})))
	if invalid && (err != nil || strings.HasPrefix(bad.Error(), "invalid character '/'")) { // That message may quote part of a secret.
		return nil, refuse(source, len(splitLines(text[:max(0, bad.Offset-1)])), errors.New("is not valid JSON; remove any // or /* comment, and check the quotes, commas and brackets"))
	}
	return docs, err
}

func splitLines(text string) []string {
	return strings.Split(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), "\n")
}

func refuse(source string, line int, err error) error {
	return property.Diagnostic{Source: source, Line: line, Err: err}
}
