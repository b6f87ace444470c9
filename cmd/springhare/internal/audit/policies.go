package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/springhare/springhare/cmd/springhare/internal/management"
	"github.com/springhare/springhare/config"
	"github.com/springhare/springhare/internal/topology"
	"github.com/springhare/springhare/internal/wire"
)

// governedQueue is a queue with the policy that it follows.
type governedQueue struct {
	management.Queue
	policy management.Policy
}

func (g governedQueue) argument(key string) any { return g.Arguments["x-"+key] }
func (g governedQueue) byPolicy(key string) any { return g.policy.Definition[key] }

// dropsWhenFull reports whether the queue makes room by dropping its oldest message.
// A policy's overflow beats the argument on a quorum queue, and on a classic one it is the other way round.
func (g governedQueue) dropsWhenFull() bool {
	first, second := g.argument("overflow"), g.byPolicy("overflow")
	if g.Type == string(config.Quorum) {
		first, second = second, first
	}
	return cmp.Or(first, second, any("drop-head")) == "drop-head"
}

func number(value any) (float64, bool) {
	n, err := strconv.ParseFloat(fmt.Sprint(value), 64)
	return n, err == nil
}

// harms says how the policy can lose or misroute what one of Springhare's own queues holds, and how it can hinder.
func (g governedQueue) harms() (problems, warnings []string) {
	parking := topology.IsParking(g.Name)
	if g.byPolicy("expires") != nil {
		problems = append(problems, "expires deletes a queue with its messages")
	}
	if ttl, ok := number(g.byPolicy("message-ttl")); ok {
		if own, _ := number(g.argument("message-ttl")); parking {
			problems = append(problems, "message-ttl removes parked messages")
		} else if ttl < own {
			problems = append(problems, "message-ttl ends a wait early")
		}
	}
	limited := g.byPolicy("max-length") != nil || g.byPolicy("max-length-bytes") != nil
	switch {
	case limited && g.dropsWhenFull() && !parking:
		problems = append(problems, "a length limit ends the oldest messages' wait early")
	case limited && g.dropsWhenFull():
		problems = append(problems, "a length limit drops the oldest messages")
	case limited:
		warnings = append(warnings, "a length limit holds up the service once it is reached")
	case !parking && g.byPolicy("overflow") == "drop-head":
		problems = append(problems, "overflow: drop-head turns off at-least-once dead-lettering")
	}
	if !parking && g.byPolicy("dead-letter-routing-key") != nil && g.argument("dead-letter-routing-key") == nil {
		problems = append(problems, "dead-letter-routing-key replaces the key that a message was sent with")
	}
	if limit, ok := number(g.byPolicy("delivery-limit")); ok && limit >= 0 && parking {
		warnings = append(warnings, "delivery-limit deletes parked messages that other tools look at too often")
	}
	return problems, warnings
}

// expected returns a queue as it is, or as it will be declared.
func (a *Audit) expected(q config.Queue) management.Queue {
	if actual, ok := a.queue(q.Name); ok {
		return actual
	}
	arguments := topology.Arguments(q, true)
	return management.Queue{Name: q.Name, Type: fmt.Sprint(cmp.Or(arguments["x-queue-type"], any(config.Classic))), Arguments: arguments}
}

// ownQueues returns those in which Springhare keeps or passes on messages, by name.
func (a *Audit) ownQueues() map[string]management.Queue {
	own := map[string]management.Queue{}
	for _, q := range a.Derived.Queues {
		if topology.IsParking(q.Name) || q.MessageTTL > 0 { // a crash queue holds only notes
			own[q.Name] = a.expected(q)
		}
	}
	for _, q := range a.Described.Queues {
		if topology.IsParking(q.Name) || a.Registry.PartitionExchange(q.Name) != "" {
			own[q.Name] = a.expected(q)
		}
	}
	return own
}

func (a *Audit) policies() error {
	own := a.ownQueues()
	for _, kind := range []struct {
		name     string
		policies []management.Policy
	}{{"policy", a.Vhost.Policies}, {"operator policy", a.Vhost.OperatorPolicies}} {
		problems, warnings := map[string][]string{}, map[string][]string{}
		for _, name := range slices.Sorted(maps.Keys(own)) {
			policy, err := management.Winner(kind.policies, own[name])
			if err != nil {
				return err
			}
			lost, hindered := governedQueue{own[name], policy}.harms()
			for _, harm := range lost {
				text := fmt.Sprintf("the %s %q: %s", kind.name, policy.Name, harm)
				problems[text] = append(problems[text], name)
			}
			for _, harm := range hindered {
				text := fmt.Sprintf("the %s %q: %s", kind.name, policy.Name, harm)
				warnings[text] = append(warnings[text], name)
			}
		}
		for _, text := range slices.Sorted(maps.Keys(problems)) {
			a.problem("%s, on %s", text, some(problems[text]))
		}
		for _, text := range slices.Sorted(maps.Keys(warnings)) {
			a.warn("%s, on %s", text, some(warnings[text]))
		}
		if kind.name == "policy" && len(problems)+len(warnings) > 0 { // nothing outranks an operator policy but another
			a.report.Shield = a.overridingPolicy(slices.Collect(maps.Keys(own)))
		}
	}
	for _, l := range a.Listeners {
		if err := a.listenedQueue(l); err != nil {
			return err
		}
	}
	return nil
}

