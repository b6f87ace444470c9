package audit_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/cmd/springhare/internal/audit"
)

func TestAReportKeepsTheNamesThatScriptsRead(t *testing.T) {
	text, err := json.Marshal(audit.Report{Problems: []string{"a"}, Warnings: []string{"b"}, Shield: "c"})
	require.NoError(t, err)
	assert.JSONEq(t, `{"problems": ["a"], "warnings": ["b"], "shield": "c"}`, string(text))
}
