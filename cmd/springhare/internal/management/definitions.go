// Package management knows RabbitMQ's definitions, and reads them from its HTTP API.
package management

import (
	"regexp"
	"slices"
	"strings"

	"github.com/springhare/springhare/internal/topology"
)

// Exchange is an exchange.
type Exchange struct {
	Name       string         `json:"name"`
	Vhost      string         `json:"vhost"`
	Type       string         `json:"type"`
	Durable    bool           `json:"durable"`
	AutoDelete bool           `json:"auto_delete"`
	Internal   bool           `json:"internal"`
	Arguments  map[string]any `json:"arguments"`
}

// Queue is a queue. Only the API gives its Type apart from the arguments.
type Queue struct {
	Name       string         `json:"name"`
	Vhost      string         `json:"vhost"`
	Type       string         `json:"type,omitzero"`
	Durable    bool           `json:"durable"`
	AutoDelete bool           `json:"auto_delete"`
	Arguments  map[string]any `json:"arguments"`
}

// Binding is a binding.
type Binding struct {
	Source          string         `json:"source"`
	Vhost           string         `json:"vhost"`
	Destination     string         `json:"destination"`
	DestinationType string         `json:"destination_type"`
	Key             string         `json:"routing_key"`
	Arguments       map[string]any `json:"arguments"`
}

// BindingOf returns a binding in the broker's terms, with no vhost.
func BindingOf(b topology.Binding) Binding {
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	return Binding{Source: b.Exchange, Destination: b.Destination, DestinationType: kind, Key: b.Key, Arguments: b.Arguments}
}

// Permission holds the patterns of the names that a user may use in each way.
type Permission struct {
	User      string `json:"user"`
	Vhost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// series matches the names of which a service has many, and captures what they have in common.
var series = regexp.MustCompile(`^(springhare\.delay\..+\.|.+\.retry\.)[^.]+$`)

// Pattern returns a regular expression for the names, and for all that start with one of the prefixes.
// The retry queues of one queue are one alternative, and so are the delay queues of one exchange.
func Pattern(names, prefixes []string) string {
	var alternatives []string
	for _, name := range names {
		if match := series.FindStringSubmatch(name); match != nil {
			alternatives = append(alternatives, regexp.QuoteMeta(match[1])+"[^.]+")
		} else {
			alternatives = append(alternatives, regexp.QuoteMeta(name))
		}
	}
	for _, prefix := range prefixes {
		alternatives = append(alternatives, regexp.QuoteMeta(prefix)+".+")
	}
	if len(alternatives) == 0 {
		return "^$"
	}
	slices.Sort(alternatives)
	return "^(" + strings.Join(slices.Compact(alternatives), "|") + ")$"
}
