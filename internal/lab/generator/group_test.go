package generator_test

import "sync"

// A group is cases that share one strike at their node, since they cannot each have a node to break.
type group struct {
	arrived, loaded sync.WaitGroup
	strike          func() error
}

// member is one case's part in a group.
type member struct {
	group        *group
	arrive, load func()
}

// newGroup returns the members of a group.
func newGroup(size int, strike func() error) []*member {
	g := &group{strike: sync.OnceValue(strike)}
	g.arrived.Add(size)
	g.loaded.Add(size)
	members := make([]*member, size)
	for i := range members {
		members[i] = &member{g, sync.OnceFunc(g.arrived.Done), sync.OnceFunc(g.loaded.Done)}
	}
	return members
}

// strike waits for the other cases, and has each call load, so that all have
// messages under way. It returns when the node is well again.
func (m *member) strike(load func()) error {
	m.arrive()
	m.group.arrived.Wait()
	load()
	m.load()
	m.group.loaded.Wait()
	return m.group.strike()
}

// leave lets the others go on without a case that has ended early.
func (m *member) leave() {
	m.arrive()
	m.load()
}
