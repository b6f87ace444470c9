//go:build unix

package manual

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// commandTimeout allows for a build with a cold cache on a busy machine.
const commandTimeout = 5 * time.Minute

// shell runs a reader's commands, beside a clone that is this repository.
type shell struct {
	t          *testing.T
	dir, clone string
	env        []string
}

func newShell(t *testing.T, brokerURL string) *shell {
	clone, err := filepath.Abs("../../..")
	require.NoError(t, err)
	bin := t.TempDir()
	env := append(os.Environ(), "SPRING_RABBITMQ_ADDRESSES="+brokerURL, "GOWORK=off", "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"))
	// Building as this test was built finds the packages in the cache.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		env = append(env, "GOFLAGS=-race -buildvcs=false", "GORACE=atexit_sleep_ms=0")
	}
	return &shell{t: t, dir: t.TempDir(), clone: clone, env: env}
}

// command makes a process group of line, so that a signal reaches all of it, as Ctrl-C does.
func (s *shell) command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", strings.ReplaceAll(line, "../springhare", `"$CLONE"`))
	cmd.Dir, cmd.Env = s.dir, append(slices.Clip(s.env), "CLONE="+s.clone)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// offlineTidy stands in for go mod tidy, which asks the network for the latest
// versions. It requires those of the lab, which are downloaded.
const offlineTidy = `cp ../springhare/internal/lab/go.sum . &&
	go mod edit $(awk '/^\t/ {print "-require=" $1 "@" $2}' ../springhare/internal/lab/go.mod)`

// run runs a command that must succeed, and returns what it printed.
func (s *shell) run(line string) string {
	if dir, ok := strings.CutPrefix(line, "cd "); ok {
		s.dir = filepath.Join(s.dir, dir)
		return ""
	}
	if line == "go mod tidy" {
		line = offlineTidy
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), commandTimeout)
	defer cancel()
	output, err := s.command(ctx, line).CombinedOutput()
	require.NoError(s.t, err, "%s", output)
	return string(output)
}

// service is a command that runs in a terminal of its own.
type service struct {
	t      *testing.T
	cmd    *exec.Cmd
	output *os.File
	lines  *bufio.Scanner
}

func (s *shell) start(line string) *service {
	output, input, err := os.Pipe()
	require.NoError(s.t, err)
	defer input.Close()
	cmd := s.command(s.t.Context(), "exec "+line)
	cmd.Stdout, cmd.Stderr = input, input
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it, unless it was interrupted
		output.Close()
	})
	return &service{s.t, cmd, output, bufio.NewScanner(output)}
}

// next returns the next line of output, but for those of the log's level INFO that are not wanted.
func (s *service) next(wanted string) (line string, ok bool) {
	require.NoError(s.t, s.output.SetReadDeadline(time.Now().Add(commandTimeout)))
	for s.lines.Scan() {
		s.t.Log(s.lines.Text())
		if line = strings.Join(stable(s.lines.Text()), ""); line != "" && (matches(wanted, line) || !strings.HasPrefix(line, "* INFO ")) {
			return line, true
		}
	}
	require.NoError(s.t, s.lines.Err(), "waiting for %q", wanted)
	return "", false
}

// matches reports whether line is the one shown, in which … stands for any text.
func matches(shown, line string) bool {
	parts := strings.Split(regexp.QuoteMeta(shown), "…")
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(line)
}

// expect waits until the service has printed what the page shows.
func (s *service) expect(shown string) {
	for _, wanted := range stable(shown) {
		line, _ := s.next(wanted)
		require.True(s.t, matches(wanted, line), "the page shows\n%s\nand the service printed\n%s", wanted, line)
	}
}

// interrupt presses Ctrl-C, if there is a service, and checks that it ends with nothing more to say.
func (s *service) interrupt() {
	if s == nil {
		return
	}
	require.NoError(s.t, syscall.Kill(-s.cmd.Process.Pid, syscall.SIGINT))
	line, more := s.next("")
	require.False(s.t, more, "the page does not show %q", line)
}
