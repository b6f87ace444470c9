package config

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	documentedKey = regexp.MustCompile("(?m)^\\| `([^`]+)` \\| (?:`([^`]*)` )?\\|")
	codeSpan      = regexp.MustCompile("`([^`]+)`")
)

// manual returns the text under each heading.
func manual(t *testing.T) map[string]string {
	data, err := os.ReadFile("../docs/configuration.md")
	require.NoError(t, err)
	sections := map[string]string{}
	for _, part := range regexp.MustCompile(`(?m)^##+ `).Split(string(data), -1) {
		heading, body, _ := strings.Cut(part, "\n")
		sections[heading] = body
	}
	return sections
}

func defaults[T any](keys []key[T], t T) map[string]string {
	shown := map[string]string{}
	for _, k := range keys {
		shown[k.name] = asDocumented(k.show(&t))
	}
	return shown
}

func asDocumented(v any) string {
	if secret, ok := v.(Secret); ok {
		return string(secret)
	}
	return strings.TrimPrefix(strings.NewReplacer("[", "", "]", "").Replace(fmt.Sprint(v)), "map")
}

func TestManualListsEveryKeyWithItsDefault(t *testing.T) {
	sections, c := manual(t), Default()
	root := map[string]string{}
	for name, v := range defaults(slices.Concat(tlsKeys, tlsFileKeys), SSL{Algorithm: "TLSv1.2"}) {
		root["ssl."+name] = v
	}
	for _, s := range c.Settings() {
		if !strings.HasPrefix(s.Key, "listener.simple.") {
			root[s.Key] = asDocumented(s.Value)
		}
	}
	root["host"], root["port"], _ = strings.Cut(root["addresses"], ":")
	root["addresses"], root["connection-name"] = "", ""
	exchange, queue := defaults(exchangeKeys, Exchange{}), defaults(queueKeys, Queue{})
	exchange["bindings"], queue["bindings"] = "", ""

	for text, want := range map[string]map[string]string{
		sections["Connection keys"] + sections["TLS keys"] + sections["Template keys"]: root,
		sections["Listener keys"]: defaults(listenerKeys, c.Listener),
		sections["Exchange keys"]: exchange,
		sections["Queue keys"]:    queue,
		sections["Binding keys"]:  defaults(bindingKeys, Binding{}),
	} {
		got := map[string]string{}
		for _, row := range documentedKey.FindAllStringSubmatch(text, -1) {
			got[row[1]] = row[2]
		}
		assert.Equal(t, want, got)
	}
}

func TestManualStatesTheEffectOfEveryOtherKey(t *testing.T) {
	sections := manual(t)
	mentions := func(heading, name string) bool {
		return slices.ContainsFunc(codeSpan.FindAllStringSubmatch(sections[heading], -1), func(span []string) bool {
			return regexp.MustCompile(`(^|\.)` + strings.ReplaceAll(regexp.QuoteMeta(span[1]), `\*`, ".+") + `$`).MatchString(name)
		})
	}
	for _, f := range slices.Concat(rootSchema.specs, namedSchema.specs, bindingSchema.specs) {
		assert.True(t, f.noEffect == "" || mentions("Keys without effect", f.name), f.name)
		assert.True(t, f.successor == "" || mentions("Keys with a successor", f.name), f.name)
	}
}
