package generator_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
)

// violations are what a case did wrong, by rule.
type violations struct {
	mu     sync.Mutex
	byRule map[int][]string
}

func (r *run) violate(rule int, format string, args ...any) {
	v := &r.violations
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.byRule == nil {
		v.byRule = map[int][]string{}
	}
	v.byRule[rule] = append(v.byRule[rule], fmt.Sprintf(format, args...))
}

func (v *violations) rules() []int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Sorted(maps.Keys(v.byRule))
}

// report prints a case that has failed, with the command that repeats it.
func (r *run) report() {
	const mostShown, logLines = 3, 40
	for _, rule := range r.violations.rules() {
		all := r.violations.byRule[rule]
		r.t.Errorf("rule %d is broken (%d times):\n%s", rule, len(all), strings.Join(all[:min(len(all), mostShown)], "\n"))
	}
	if !r.t.Failed() {
		return
	}
	r.t.Logf("the case:\n%s", r.testCase)
	r.t.Logf("%d crashes; %s", r.crashes(), strings.Join(r.timeline, "; "))
	logged := strings.Split(r.log.String(), "\n")
	if os.Getenv(envSeed) == "" || os.Getenv(envCases) != "" {
		logged = logged[max(len(logged)-logLines, 0):]
	}
	r.t.Logf("the log ends:\n%s", strings.Join(logged, "\n"))
	command := fmt.Sprintf("%s=%d", envSeed, r.seed)
	if without := os.Getenv(envWithout); without != "" {
		command += fmt.Sprintf(" %s=%s", envWithout, without)
	}
	r.t.Logf("to repeat it: %s go test -C internal/lab -count=1 ./generator", command)
}

// summary counts the cases of a run.
type summary struct {
	mu     sync.Mutex
	cases  int
	failed []uint64
	byRule [8]int
}

func (s *summary) add(seed uint64, passed bool, broken []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cases++
	if !passed {
		s.failed = append(s.failed, seed)
	}
	for _, rule := range broken {
		s.byRule[rule]++
	}
}

func (s *summary) String() string {
	slices.Sort(s.failed)
	return fmt.Sprintf("%d cases ran, and %d failed %v; by rule, from 1 to 7: %v", s.cases, len(s.failed), s.failed, s.byRule[1:])
}
