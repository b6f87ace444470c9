package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"sync"
)

const (
	// envSpec holds the child's Spec as JSON.
	envSpec = "SPRINGHARE_LAB_SERVICE"
	// exitStatus is the child's after an Exit.
	exitStatus = 42
)

var errCrashed = errors.New("the process crashed on request")

// pipes joins two pipes into a connection.
type pipes struct{ in, out *os.File }

func (p pipes) Read(b []byte) (int, error)  { return p.in.Read(b) }
func (p pipes) Write(b []byte) (int, error) { return p.out.Write(b) }
func (p pipes) Close() error                { return errors.Join(p.in.Close(), p.out.Close()) }

func connect() (parent, child pipes, err error) {
	if parent.in, child.out, err = os.Pipe(); err == nil {
		child.in, parent.out, err = os.Pipe()
	}
	return parent, child, err
}

// process is one life of a service.
type process struct {
	cmd     *exec.Cmd
	control *rpc.Client
	exited  chan struct{}
	exit    error
}

func launch(spec Spec, handler Handler, log io.Writer) (*process, error) {
	text, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	control, childControl, err := connect()
	if err != nil {
		return nil, err
	}
	defer childControl.Close()
	calls, childCalls, err := connect()
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	defer childCalls.Close()

	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), envSpec+"="+string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{childControl.in, childControl.out, childCalls.in, childCalls.out}
	alive, end := context.WithCancelCause(context.Background())
	server := rpc.NewServer()
	if err := errors.Join(server.RegisterName("Test", &callServer{alive: alive, handler: handler}), cmd.Start()); err != nil {
		end(err)
		return nil, errors.Join(err, control.Close(), calls.Close())
	}

	p := &process{cmd: cmd, control: jsonrpc.NewClient(control), exited: make(chan struct{})}
	go func() {
		var serving sync.WaitGroup
		serving.Go(func() { server.ServeCodec(jsonrpc.NewServerCodec(calls)) })
		p.exit = cmd.Wait()
		end(ErrExited)
		serving.Wait() // so that no call overlaps those of the next process
		p.dismiss()
		close(p.exited)
	}()
	return p, nil
}

// wait returns nil after an orderly exit, and errCrashed after one that the test caused.
func (p *process) wait() error {
	<-p.exited
	switch p.cmd.ProcessState.ExitCode() {
	case 0:
		return nil
	case exitStatus, -1:
		return errCrashed
	}
	return fmt.Errorf("the service ended by itself: %w", p.exit)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have gone already
	<-p.exited
}

// dismiss closes the control connection, at which the child exits.
func (p *process) dismiss() { _ = p.control.Close() }

// ask calls a method of the child's [controlServer].
func ask[T any](ctx context.Context, p *process, method, argument string) (none T, err error) {
	reply := new(T)
	select {
	case call := <-p.control.Go("Service."+method, argument, reply, nil).Done:
		if _, answered := errors.AsType[rpc.ServerError](call.Error); call.Error != nil && !answered {
			return none, ErrExited
		}
		return *reply, call.Error
	case <-ctx.Done():
		return none, fmt.Errorf("%s has not returned: %w", method, ctx.Err())
	}
}

// Call is one call of the child's handler. It is exported for net/rpc.
type Call struct {
	Number   int64
	Messages []Message
}

// callServer answers the child's calls.
type callServer struct {
	alive    context.Context
	handler  Handler
	contexts sync.Map // of callContext, by Call.Number
}

type callContext struct {
	context.Context
	cancel context.CancelFunc
}

// context returns the context of a call. Its cancellation may be the first to ask.
func (s *callServer) context(number int64) callContext {
	ctx, cancel := context.WithCancel(s.alive)
	known, loaded := s.contexts.LoadOrStore(number, callContext{ctx, cancel})
	if loaded {
		cancel()
	}
	return known.(callContext)
}

func (s *callServer) Handle(call Call, results *[]Result) error {
	ctx := s.context(call.Number)
	defer s.contexts.Delete(call.Number)
	defer ctx.cancel()
	*results = s.handler(ctx, call.Messages)
	return nil
}

func (s *callServer) Cancel(number int64, _ *struct{}) error {
	s.context(number).cancel()
	return nil
}
