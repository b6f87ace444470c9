package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/springhare/springhare/config/internal/property"
)

// readYAML reads every document of r. Scalars stay the text that was typed. To explain an error, it rereads the text.
func readYAML(source string, r io.Reader, reread func() (string, error)) ([]property.Document, error) {
	var docs []property.Document
	b, path := builder{}, make(property.Builder, 0, 256)
	for decoder := yaml.NewDecoder(r); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			text, readErr := reread()
			return nil, cmp.Or(readErr, explain(source, text, err))
		}
		node := root.Content[0]
		if node.Tag == "!!null" {
			continue
		}
		if node.Kind != yaml.MappingNode {
			return nil, refuse(source, node.Line, errors.New(`must be a mapping of "key: value"; key=value belongs in a .properties file`))
		}
		b.source, b.doc = &property.Source{Name: source}, nil
		if err := b.walk(node, path, 0, node.Line); err != nil {
			return nil, err
		}
		docs = append(docs, b.doc)
	}
}

func (b *builder) walk(node *yaml.Node, path property.Builder, keySize, line int) error {
	node = resolve(node)
	b.size += len(node.Value)
	if err := b.step(path.Depth(), keySize, line); err != nil {
		return err
	}
	switch {
	case node.Style == 0 && gluedKey.MatchString(node.Value):
		return refuse(b.source.Name, node.Line, errors.New(hintColon))
	case len(node.Content) == 0 && len(path) > 0:
		b.doc = b.doc.Append(path, b.scalar(node, line))
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			if err := b.walk(item, path.Item(i), keySize, item.Line); err != nil {
				return err
			}
		}
	default:
		return b.pairs(node, nil, 0, func(key, value *yaml.Node) error {
			return b.walk(value, path.Join(key.Value), keySize+len(key.Value), key.Line)
		})
	}
	return nil
}

// pairs visits the keys of a mapping, then those of its << merges that are not taken yet.
func (b *builder) pairs(node *yaml.Node, taken map[string]bool, depth int, visit func(key, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return refuse(b.source.Name, node.Line, errors.New("is merged with <<, which takes only mappings"))
	}
	var merges []*yaml.Node
	err := b.checkKeys(node)
	for i := 0; i < len(node.Content) && err == nil; i += 2 {
		key, value := node.Content[i], resolve(node.Content[i+1])
		value.LineComment = cmp.Or(value.LineComment, key.LineComment) // which has it when the value is empty
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key.Tag == "!!merge":
			merges = append(merges, value)
		case i > 0 && value.Tag == "!!null" && cutsPassword(node.Content[i-2], node.Content[i-1], key):
			err = refuse(b.source.Name, key.Line, errors.New("has a password that ends at a comma between { }; put it in quotes"))
		case taken[key.Value]:
			err = b.step(depth, 0, key.Line)
		default:
			err = visit(key, value)
		}
	}
	if taken == nil && merges != nil {
		taken = map[string]bool{}
	}
	for i := 0; i < len(node.Content) && taken != nil; i += 2 {
		taken[node.Content[i].Value] = true
	}
	for i := 0; i < len(merges) && err == nil; i++ {
		if err = b.step(depth, 0, merges[i].Line); err == nil {
			err = b.pairs(resolve(merges[i]), taken, depth+1, visit)
		}
	}
	return err
}

// checkKeys resolves and checks the keys of a mapping. It sorts them to find repeats, since a map would take far more memory.
func (b *builder) checkKeys(node *yaml.Node) error {
	order := make([]int32, len(node.Content)/2) // the keys' places in Content
	for i := range order {
		key := resolve(node.Content[2*i])
		if key.Kind == yaml.SequenceNode && len(key.Content) == 1 && key.Content[0].Kind == yaml.ScalarNode { // Spring's [a.b], unquoted
			key = &yaml.Node{Kind: yaml.ScalarNode, Value: "[" + key.Content[0].Value + "]", Line: key.Line}
		}
		order[i], node.Content[2*i] = int32(2*i), key
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(strings.Compare(node.Content[a].Value, node.Content[b].Value), cmp.Compare(a, b))
	})
	for i, at := range order {
		switch key, before := node.Content[at], node.Content[order[max(0, i-1)]]; {
		case key.Kind != yaml.ScalarNode:
			return refuse(b.source.Name, key.Line, errors.New("has a key that is not text, as in an unrendered {{ template }}"))
		case key.Style == 0 && strings.IndexFunc(key.Value, unicode.IsSpace) == 0:
			return refuse(b.source.Name, key.Line, errors.New(hintSpaces))
		case i > 0 && key.Value == before.Value && key.Tag != "!!merge":
			return refuse(b.source.Name, key.Line, fmt.Errorf("repeats a key of line %d", before.Line))
		}
	}
	return nil
}

