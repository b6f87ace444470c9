package syntax

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"github.com/magiconair/properties"

	"github.com/springhare/springhare/config/internal/property"
)

var unknownEscape = regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// Properties reads Java's format, with #--- or !--- between documents. The
// library knows no lines, so it is given one entry at a time.
func Properties(source, text string) ([]property.Document, error) {
	var docs []property.Document
	b, lines := builder{source: &property.Source{Name: source}}, splitLines(text)
	for i := 0; i < len(lines); i++ {
		switch line := strings.TrimSpace(lines[i]); {
		case (line == "#---" || line == "!---") && strings.HasPrefix(lines[i], line):
			docs, b.source, b.doc = append(docs, b.doc), &property.Source{Name: source}, nil
			continue
		case line == "" || strings.ContainsAny(line[:1], "#!=:"): // A ===== rule has no key, and the library would leak a goroutine.
			continue
		case line == "spring:":
			return nil, refuse(source, i+1, errors.New("looks like YAML; give the file a .yml name"))
		}
		first := i
		for continues(lines[i]) && i+1 < len(lines) {
			i++
		}
		key, text, err := parseEntry(strings.Join(lines[first:i+1], "\n"))
		if err != nil {
			return nil, refuse(source, first+1, err)
		}
		path := make(property.Builder, 0, 256).Join(key)
		if err := b.step(path.Depth(), len(key), first+1); err != nil {
			return nil, err
		}
		b.doc = b.doc.Append(path, property.Property{Source: b.source, Text: text, Line: int32(first + 1)})
	}
	return append(docs, b.doc), nil
}

func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func parseEntry(entry string) (key, text string, err error) {
	if key, text, ok := strings.Cut(entry, "="); ok && !strings.ContainsAny(key, ": \t\f") && !strings.Contains(entry, `\`) {
		return key, strings.TrimLeft(text, " \t\f"), nil // The library allocates kilobytes for each call.
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(decodeEscapes(entry) + "\n\n"))
	if err != nil || parsed.Len() != 1 {
		return "", "", errors.New(`is not key=value, or has a \u without four hex digits; write a backslash as \\`)
	}
	return parsed.Keys()[0], parsed.GetString(parsed.Keys()[0], ""), nil
}

// decodeEscapes decodes what Java and JSON write but the libraries do not read:
// \/, and a pair of \u escapes for one character.
func decodeEscapes(entry string) string {
	return unknownEscape.ReplaceAllStringFunc(entry, func(escape string) string {
		var decoded string
		if escape == `\\` || json.Unmarshal([]byte(`"`+escape+`"`), &decoded) != nil {
			return escape
		}
		return decoded
	})
}
