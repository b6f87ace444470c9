package wire

import (
	"fmt"
	"regexp"
	"strconv"
)

// PartitionQueue returns the queue that is partition i of the count that queue has.
func PartitionQueue(queue string, i, count int) string {
	return derive(queue, fmt.Sprintf(".%d-of-%d", i, count))
}

// PartitionQueues returns the queues of all count partitions of queue, in order.
func PartitionQueues(queue string, count int) (names []string) {
	for i := range count {
		names = append(names, PartitionQueue(queue, i, count))
	}
	return names
}

var partitionSuffix = regexp.MustCompile(`\.(\d\d?)-of-(\d\d?)$`)

// IsPartition reports whether name is that of a partition of queue.
func IsPartition(name, queue string) bool {
	match := partitionSuffix.FindStringSubmatch(name)
	if match == nil {
		return false
	}
	i, _ := strconv.Atoi(match[1])
	count, _ := strconv.Atoi(match[2])
	return name == PartitionQueue(queue, i, count)
}

const partitionsSuffix = ".partitions"

// PartitionExchange returns the exchange that shares messages among the partitions of queue.
func PartitionExchange(queue string) string { return derive(queue, partitionsSuffix) }

// UnkeyedExchange returns the exchange that takes queue's messages with no
// order key. Its name is the broker's record of the count.
func UnkeyedExchange(queue string, count int) string {
	return derive(queue, fmt.Sprintf(".unkeyed-of-%d", count))
}

// MembersExchange returns the exchange on which the listeners of a partitioned queue announce themselves.
func MembersExchange(queue string) string { return derive(queue, ".members") }

// MemberQueuePrefix starts the name of the queue in which one listener hears of
// the others. It leaves room for an id of 32 bytes.
func MemberQueuePrefix(queue string) string {
	const idRoom = 32
	name := derive(queue, fmt.Sprintf(".member.%*s", idRoom, ""))
	return name[:len(name)-idRoom]
}
