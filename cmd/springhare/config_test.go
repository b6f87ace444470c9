package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runIn runs the tool in a new directory that holds an application.yml.
func runIn(t *testing.T, applicationYML string, args ...string) result {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("application.yml", []byte(applicationYML), 0o600))
	return execute(t.Context(), strings.NewReader(""), args...)
}

const sample = `spring.rabbitmq:
  host: mq.example
  password: hush
  username: "a\e[2J"
  cache.channel.size: 5
---
spring.profiles: audit
other.host: audit.example
`

func TestConfigPrintsSourcesAndMasksSecrets(t *testing.T) {
	r := runIn(t, sample, "config")
	assert.Equal(t, exitOK, r.code)
	assert.Regexp(t, `addresses +mq.example:5672 +application.yml:2`, r.stdout)
	assert.Regexp(t, `virtual-host +/ +default`, r.stdout)
	assert.Contains(t, r.stderr, "notice: application.yml:5")
	assert.NotContains(t, r.stdout, "hush")
	assert.NotContains(t, r.stdout, "\x1b")
	assert.NotContains(t, runIn(t, sample, "config", "--json").stdout, "hush")
}

func TestConfigAsJSON(t *testing.T) {
	var got map[string]any
	require.NoError(t, json.Unmarshal([]byte(runIn(t, sample, "config", "--json", "--show-secrets").stdout), &got))
	assert.Subset(t, got, map[string]any{
		"addresses": []any{"mq.example:5672"}, "password": "hush", "listener.simple.prefetch": "auto", "connection-timeout": "10s", "dynamic": true,
	})
}

func TestSharedFlagsReachTheLoader(t *testing.T) {
	r := runIn(t, sample, "config", "--dir", ".", "--file", "application.yml", "--profile", "audit", "--prefix", "other")
	assert.Contains(t, r.stdout, "audit.example:5672")
}

func TestExitStatus(t *testing.T) {
	refused := runIn(t, "spring.rabbitmq.prot: 1", "config")
	assert.Equal(t, exitFailure, refused.code)
	assert.Empty(t, refused.stdout)
	assert.Contains(t, refused.stderr, "did you mean port?")
	assert.Equal(t, exitFailure, runIn(t, "", "config", "--file", "absent.yml").code)
	for _, args := range [][]string{{"confg"}, {"config", "--nope"}, {"config", "extra"}} {
		assert.Equal(t, exitUsage, runIn(t, "", args...).code, args)
	}
}
