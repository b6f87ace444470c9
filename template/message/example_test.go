package message_test

import (
	"fmt"

	"github.com/springhare/springhare/template/message"
)

func ExampleMessage_HeaderInt() {
	m := message.Message{Headers: map[string]any{"retries": int8(3)}}
	fmt.Println(m.HeaderInt("retries"))
	// Output: 3 true
}
