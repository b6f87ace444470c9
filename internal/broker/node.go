package broker

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/springhare/springhare/internal/broker/internal/port"
)

const (
	readyFile   = "ready"
	logFile     = "rabbitmq.log"
	bootTimeout = 3 * time.Minute
)

// Node is a throwaway RabbitMQ node. Its methods are safe for concurrent use.
type Node struct {
	*Admin
	box        *sandbox
	name       string
	dir        string
	amqp, dist *port.Port
	tlsAddr    string
	management string

	mu      sync.Mutex
	process *os.Process // nil while the node is down
	stopped bool
}

func newNode(box *sandbox, name string) *Node {
	box.retain()
	return &Node{box: box, name: name, dir: filepath.Join(box.dir, name)}
}

// Name returns the node's Erlang name, such as rabbit1@localhost.
func (n *Node) Name() string { return n.name }

// Addr returns the host:port of the AMQP listener.
func (n *Node) Addr() string { return n.amqp.Addr() }

// URL returns the AMQP URL of the default vhost, as guest.
func (n *Node) URL() string {
	return (&url.URL{Scheme: "amqp", User: url.UserPassword("guest", "guest"), Host: n.Addr(), Path: "/"}).String()
}

// TLSAddr returns the host:port of the listener that the TLS option adds.
func (n *Node) TLSAddr() string { return n.tlsAddr }

// ManagementURL returns the URL, with credentials, of the management plugin if it is enabled.
func (n *Node) ManagementURL() string { return n.management }

// Dir returns the node's folder, which another process can pass to Attach.
func (n *Node) Dir() string { return n.dir }

// Log returns the last 8 KiB that the node logged.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.file(logFile))
	return string(text[max(0, len(text)-8<<10):])
}

// PID returns the process id of the Erlang VM, or 0 while the node is down.
func (n *Node) PID() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.alive() {
		return 0
	}
	return n.process.Pid
}

// Kill ends the node as kill -9 does, keeping its data and ports for Restart.
//
// RabbitMQ saves its list of quorum queues up to a second after a declare,
// and a queue killed before that comes back empty and without a leader. Tests
// declare and kill faster, so Kill has that list, and nothing else, saved first.
func (n *Node) Kill() {
	if n.PID() != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		_, _ = n.Eval(ctx, `[dets:sync(T) || T <- dets:all(), filename:basename(dets:info(T, filename)) == "names.dets"]`)
	}
	n.Crash()
}

// Crash is Kill with nothing saved first, so the node may forget its newest quorum queues.
func (n *Node) Crash() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kill()
}

// Shutdown ends the node gracefully, keeping its data and ports for Restart.
// If ctx ends first, the node is killed.
func (n *Node) Shutdown(ctx context.Context) error {
	n.mu.Lock()
	if n.alive() {
		_ = n.process.Signal(syscall.SIGTERM)
	}
	n.mu.Unlock()
	if err := poll(ctx, func() (bool, error) { return n.PID() == 0, nil }); err != nil {
		n.Crash()
		return fmt.Errorf("shut down %s: %w", n.name, err)
	}
	return nil
}

// Restart boots the node on the same ports and data, killing it first if it
// is up, and returns once it accepts clients. A cluster that has lost its
// majority needs its nodes restarted concurrently.
func (n *Node) Restart(ctx context.Context) error {
	n.Kill()
	if err := n.launch(); err != nil {
		return fmt.Errorf("start %s: %w", n.name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	err := poll(ctx, func() (bool, error) {
		if n.PID() == 0 {
			return false, fmt.Errorf("RabbitMQ exited:\n%s", n.Log())
		}
		return exists(n.file(readyFile)), nil
	})
	if err != nil {
		n.Crash()
		return fmt.Errorf("start %s: %w", n.name, err)
	}
	return nil
}

// Stop kills the node for good. The last node of a cluster to stop removes
// the folder. Further calls do nothing.
func (n *Node) Stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.stopped {
		n.stopped = true
		n.kill()
		n.box.release()
	}
}

func (n *Node) launch() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped {
		return errors.New("the node was stopped for good")
	}
	n.kill()
	if err := os.RemoveAll(n.file(readyFile)); err != nil {
		return err
	}
	log, err := os.OpenFile(n.file(logFile), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := n.command()
	cmd.Stdout, cmd.Stderr = log, log
	err = startInGroup(cmd, n.box.epmd.Process.Pid)
	n.process = cmd.Process
	return err
}

// kill and alive need n.mu held.
func (n *Node) kill() {
	if n.alive() {
		_ = n.process.Kill()
		_, _ = n.process.Wait()
		n.process = nil
	}
}

func (n *Node) alive() bool {
	if n.process != nil && reap(n.process) {
		_ = n.process.Release()
		n.process = nil
	}
	return n.process != nil
}

func (n *Node) file(name string) string { return filepath.Join(n.dir, name) }
