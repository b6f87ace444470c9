//go:build faults

package generator_test

var defaultPlan = plan{seed: 1, cases: longRun}
