package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The lab's conformance suite runs these statements on each database.
func TestOutboxSQL(t *testing.T) {
	t.Parallel()
	printed := func(args ...string) (status int, text string) {
		var out strings.Builder
		status = run(t.Context(), append([]string{"outbox", "sql"}, args...), strings.NewReader(""), &out, &out)
		return status, out.String()
	}
	for _, database := range []string{"postgres", "mysql", "sqlite"} {
		status, text := printed(database, "--table-prefix", "billing_")
		assert.Equal(t, exitOK, status)
		assert.Equal(t, 5, strings.Count(text, "CREATE TABLE IF NOT EXISTS billing_"), text)
		assert.Regexp(t, `(?s)format 1\..*INTO billing_lease .*;\n$`, text)
		assert.NotContains(t, text, "{")
	}

	status, text := printed("oracle")
	assert.Equal(t, exitUsage, status)
	assert.Contains(t, text, "postgres, mysql and sqlite")
	status, text = printed("postgres", "--table-prefix", "a; b")
	assert.Equal(t, exitUsage, status)
	assert.Contains(t, text, "small letters, digits and underscores")
}
