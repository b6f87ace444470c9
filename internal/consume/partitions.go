package consume

import (
	"context"
	"slices"
	"time"

	"github.com/springhare/springhare/internal/partition"
	"github.com/springhare/springhare/internal/task"
)

const (
	// ownerPriority puts a partition's owner above the others, also while one of those resizes.
	ownerPriority = 2
	// A partition that is to move starts no further call after this long.
	handoverLimit = time.Second
	// A partition comes back if its owner has yet to claim it. After this many times it is kept.
	maxYields = 8
)

// share is what a source knows of the partition that it reads. The nil share is that of a plain queue.
type share struct {
	group *partition.Group
	index int
	// reassigned is signalled at each new assignment.
	reassigned chan struct{}

	// The source's goroutine owns the rest. claimed is true if it subscribes as the owner.
	claimed bool
	// yields counts how often it has let go of messages for the present owner.
	yields int
}

// addPartitions adds a source for each partition of a queue.
func (r *run) addPartitions(q *queue) {
	var sources []*source
	group := partition.NewGroup(r.Shared, q.name, r.log, func() {
		for _, s := range sources {
			task.Signal(s.share.reassigned)
		}
	})
	for i, name := range q.members {
		s := newSource(r, q, name)
		s.share = &share{group: group, index: i, reassigned: make(chan struct{}, 1)}
		sources = append(sources, s)
	}
	r.sources, r.groups = append(r.sources, sources...), append(r.groups, group)
}

func (p *share) owner() string { return p.group.Owners()[p.index] }

func (p *share) owned() bool { return p.owner() == p.group.Member }

// portion returns the partition's part of a window of a fixed size.
func (p *share) portion(window int) int {
	if p == nil {
		return window
	}
	owners := p.group.Owners()
	var sharers, before int
	for i, owner := range owners {
		if i == p.index {
			before = sharers
		}
		if owner == p.group.Member || owners[p.index] != p.group.Member {
			sharers++
		}
	}
	return max((window+before)/sharers, 1) // these add up to the window
}

// priority returns the consumer priority of the next subscription.
func (s *source) priority() int {
	if s.share != nil && s.share.claimed {
		return s.settings.ConsumerPriority + ownerPriority
	}
	return s.settings.ConsumerPriority
}

// rebalance subscribes anew if the partition has changed hands. The broker moves
// it to the higher priority only once the active consumer has settled everything,
// so one that is not the owner also gives back what it cannot finish soon.
func (s *source) rebalance() {
	old, p := s.current, s.share
	owned, window := p.owned(), s.advise(0).window
	holdsUp := !owned && p.owner() != "" && p.yields < maxYields && old.acker.state().unsettled > 0
	if owned == p.claimed && !holdsUp && (old.resizable() || !owned || window == old.Window() || !old.mayHandBack()) {
		return
	}
	if owned && slices.ContainsFunc(old.acker.unsettled(), func(j *job) bool { return j.raw.Redelivered }) {
		return // it reads the partition already, and need not return those again
	}
	old.handOver(s.accepting)
	switch {
	case old.gone() || s.accepting.Err() != nil:
	case old.splitsBatch() && old.wantsAll():
		old.acker.withhold(false) // the next check tries again
	default:
		if p.claimed = owned; holdsUp {
			p.yields++
		}
		if !owned {
			s.noteOrder(old)
		}
		s.replaceDrained(window, s.priority())
	}
}

// handOver drains the subscription of a partition, but gives up what has not started by handoverLimit.
func (s *subscription) handOver(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, handoverLimit)
	defer cancel()
	if !s.drain(limited, true) {
		s.source.backlog.wantOnlyStarted(s)
		s.drain(ctx, false)
	}
}

// PartitionStatus is a snapshot of one partition.
type PartitionStatus struct {
	Queue string `json:"queue"`
	// Owner names the listener that should read it, if that is known, and Mine is true if that is this one.
	Owner string `json:"owner,omitempty"`
	Mine  bool   `json:"mine"`
	// Ready counts the messages that no consumer held, a few seconds ago.
	Ready int `json:"ready"`
}

func (r *run) partitionStatus() (all []PartitionStatus) {
	for _, s := range r.sources {
		if p := s.share; p != nil {
			all = append(all, PartitionStatus{Queue: s.from, Owner: p.owner(), Mine: p.owned(), Ready: p.group.Depth(p.index)})
		}
	}
	return all
}
