package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync/atomic"

	"github.com/springhare/springhare/framework"
)

// envChild makes this program the second process of a scenario. That prints
// listeningLine and then the number of each message, until its input closes.
const (
	envChild      = "SPRINGHARE_DEMO_CHILD"
	listeningLine = "listening"
)

// childSpec is what the second process is to do.
type childSpec struct {
	Profile, Queue string
	Worker         worker
}

// runChild is the second process. It leaves signals to the first, which stops it.
func runChild(encoded string) error {
	signal.Ignore(os.Interrupt)
	var spec childSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	cfg, err := loadConfig(spec.Profile)
	if err != nil {
		return err
	}
	app, err := framework.New(cfg)
	if err != nil {
		return err
	}
	if err := app.Listen(spec.Worker.listener(cfg, spec.Queue, func(number int) { fmt.Println(number) })); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := app.Start(ctx); err != nil {
		return err
	}
	fmt.Println(listeningLine)
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, app.Stop(context.Background()))
}

// process is the second process, as the first sees it.
type process struct {
	cmd   *exec.Cmd
	input io.Closer
	up    atomic.Bool
	ended chan struct{}
	err   error // once ended
}

func startProcess(spec childSpec, handled func(number int)) (*process, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(program), ended: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), envChild+"="+string(encoded))
	p.cmd.Stderr = os.Stderr
	if p.input, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if lines.Text() == listeningLine {
				p.up.Store(true)
			} else if number, err := strconv.Atoi(lines.Text()); err == nil {
				handled(number)
			}
		}
		p.err = p.cmd.Wait()
	}()
	return p, nil
}

func (p *process) listening() (bool, error) {
	select {
	case <-p.ended:
		return false, errors.New("the second process ended early")
	default:
		return p.up.Load(), nil
	}
}

// stop asks the process to end, and kills it if the context ends first.
func (p *process) stop(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	_ = p.input.Close() // closed already if the process has ended
	<-p.ended
	return p.err
}
