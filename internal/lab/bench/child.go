package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/springhare/springhare/internal/lab/bench/job"
	"github.com/springhare/springhare/internal/lab/bench/peer"
	"github.com/springhare/springhare/internal/lab/bench/scale"
)

const (
	// childArgument makes this program a child.
	childArgument = "child"
	// waitLimit bounds one run.
	waitLimit = 5 * time.Minute
)

// runAsChild does the one job on standard input.
func runAsChild(ctx context.Context) error {
	var j job.Job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	run := peer.Run
	if j.Kind == job.Scale {
		run = scale.Run
	}
	result, err := run(ctx, j)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// child is a process that does jobs until its input ends.
type child struct {
	cmd      *exec.Cmd
	jobs     io.WriteCloser
	results  *json.Decoder
	launched time.Time
}

func launch(cmd *exec.Cmd) (*child, error) {
	jobs, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	results, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = os.Stderr
	return &child{cmd, jobs, json.NewDecoder(results), time.Now()}, cmd.Start()
}

func (c *child) do(j job.Job) (job.Result, error) {
	// A Go child gives up sooner, and says why.
	defer time.AfterFunc(waitLimit+time.Minute, func() { _ = c.cmd.Process.Kill() }).Stop()
	var result job.Result
	if err := json.NewEncoder(c.jobs).Encode(j); err != nil {
		return result, err
	}
	if err := c.results.Decode(&result); err != nil {
		return result, fmt.Errorf("the child gave no result: %w", err)
	}
	if result.Count != j.Count {
		return result, fmt.Errorf("the child counted %d of %d", result.Count, j.Count)
	}
	result.Launch = time.Unix(0, result.FirstAt).Sub(c.launched)
	return result, nil
}

func (c *child) stop() error { return errors.Join(c.jobs.Close(), c.cmd.Wait()) }

// once does a job in a process of its own.
func once(cmd *exec.Cmd, j job.Job) (job.Result, error) {
	c, err := launch(cmd)
	if err != nil {
		return job.Result{}, err
	}
	result, err := c.do(j)
	return result, errors.Join(err, c.stop())
}

// runInGoChild does a job in a new copy of this program.
func runInGoChild(ctx context.Context, j job.Job) (job.Result, error) {
	self, err := os.Executable()
	if err != nil {
		return job.Result{}, err
	}
	return once(exec.CommandContext(ctx, self, childArgument), j)
}
