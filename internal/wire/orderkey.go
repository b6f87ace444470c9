package wire

import (
	"hash/crc32"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Headers of a message with an order key. They have no "x-", since a headers
// exchange ignores such names.
const (
	HeaderOrderKey        = "springhare-order-key"
	partitionHeaderPrefix = "springhare-partition-of-"
)

// MaxPartitions is the largest count of partitions that a message is stamped for.
const MaxPartitions = 64

// PartitionHeader names the header that holds a message's partition among count of them.
func PartitionHeader(count int) string { return partitionHeaderPrefix + strconv.Itoa(count) }

// Partition returns the partition of key among count of them: its CRC-32 modulo count.
func Partition(key string, count int) int {
	return int(crc32.ChecksumIEEE([]byte(key)) % uint32(count))
}

var partitionHeaders = func() (names []string) {
	for count := 2; count <= MaxPartitions; count *= 2 {
		names = append(names, PartitionHeader(count))
	}
	return names
}()

// StampOrderKey adds key to headers, with its partition for each count that a
// queue may have. So a sender need not know the counts of its receivers.
func StampOrderKey(headers amqp.Table, key string) amqp.Table {
	if headers == nil {
		headers = make(amqp.Table, 1+len(partitionHeaders))
	}
	headers[HeaderOrderKey] = key
	partition := Partition(key, MaxPartitions)
	for i, name := range partitionHeaders {
		headers[name] = int32(partition % (2 << i))
	}
	return headers
}

// OrderKey returns the order key in a message's headers, or "".
func OrderKey(headers amqp.Table) string {
	key, _ := Text(headers[HeaderOrderKey])
	return key
}

func stampsOrderKey(name string) bool {
	return name == HeaderOrderKey || strings.HasPrefix(name, partitionHeaderPrefix)
}
