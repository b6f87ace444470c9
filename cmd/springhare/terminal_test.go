//go:build unix

package main

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
)

// onTerminal runs the tool, types keys at its question, and returns its exit status and all it showed.
func (c tool) onTerminal(keys string, args ...string) (int, string) {
	cmd := c.process(args...)
	terminal, err := pty.Start(cmd)
	require.NoError(c.t, err)
	defer terminal.Close()
	var screen testapp.Log
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(&screen, terminal) // a terminal ends with an error
	}()
	if keys != "" {
		testapp.Until(c.t, func() bool { return strings.Contains(screen.String(), "[y/N]") }, "the question")
		_, err = terminal.WriteString(keys)
		require.NoError(c.t, err)
	}
	_ = cmd.Wait() // the status is returned
	<-ended
	return cmd.ProcessState.ExitCode(), screen.String()
}

func TestPurgeAsksFirst(t *testing.T) {
	c := newTool(t, "dynamic: false")
	c.Declare("work", nil)
	c.Declare("work.dlq", nil)
	c.Fill("work", 1)
	c.park(3)
	for keys, want := range map[string]int{"\n": exitDeclined, "\x04": exitDeclined, "\x03": exitInterrupted} {
		status, screen := c.onTerminal(keys, "parked", "purge", "work")
		assert.Equal(t, want, status)
		assert.Contains(t, screen, "Delete 3 messages in work.dlq")
	}
	assert.Equal(t, exitUsage, c.pipe("y\n", "parked", "purge", "work").code)
	require.Equal(t, 3, c.Ready("work.dlq"))

	status, screen := c.onTerminal("y\n", "parked", "purge", "work")
	assert.Equal(t, exitOK, status)
	assert.Contains(t, screen, "Deleted 3 messages")
	c.park(2)
	assert.Equal(t, purgeReport{"work", 2}, asJSON[purgeReport](c, "parked", "purge", "work", "--yes"))
	assert.Equal(t, []int{1, 0}, []int{c.Ready("work"), c.Ready("work.dlq")})
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	c := newTool(t, "dynamic: false")
	c.Declare("work", nil)
	c.Declare("work.dlq", nil)
	c.park(300)
	assert.Empty(t, c.run("parked", "replay", "work", "--dry-run").stderr)
	_, screen := c.onTerminal("", "parked", "replay", "work")
	assert.Regexp(t, `Replaying.*/300`, screen)
}
