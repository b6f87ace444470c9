package syntax

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/springhare/springhare/config/internal/files"
	"github.com/springhare/springhare/config/internal/property"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func read(format, text string) ([]property.Document, error) {
	roots := files.Roots{Packaged: &fstest.MapFS{"f": {Data: []byte(text)}}}
	return Read(roots.InPackage("f")[0], format)
}

func flat(t *testing.T, format, text string) []string {
	docs, err := read(format, text)
	require.NoError(t, err)
	var lines []string
	for i, doc := range docs {
		for p := range doc.Below("") {
			lines = append(lines, fmt.Sprintf("%d %s %s=%s", i, strings.TrimPrefix(p.Origin(), "classpath:"), p.Path, p.Text))
		}
	}
	return lines
}

func TestYAML(t *testing.T) {
	assert.Equal(t, []string{"0 f:1 base.a=1", "0 f:1 base.b=2", "0 f:4 x.y.b=0123", "0 f:1 x.y.a=1", "1 f:7 l[0]=", "1 f:8 l[1].k=v"},
		flat(t, ".yml", "base: &b {a: 1, b: 2}\nx.y:\n  <<: *b\n  b: 0123\n---\nl:\n- ~\n- k: v\n---\n"))
}

func TestALongDocumentKeepsEveryValue(t *testing.T) {
	var text strings.Builder
	var want []string
	for i := range 5000 {
		value := strings.Repeat("é", i%7)
		fmt.Fprintf(&text, "k%d: %s\n", i, value)
		want = append(want, fmt.Sprintf("0 f:%d k%d=%s", i+1, i, value))
	}
	assert.Equal(t, want, flat(t, ".yml", text.String()))
	assert.Equal(t, want, flat(t, ".yml", strings.ReplaceAll(text.String(), "99: ", "99: !tag ")), "a flaw gives a property a source of its own")
	assert.Equal(t, want, flat(t, ".properties", text.String()))
}

func TestProperties(t *testing.T) {
	assert.Equal(t, []string{"0 f:2 a=b=c # d ", "0 f:3 long=one two", "0 f:5 k y=é😀\\", "1 f:7 bare=", "1 f:8 l[0]=x"},
		flat(t, ".properties", "# comment \\\n a = b=c # d \nlong: one \\\n   two\nk\\ y \\u00e9\\uD83D\\uDE00\\\\\n!---\nbare\nl[0]=x\n====="))
}

func TestJSON(t *testing.T) {
	assert.Equal(t, []string{`0 f:1 a=é😀 / \ud83d\ude00`}, flat(t, ".json", `{"a":"\u00e9\ud83d\ude00 \/ \\ud83d\\ude00"}`))
}

func TestJSONErrorsSpeakOfJSON(t *testing.T) {
	for _, text := range []string{
		"{\n// note\n\"a\": 1}", "{\r\n/* note */ \"a\": 1}", "{\n\"a\": 1, // note\n\"b\": 2}", "{\n\"a\": 1}}", "{\n\"a\": \"hush",
	} {
		_, err := JSON("f", text)
		require.Error(t, err, text)
		assert.Regexp(t, `^f:2: is not valid JSON; .*comment`, err.Error())
	}
	assert.Equal(t, []string{"0 f:1 a=//b"}, flat(t, ".json", `{"a": "//b",}`))
	assert.Empty(t, flat(t, ".json", ""))
}

func TestSavedFormsReadAlike(t *testing.T) {
	const clean = "# é\na: é\nb: 2\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, format := range []string{".yml", ".properties"} {
		for _, saved := range []string{
			"\uFEFF" + clean, wide, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.Replace(clean, "é", "\xc1\xac", 1),
		} {
			assert.Equal(t, flat(t, format, clean), flat(t, format, saved))
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	bomb, merges := "a0: &a0 [x, x]\n", "a0: &a0 {x: 1}\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	for text, want := range map[string]string{
		"a:\n\tb: 1":                    "f:2: .*tab",
		"a:\n\u00a0\u00a0b: 1":          "f:2: .*non-breaking",
		"a:\n  b:\u00a01":               "f:2: .*non-breaking",
		"a:\n  b: 1\n  c：2\nd: 1":       "f:3: .*full-width",
		"a: 1\nb: @x@":                  "f:2: .*Maven",
		"a: 1\na: 2":                    `f:2: repeats a key of line 1`,
		"a: {{ x }}":                    "f:1: .*template",
		"a:\n  b: {c: ${D:4}}":          "f:2: .*PLACEHOLDER.* in quotes",
		"a:\n  b: [${D}]":               "f:2: .*PLACEHOLDER.* in quotes",
		"a:\n  b: [{c: d, e: #}]\nf: 1": "f:2: .*# in quotes",
		"a=1\nb=2":                      "f:1: .*properties",
		"a\x00:\x00":                    "UTF-16",
		"a: &a [*a]":                    "limit on a key",
		"a: &a {<<: *a}":                "limit on a key",
		bomb:                            "limit of 250000",
		merges:                          "limit of 250000",
	} {
		_, err := read(".yml", text)
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
	}
	for text, want := range map[string]string{"a=1\nb=c:\\users": `f:2: .*backslash`, "spring:\n  a: 1": "f:1: looks like YAML"} {
		_, err := Properties("f", text)
		require.Error(t, err, text)
		assert.Regexp(t, want, err.Error())
	}
}

func fuzzParser(f *testing.F, format string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		docs, err := read(format, text)
		if err != nil {
			require.Regexp(t, `^classpath:f((:\d+)?:| holds) [^\n]+$`, err.Error())
		}
		for _, doc := range docs {
			for p := range doc.Below("") {
				require.NotEmpty(t, p.Path)
				require.Positive(t, p.Line)
			}
		}
	})
}

func FuzzYAML(f *testing.F) {
	fuzzParser(f, ".yml", "a: &a {b[0]: [1, ~]}\nc: {<<: [*a]}\n---\n'[x.y]': !!str |\n  z", "? [a]\n: *b")
}

func FuzzProperties(f *testing.F) {
	fuzzParser(f, ".properties", "a[0].b = c\\\n d\n#---\n\\u00e9:\\uD83D\\uDE00", "=\\")
}
