package partition

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

// assign returns the owner of each of count partitions. The shares differ by one at most.
//
// Each pair of a partition and a member has a score, and the best pairs that still
// fit are taken. So all members get the same answer without talking, and most
// partitions stay where they are when a member comes or goes.
func assign(count int, members []string) []string {
	type pair struct {
		partition int
		member    string
		score     uint64
	}
	pairs := make([]pair, 0, count*len(members))
	for _, member := range members {
		for partition := range count {
			sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", partition, member))
			pairs = append(pairs, pair{partition, member, binary.BigEndian.Uint64(sum[:])})
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.score, b.score) })

	owners, shares := make([]string, count), map[string]int{}
	share, extra := count/len(members), count%len(members)
	for _, p := range pairs {
		has := shares[p.member]
		if owners[p.partition] != "" || has > share || (has == share && extra == 0) {
			continue
		}
		if has == share {
			extra--
		}
		owners[p.partition], shares[p.member] = p.member, has+1
	}
	return owners
}
