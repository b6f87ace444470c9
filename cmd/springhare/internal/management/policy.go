package management

import (
	"fmt"
	"slices"

	"github.com/dlclark/regexp2"
)

// Policy is a policy or an operator policy.
type Policy struct {
	Name       string         `json:"name"`
	Vhost      string         `json:"vhost"`
	Pattern    string         `json:"pattern"`
	ApplyTo    string         `json:"apply-to"`
	Priority   int            `json:"priority"`
	Definition map[string]any `json:"definition"`
}

// foreignKeys are, for each type of queue, the keys that make the broker pass over a whole policy.
var foreignKeys = map[string][]string{
	"classic": {
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
		"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
	},
	"quorum": {
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size", "max-priority", "queue-mode", "queue-master-locator",
		"ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
	},
}

// Winner returns the one of the policies that a queue follows, or would follow
// once it is declared. With none, that is the zero Policy.
func Winner(policies []Policy, q Queue) (Policy, error) {
	var winner Policy
	for _, p := range policies {
		applies := slices.Contains([]string{"all", "queues", q.Type + "_queues"}, p.ApplyTo) &&
			!slices.ContainsFunc(foreignKeys[q.Type], func(key string) bool { return p.Definition[key] != nil })
		if !applies || (winner.Name != "" && p.Priority <= winner.Priority) {
			continue
		}
		// Patterns such as ^(?!amq\.) are common, and Go's own regular expressions cannot look ahead.
		pattern, err := regexp2.Compile(p.Pattern, regexp2.None)
		if err == nil {
			applies, err = pattern.MatchString(q.Name)
		}
		if err != nil {
			return Policy{}, fmt.Errorf("the pattern of policy %q: %w", p.Name, err)
		}
		if applies {
			winner = p
		}
	}
	return winner, nil
}
