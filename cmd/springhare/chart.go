package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/wire"
)

// The kinds of nodes, and the kind of edge that is drawn solid.
const (
	kindExchange = "exchange"
	kindQueue    = "queue"
	kindBinding  = "binding"
)

// chart is a topology as a graph.
type chart struct {
	Nodes   []*node `json:"nodes"`
	Edges   []edge  `json:"edges"`
	Mermaid string  `json:"mermaid"`

	byName map[[2]string]*node
}

type node struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	Type string `json:"type,omitzero"`
}

type edge struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Kind  string `json:"kind"`
	Label string `json:"label,omitzero"`
}

func chartOf(s service) *chart {
	c := &chart{Edges: []edge{}, byName: map[[2]string]*node{}}
	for _, e := range s.Topology.Exchanges {
		n := c.node(kindExchange, e.Name)
		n.Type = cmp.Or(e.Type, n.Type, amqp.ExchangeDirect)
		c.bind(n, e.Bindings)
		if alternate, ok := e.Arguments["alternate-exchange"].(string); ok {
			c.connect(n, c.node(kindExchange, alternate), "unroutable", "")
		}
	}
	listed := s.queueNames()
	for _, q := range s.Topology.Queues {
		n := c.node(kindQueue, q.Name)
		n.Type = cmp.Or(string(q.Type), n.Type)
		if q.Partitions > 0 {
			n.Type = counted(q.Partitions, "partition")
		}
		c.bind(n, q.Bindings)
		exchange, deadLetters := q.Arguments["x-dead-letter-exchange"].(string)
		key, _ := q.Arguments["x-dead-letter-routing-key"].(string)
		switch {
		case deadLetters && exchange == "" && key != "":
			c.connect(n, c.node(kindQueue, key), "dead letters", "")
		case deadLetters:
			c.connect(n, c.node(kindExchange, cmp.Or(exchange, "amq.default")), "dead letters", key)
		case !s.topology.Traits(q.Name).Temporary && slices.Contains(listed, q.Name):
			c.connect(n, c.node(kindQueue, wire.ParkingQueue(q.Name)), "parked", "")
		}
	}
	c.Mermaid = c.mermaid()
	return c
}

// node returns the node of that name, adding it if it is new. Its id owes nothing to the name.
func (c *chart) node(kind, name string) *node {
	key := [2]string{kind, name}
	if c.byName[key] == nil {
		c.byName[key] = &node{ID: fmt.Sprint("n", len(c.Nodes)+1), Kind: kind, Name: name}
		c.Nodes = append(c.Nodes, c.byName[key])
	}
	return c.byName[key]
}

func (c *chart) bind(to *node, bindings []config.Binding) {
	for _, b := range bindings {
		label := b.Key
		for _, name := range slices.Sorted(maps.Keys(b.Arguments)) {
			label += fmt.Sprintf(" %s=%v", name, b.Arguments[name])
		}
		c.connect(c.node(kindExchange, b.Exchange), to, kindBinding, strings.TrimSpace(label))
	}
}

func (c *chart) connect(from, to *node, kind, label string) {
	c.Edges = append(c.Edges, edge{From: from.ID, To: to.ID, Kind: kind, Label: label})
}

func (c *chart) mermaid() string {
	var text strings.Builder
	text.WriteString("flowchart LR\n")
	for _, n := range c.Nodes {
		label := mermaidText(n.Name)
		if n.Type != "" {
			label += "<br>(" + mermaidText(n.Type) + ")"
		}
		if n.Kind == kindExchange {
			fmt.Fprintf(&text, "  %s{{\"%s\"}}\n", n.ID, label)
		} else {
			fmt.Fprintf(&text, "  %s[\"%s\"]\n", n.ID, label)
		}
	}
	for _, e := range c.Edges {
		arrow, label := "-->", e.Label
		if e.Kind != kindBinding {
			arrow, label = "-.->", strings.TrimSuffix(e.Kind+", "+label, ", ")
		}
		if label != "" {
			arrow += `|"` + mermaidText(label) + `"|`
		}
		fmt.Fprintf(&text, "  %s %s %s\n", e.From, arrow, e.To)
	}
	return text.String()
}

// mermaidText writes as entities whatever Mermaid, Markdown or HTML might take for syntax.
func mermaidText(text string) string {
	var safe strings.Builder
	for _, r := range printable(text) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,-=/", r) {
			safe.WriteRune(r)
		} else {
			fmt.Fprintf(&safe, "#%d;", r)
		}
	}
	return safe.String()
}
