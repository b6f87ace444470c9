package partition

import (
	"maps"
	"slices"
	"time"
)

// roster holds when each member was last heard.
type roster struct {
	self  string
	heard map[string]time.Time
}

// hear takes a heartbeat, and reports whether the members have changed. Others are
// dropped only on hearing itself twice in time, since an alarm silences everybody.
func (r roster) hear(member string, leaves bool, at time.Time) bool {
	before := len(r.heard)
	last, known := r.heard[member]
	switch {
	case member == "" || (!known && before >= maxMembers):
	case leaves:
		delete(r.heard, member)
	case member != r.self:
		r.heard[member] = at
	default:
		for other, heard := range r.heard {
			if at.Sub(last) > 2*beatEvery {
				r.heard[other] = at
			} else if other != member && at.Sub(heard) > silence {
				delete(r.heard, other)
			}
		}
		r.heard[member] = at
	}
	return len(r.heard) != before
}

func (r roster) names() []string {
	names := slices.Collect(maps.Keys(r.heard))
	if !slices.Contains(names, r.self) {
		names = append(names, r.self)
	}
	return names
}