// cutsPassword reports whether next follows a password with only a comma between them, and so may be the rest of it.
func cutsPassword(key, value, next *yaml.Node) bool {
	return next.Line == value.Line && next.Column == value.Column+len([]rune(value.Value))+1 && strings.HasSuffix(strings.ToLower(key.Value), "password")
}

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func (b *builder) scalar(node *yaml.Node, line int) property.Property {
	p := property.Property{Source: b.source, Line: int32(line), Quoted: node.Style != 0 && node.Tag == "!!str"}
	switch {
	case !strings.HasPrefix(node.Tag, "!!") || node.Anchor != "" && node.Tag == "!!null":
		p.Text, p.Source = node.Value, &property.Source{Name: p.Name, Flaw: errors.New("starts with ! or &, which YAML takes for a tag or an anchor; put it in quotes")}
	case node.Tag != "!!null":
		p.Text = node.Value
	case node.Value == "" && wildcard.MatchString(node.LineComment):
		p.Source = &property.Source{Name: p.Name, Flaw: errors.New("is empty, since # starts a comment in YAML; put the value in quotes")}
	}
	return p
}

const (
	hintSpaces = "is indented with non-breaking or wide spaces; use plain ones"
	hintColon  = "has a non-breaking or wide space after a colon; use a plain one"
)

var (
	yamlError     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	gluedKey      = regexp.MustCompile(`^ *[\w.-]+:[\x{a0}\x{3000}]`)
	wildcard      = regexp.MustCompile(`^#(\.\S+)?\s*($|\s#)`) // a comment that was meant as a binding key
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)

	hints = []struct {
		line *regexp.Regexp
		hint string
	}{
		{regexp.MustCompile(`^ *\t\s*[^\s#]`), "the line is indented with a tab; use spaces"},
		{regexp.MustCompile(`^ *[\x{a0}\x{3000}]`), "the line " + hintSpaces},
		{gluedKey, "the line " + hintColon},
		{regexp.MustCompile("^```"), "remove the Markdown fence"},
		{regexp.MustCompile(`^[^#]*[:-] +@[\w.-]+@`), "an @token@ is for Maven or Gradle to fill in; use a ${PLACEHOLDER}"},
		{regexp.MustCompile("^[^#]*[:-] +[@%`*]"), "put a value that starts with @, %, ` or * in quotes"},
		{regexp.MustCompile(`^[^#]*\s[\[{](([^}]*[:,] +)?\$\{|[^}]*: +#)`), "between { } or [ ], put a ${PLACEHOLDER} or a # in quotes"},
		{regexp.MustCompile(`^[^#:]*：`), "the line has a full-width colon; use a plain one"},
		{regexp.MustCompile(`^ *[\w.-]+[:=]\S`), `write a key, a colon and a space: "key: value"`},
		{regexp.MustCompile(`^[^#]*[“”‘’]`), "the line has typographic quotes; use straight ones"},
	}
)

// explain gives an error of the YAML library its line and its likely cause.
func explain(source, text string, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	lines, message := splitLines(text), parts[2]
	line, _ := strconv.Atoi(parts[1])
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		message = "an alias has no anchor" // The alias may be an unquoted password.
		line = 1 + slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, "*"+anchor[1]) })
	}
	// The library may blame the line before or after the culprit.
	for _, near := range []int{line, line + 1, line - 1} {
		for _, h := range hints {
			if near >= 1 && near <= len(lines) && h.line.MatchString(lines[near-1]) {
				return refuse(source, near, fmt.Errorf("is not valid YAML (%s): %s", message, h.hint))
			}
		}
	}
	return refuse(source, line, fmt.Errorf("is not valid YAML: %s", message))
}
