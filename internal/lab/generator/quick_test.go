//go:build !faults

package generator_test

import "time"

// With the node's start and the cases that are left to finish, this takes about a minute.
var defaultPlan = plan{seed: 1, cases: 64, duration: 40 * time.Second}
