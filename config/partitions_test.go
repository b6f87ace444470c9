package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPartitionsAreAPowerOfTwoOfQuorumQueues(t *testing.T) {
	validate := func(q Queue) error {
		q.Name = "ledger"
		return Topology{Queues: []Queue{q}}.Validate()
	}
	for _, count := range []int{0, 2, 16, 64} {
		assert.NoError(t, validate(Queue{Partitions: count}))
	}
	for _, count := range []int{-2, 1, 12, 128} {
		assert.ErrorContains(t, validate(Queue{Partitions: count}), "partitions")
	}
	assert.NoError(t, validate(Queue{Partitions: 4, Type: Quorum}))
	assert.ErrorContains(t, validate(Queue{Partitions: 4, Type: Classic}), "cannot be classic")
	assert.ErrorContains(t, validate(Queue{Partitions: 4, Exclusive: true}), "cannot be exclusive")
}
