package database

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/springhare/springhare/internal/broker/internal/port"
)

// User is the name of every server's superuser.
const User = "springhare"

const bootTimeout = 2 * time.Minute

// supervisor starts the server for one line of its input and kills it for the next.
// When the input ends, which it does however the starter dies, it removes everything.
const supervisor = `trap '' HUP INT TERM PIPE
dir=$1 signal=$2; shift 2
while read -r _; do
	"$@" </dev/null >"$dir/log" 2>&1 &
	read -r _; kill -s "$signal" $!; wait $!; rm -f "$dir/log"; echo
done 2>/dev/null
rm -rf "$dir"`

// Server is a throwaway server. One goroutine at a time may kill, restart or stop it.
type Server struct {
	// Password is that of User.
	Password string

	in    installation
	dir   string
	port  *port.Port
	ready string // what it logs once it accepts clients
	up    bool

	supervisor *exec.Cmd
	commands   io.WriteCloser
	ended      *bufio.Reader
}

// start returns a running server. prepare fills its folder, and returns the
// signal that makes it crash and its command line.
func start(ctx context.Context, p Program, prepare func(*Server) (signal string, command []string, err error)) (s *Server, err error) {
	s = &Server{Password: rand.Text()}
	if s.in, err = p.find(); err != nil {
		return nil, err
	}
	if s.port, err = port.Reserve(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "springhare-database-"); err == nil {
		err = giveToServer(s.dir)
	}
	var (
		signal  string
		command []string
	)
	if err == nil {
		signal, command, err = prepare(s)
	}
	if err == nil {
		err = s.supervise(signal, command)
	}
	if err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	return s, nil
}

func (s *Server) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, s.in.environment(), asServer()
	return cmd
}

// run runs one of the installation's commands to its end.
func (s *Server) run(ctx context.Context, name string, args ...string) error {
	if out, err := s.command(ctx, s.in.path(name), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(out))
	}
	return nil
}

func (s *Server) file(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) write(name, content string) error {
	return errors.Join(os.WriteFile(s.file(name), []byte(content), 0o600), giveToServer(s.file(name)))
}

func (s *Server) supervise(signal string, command []string) (err error) {
	cmd := s.command(context.Background(), "/bin/sh", append([]string{"-c", supervisor, "springhare-supervisor", s.dir, signal}, command...)...)
	if s.commands, err = cmd.StdinPipe(); err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		s.supervisor, s.ended = cmd, bufio.NewReader(out)
	}
	return err
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.port.Addr() }

// Kill makes the server crash, keeping its data and its port for Restart.
func (s *Server) Kill() {
	if s.up {
		s.up = false
		_, _ = fmt.Fprintln(s.commands)
		_, _ = s.ended.ReadString('\n')
	}
}

// Restart boots the server, killing it first if it is up, and returns once it accepts clients.
func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	if _, err := fmt.Fprintln(s.commands); err != nil {
		return err
	}
	s.up = true
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	for {
		log, _ := os.ReadFile(s.file("log"))
		if bytes.Contains(log, []byte(s.ready)) {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, after it logged:\n%s", ctx.Err(), log)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop kills the server for good, and removes its folder.
func (s *Server) Stop() {
	if s.supervisor != nil {
		_ = s.commands.Close()
		_ = s.supervisor.Wait()
		s.supervisor, s.up = nil, false
	}
	_ = os.RemoveAll(s.dir)
	s.port.Release()
}
