package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/springhare/springhare/internal/lab/bench/job"
)

const (
	mavenProject = "internal/lab/interop"
	// warmUps is how many runs of each workload Spring has before any is recorded.
	warmUps = 3
)

var (
	errNoJava = errors.New("it needs java and mvn")
	// tracingJar matches what only the interop tests need. It would slow Spring's start.
	tracingJar = regexp.MustCompile(`brave|micrometer-tracing|spring-boot-micrometer|context-propagation`)

	throughputFlags = []string{"-XX:+UseParallelGC"}
	footprintFlags  = []string{"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xms16m", "-Xss512k"}
)

// jvm is the Spring peer. One process does all the warm jobs, so that it keeps its compiled code.
type jvm struct {
	classpath, url string
	warm           *child
	warmed         map[codePath]int
}

// codePath tells apart the jobs that run different Java code.
type codePath struct {
	kind job.Kind
	// A typed body of the smallest size has no lines.
	typed, lines, defaults bool
}

func buildSpring(ctx context.Context, url string) (*jvm, error) {
	for _, program := range []string{"java", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, errNoJava
		}
	}
	if output, err := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", mavenProject, "compile").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the Spring peer: %w\n%s", err, output)
	}
	libraries, err := os.ReadFile(filepath.Join(mavenProject, "target", "classpath"))
	if err != nil {
		return nil, err
	}
	paths := slices.DeleteFunc(filepath.SplitList(string(libraries)), func(jar string) bool { return tracingJar.MatchString(filepath.Base(jar)) })
	paths = append(paths, filepath.Join(mavenProject, "target", "classes"))
	return &jvm{classpath: strings.Join(paths, string(filepath.ListSeparator)), url: url, warmed: map[codePath]int{}}, nil
}

// needsWarming reports whether to run the job unrecorded, and counts on that being done.
func (v *jvm) needsWarming(j job.Job) bool {
	path := codePath{j.Kind, j.Typed, j.Typed && j.Size >= kib, j.Defaults}
	v.warmed[path]++
	return v.warmed[path] <= warmUps
}

// do gives a cold job a new process, set for a quick start and little memory.
func (v *jvm) do(ctx context.Context, j job.Job, cold bool) (result job.Result, err error) {
	if cold {
		return once(v.command(ctx, footprintFlags), j)
	}
	if v.warm == nil {
		if v.warm, err = launch(v.command(ctx, throughputFlags)); err != nil {
			return result, err
		}
	}
	return v.warm.do(j)
}

func (v *jvm) command(ctx context.Context, flags []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "java", slices.Concat(flags, []string{"-cp", v.classpath, "springhare.interop.bench.Bench"})...)
	cmd.Env = append(os.Environ(), "SPRING_RABBITMQ_ADDRESSES="+strings.TrimSuffix(v.url, "/"))
	return cmd
}

func (v *jvm) stop() error {
	if v.warm == nil {
		return nil
	}
	return v.warm.stop()
}