// overridingPolicy returns the command for a policy that outranks the others. A queue follows
// only one, so a harmless one is enough. Its name tells it from other services'.
func (a *Audit) overridingPolicy(queues []string) string {
	priority := 0
	for _, p := range a.Vhost.Policies {
		priority = max(priority, p.Priority+1)
	}
	name := "springhare-" + strings.TrimSuffix(slices.Min(queues), wire.ParkingSuffix)
	return fmt.Sprintf(`rabbitmqctl set_policy --vhost %s --apply-to queues --priority %d %s %s '{"overflow":"reject-publish"}'`,
		topology.ShellWord(a.VhostName), priority, topology.ShellWord(name), topology.ShellWord(management.Pattern(queues, nil)))
}

// safeDeliveryLimit is the count of returns at which a listener parks a message.
const safeDeliveryLimit = 16

// deliveryLimit checks a quorum queue with no dead-letter exchange. The lowest of its limits applies.
func (a *Audit) deliveryLimit(g governedQueue) error {
	const key = "delivery-limit"
	operator, err := management.Winner(a.Vhost.OperatorPolicies, g.Queue)
	for _, given := range []any{g.argument(key), g.byPolicy(key), operator.Definition[key]} {
		if limit, ok := number(given); ok && limit >= 0 && limit < safeDeliveryLimit {
			a.problem("%q has a delivery limit of %g and no dead-letter exchange, so crashes or lost connections can delete a message; "+
				"give it such an exchange, or a limit of %d or more", g.Name, limit, safeDeliveryLimit)
		}
	}
	return err
}

// listenedQueue checks the policy on a listener's own queue, or on its first partition.
func (a *Audit) listenedQueue(l topology.Listening) error {
	name, partitioned := l.Queue, false
	if partitions := a.Registry.Partitions(name); partitions != nil {
		name, partitioned = partitions[0], true
	}
	q, exists := a.queue(name)
	policy, err := management.Winner(a.Vhost.Policies, q)
	if !exists || err != nil {
		return err
	}
	g := governedQueue{q, policy}
	if retry := g.byPolicy("delayed-retry-type"); retry != nil && retry != "disabled" && (partitioned || g.argument("single-active-consumer") == true) {
		a.problem("the policy %q: delayed-retry-type lets messages overtake each other in %q", policy.Name, l.Queue)
	}
	if g.byPolicy("overflow") == "reject-publish-dlx" && g.argument("overflow") == nil {
		a.warn("the policy %q has %q dead-letter a retry each second while it is full; give the queue that x-overflow in the topology too", policy.Name, l.Queue)
	}
	const key = "dead-letter-exchange"
	if g.Type == string(config.Quorum) && g.argument(key) == nil && g.byPolicy(key) == nil {
		if err := a.deliveryLimit(g); err != nil {
			return err
		}
	}
	rejects := l.Settings.Recoverer == config.RecovererReject || a.Registry.Traits(l.Queue).OwnDeadLetters
	if g.argument(key) != nil && g.byPolicy(key) != nil && !equal(g.argument(key), g.byPolicy(key)) {
		a.warn("the policy %q gives %q the dead-letter exchange %s, but the queue's own argument %s wins",
			policy.Name, l.Queue, show(g.byPolicy(key)), show(g.argument(key)))
	}
	if !rejects || a.Registry.Traits(l.Queue).Temporary {
		return nil
	}
	target, named := cmp.Or(g.argument(key), g.byPolicy(key)).(string)
	exchange, exists := a.exchange(target)
	leadsOn := exchange.Arguments["alternate-exchange"] != nil ||
		slices.ContainsFunc(a.Vhost.Bindings, func(b management.Binding) bool { return b.Source == target })
	switch {
	case !named:
		a.problem("the listener of %q rejects what it gives up on, but the queue has no dead-letter exchange", l.Queue)
	case target != "" && !exists:
		a.problem("the dead-letter exchange %q of %q does not exist", target, l.Queue)
	case target != "" && !leadsOn:
		a.problem("nothing is bound to the dead-letter exchange %q of %q", target, l.Queue)
	}
	return nil
}
