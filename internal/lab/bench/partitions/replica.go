package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/springhare/springhare/internal/task"
	"github.com/springhare/springhare/listener"
)

const (
	// envReplica makes this program a replica. That prints how many messages it has handled, until its input closes.
	envReplica  = "SPRINGHARE_BENCH_REPLICA"
	reportEvery = 10 * time.Millisecond
)

type replicaSpec struct {
	Trial trial
	Queue string
}

func runReplica(ctx context.Context, encoded string) error {
	var spec replicaSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	app, err := spec.Trial.newApp(spec.Queue)
	if err != nil {
		return err
	}
	var handled atomic.Int64
	if err := app.Listen(listener.Handle(spec.Queue, func(context.Context, *listener.Message[[]byte]) error {
		time.Sleep(spec.Trial.Effort)
		handled.Add(1)
		return nil
	}, listener.OrderByKey())); err != nil {
		return err
	}
	if err := app.Start(ctx); err != nil {
		return err
	}
	var reporting sync.WaitGroup
	defer reporting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reporting.Go(func() {
		for task.Sleep(ctx, reportEvery) {
			fmt.Println(handled.Load())
		}
	})
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, app.Stop(context.Background()))
}

// replica is such a process, as the first sees it.
type replica struct {
	cmd     *exec.Cmd
	input   io.Closer
	reading sync.WaitGroup
	handled atomic.Int64
}

func startReplica(ctx context.Context, spec replicaSpec) (*replica, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	r := &replica{cmd: exec.CommandContext(ctx, self)}
	r.cmd.Env, r.cmd.Stderr = append(os.Environ(), envReplica+"="+string(encoded)), os.Stderr
	if r.input, err = r.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := r.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := r.cmd.Start(); err != nil {
		return nil, err
	}
	r.reading.Go(func() {
		var n int64
		for counts := json.NewDecoder(output); counts.Decode(&n) == nil; {
			r.handled.Store(n)
		}
	})
	return r, nil
}

func (r *replica) stop() error {
	err := r.input.Close()
	r.reading.Wait()
	return errors.Join(err, r.cmd.Wait())
}
