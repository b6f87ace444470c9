package brokertest

import (
	"fmt"
	"testing"

	"github.com/springhare/springhare/internal/broker"
)

// AtLeast reports whether a node runs that version of RabbitMQ or a later one.
func AtLeast(t testing.TB, node *broker.Admin, major, minor int) bool {
	t.Helper()
	answer, err := node.Eval(t.Context(), fmt.Sprintf(`{ok, Version} = application:get_key(rabbit, vsn),
		{ok, Has, _} = io_lib:fread("~d.~d", Version), Has >= [%d, %d]`, major, minor))
	check(t, err)
	return answer == "true"
}
