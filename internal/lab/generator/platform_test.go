package generator_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/broker"
)

// permissions are what the service's user may do.
type permissions string

const (
	everything permissions = ""
	// exported are those of springhare topology export, whose queues the operator has imported.
	exported permissions = "exported"
	// readOnly is to read the queue, and so to leave failures to its dead-letter exchange.
	readOnly permissions = "read-only"
)

// sidePolicies are an operator's policies that also catch the queues which Springhare adds.
var sidePolicies = []broker.Policy{
	{Pattern: `\.dlq$`, Definition: map[string]any{"delivery-limit": 1}},
	{Pattern: `\.dlq$`, Definition: map[string]any{"max-length": 2}},
	{Pattern: `\.retry\.`, Definition: map[string]any{"delivery-limit": 1}},
	{Pattern: `\.retry\.`, Definition: map[string]any{"max-length": 1}},
}

// buildTool builds the command-line tool, and returns its path.
func buildTool(t *testing.T) (string, error) {
	path := filepath.Join(t.TempDir(), "springhare")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../../..", "-o", path, "./cmd/springhare")
	build.Stderr = os.Stderr
	return path, build.Run()
}

// applyPolicies sets the policies and the default queue type of the case's vhost.
func (r *run) applyPolicies() {
	if r.quorumByDefault || r.policy()["consumer-timeout"] != nil {
		r.bare.NeedsVersion4()
	}
	if r.quorumByDefault {
		require.NoError(r.t, r.node.SetDefaultQueueType(r.ctx, r.vhost, "quorum"))
	}
	for name, policy := range map[string]broker.Policy{"queue": {Pattern: `^work(\.\d+-of-\d+)?$`, Definition: r.policy()}, "side": r.sidePolicy} {
		if policy.Name = name; len(policy.Definition) > 0 {
			require.NoError(r.t, r.node.SetPolicy(r.ctx, r.vhost, policy))
		}
	}
}

// addUser creates the service's user, unless that may do everything, and returns the settings that log in.
func (r *run) addUser() string {
	if r.permissions == everything {
		return ""
	}
	user := r.vhost
	require.NoError(r.t, r.node.AddUser(r.ctx, user, user))
	r.t.Cleanup(func() { assert.NoError(r.t, r.node.DeleteUser(context.Background(), user)) })
	login := "username: " + user + "\npassword: " + user + "\n"
	if r.permissions == readOnly {
		require.NoError(r.t, r.node.SetPermissions(r.ctx, user, r.vhost, "^$", "^$", "^work$"))
		return login
	}

	tool, err := r.tool()
	require.NoError(r.t, err)
	file := filepath.Join(r.t.TempDir(), "application.yml")
	require.NoError(r.t, os.WriteFile(file, []byte(r.bare.YAML(r.listenerSettings()+login)), 0o600))
	var definitions bytes.Buffer
	export := exec.CommandContext(r.ctx, tool, "topology", "export", "--file", file, "--listen", workQueue)
	export.Stdout, export.Stderr = &definitions, &r.log
	require.NoError(r.t, export.Run())
	require.NoError(r.t, r.node.ImportDefinitions(r.ctx, definitions.String()))
	return login
}
