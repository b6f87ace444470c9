//go:build interop

package interop_test

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/springhare/springhare/internal/testapp"
)

// command is what Commands.java carries out.
type command struct {
	Verb        string `json:"verb"`
	Exchange    string `json:"exchange"`
	Key         string `json:"key"`
	Bodies      []body `json:"bodies"`
	ContentType string `json:"contentType"`
	Charset     string `json:"charset"`
	Compression string `json:"compression"`
	URL         string `json:"url"`
	OrderKey    string `json:"orderKey"`
}

type answer struct {
	Reply body
	Error string
}

// observation is what a listener of either service was given.
type observation struct {
	Queue, Exchange, Key string
	Headers              map[string]string
	Body                 body
}

// peer is the running Spring service.
type peer struct {
	commands *json.Encoder
	answers  chan *answer
	seen     chan observation
	log      testapp.Log
}

// startPeer builds and starts the service, which stops when the test ends.
func startPeer(t *testing.T) *peer {
	output, err := exec.CommandContext(t.Context(), "mvn", "--batch-mode", "--quiet", "compile").CombinedOutput()
	require.NoError(t, err, "these tests need Java 17 and Maven\n%s", output)
	libraries, err := os.ReadFile(filepath.Join("target", "classpath"))
	require.NoError(t, err)
	classpath := filepath.Join("target", "classes") + string(filepath.ListSeparator) + string(libraries)

	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", classpath, "springhare.interop.peer.Peer")
	stdin, err := java.StdinPipe()
	require.NoError(t, err)
	stdout, lines := io.Pipe()
	p := &peer{commands: json.NewEncoder(stdin), answers: make(chan *answer, 1), seen: make(chan observation, backlog)}
	java.Stdout, java.Stderr = lines, &p.log
	java.Cancel, java.WaitDelay = stdin.Close, 20*time.Second
	require.NoError(t, java.Start())

	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, p.read(stdout)) })
	running.Go(func() {
		_ = java.Wait() // reports the end of the test's context
		_ = lines.Close()
	})
	t.Cleanup(func() {
		running.Wait()
		assert.True(t, java.ProcessState.Success(), "the Spring service ended with %s", java.ProcessState)
		if t.Failed() {
			t.Log("the Spring service logged:\n" + p.log.String())
		}
	})
	p.await(t)
	return p
}

func (p *peer) read(stdout *io.PipeReader) error {
	defer close(p.answers)
	defer stdout.Close()
	for lines := json.NewDecoder(stdout); lines.More(); {
		var line struct {
			Answer   *answer
			Sighting observation
		}
		if err := lines.Decode(&line); err != nil {
			return err
		}
		if line.Answer != nil {
			p.answers <- line.Answer
		} else {
			p.seen <- line.Sighting
		}
	}
	return nil
}

func (p *peer) await(t *testing.T) answer {
	t.Helper()
	a := testapp.Next(t, p.answers)
	require.NotNil(t, a, "the Spring service has stopped")
	return *a
}

// try has the service carry out a command, which may fail.
func (p *peer) try(t *testing.T, c command) answer {
	t.Helper()
	require.NoError(t, p.commands.Encode(c))
	return p.await(t)
}

// do has the service carry out a command, and returns the reply to a request.
func (p *peer) do(t *testing.T, c command) body {
	t.Helper()
	a := p.try(t, c)
	require.Empty(t, a.Error)
	return a.Reply
}
